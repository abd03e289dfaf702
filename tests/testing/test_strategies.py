import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from shapeutils import ShapeError, are_shapes_compatible
from shapeutils.onnx.walk import all_nodes
from shapeutils.testing.strategies import compatible_shape_pairs, model_inputs, models, shapes
from shapeutils.testing.strategies._builder import STEPS, RecipeStep
from shapeutils.testing.strategies._probe import ML, Rejected, load, newest_opset, run
from shapeutils.testing.strategies._recipes import Recipe, build, recipes

# onnxruntime's CPU provider has no kernel for these, nor for what their function bodies call.
CANNOT_RUN = {"ImageDecoder", "SwiGLU"}


@given(shapes(min_rank=1, max_rank=3, max_size=5, partial=False))
def test_concrete_shapes_keep_to_their_limits(shape):
    assert 1 <= len(shape) <= 3
    assert all(0 <= size <= 5 for size in shape)


@pytest.mark.parametrize("dim", [0, None, -1, "n0"])
def test_shapes_reach_each_kind_of_dim(dim):
    assert find(shapes(), lambda shape: dim in (shape or [])) == [dim]


def test_shapes_reach_an_unknown_rank():
    assert find(shapes(), lambda shape: shape is None) is None


@given(compatible_shape_pairs())
def test_pairs_are_compatible(pair):
    assert are_shapes_compatible(*pair)


def test_the_shapes_of_a_pair_may_differ():
    first, second = find(compatible_shape_pairs(min_rank=1), lambda pair: pair[0] != pair[1])
    assert len(first) == len(second) == 1


PICKY = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 18]>
    g (float[batch, 1, height, width] image, float[batch, n] a, float[m, 2] b) => (float[?, 4, ?, ?] y, float[?, 2] z) {
        y = SpaceToDepth<blocksize = 2>(image)
        z = MatMul(a, b)
    }
""")


@settings(max_examples=40)
@given(st.data())
def test_model_inputs_meet_the_requirements(data):
    feeds = data.draw(model_inputs(PICKY, max_size=4))
    y, _ = run(load(PICKY), feeds)
    assert 1 <= len(y) <= 4


def test_model_inputs_shrink_and_may_be_empty():
    feeds = find(model_inputs(PICKY, min_size=0), lambda feeds: feeds["a"].shape[1] >= 3)
    assert feeds["a"].shape == (0, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shapes(min_rank=3, max_rank=2), "min_rank is 3"),
        (lambda: compatible_shape_pairs(max_size=-1), "max_size must be"),
        (lambda: model_inputs(PICKY, min_size=9), "min_size is 9"),
        (lambda: models(max_steps=0), "max_steps must be"),
        (lambda: models(ops=["Reshap"]), "cannot draw the operator 'Reshap'; did you mean 'Reshape'"),
        (lambda: models(ops=["arithmetic"]), "cannot draw the operator 'arithmetic'"),
        (lambda: models(ops=3), "ops is a list"),
    ],
)
def test_bad_limits_are_named(make, message):
    with pytest.raises(ShapeError, match=message):
        make()


@settings(max_examples=60)
@given(models())
def test_models_are_valid(model):
    onnx.checker.check_model(model)


def test_models_shrink():
    model = find(models(), lambda model: any(node.op_type == "Conv" for node in all_nodes(model.graph.node)))
    assert len(model.graph.node) <= 4


def share(strategy, holds, draws=40):
    found = []
    settings(max_examples=draws)(given(strategy)(lambda model: found.append(holds(model))))()
    return np.mean(found)


def reads_a_size(model, op, position):
    """Whether some node of this operator has an input that is computed from a shape."""
    derived = set()
    for node in all_nodes(model.graph.node):
        if node.op_type == op and derived.intersection(node.input[position : position + 1]):
            return True
        if node.op_type in ("Shape", "Size") or derived.intersection(node.input):
            derived.update(node.output)
    return False


@pytest.mark.parametrize(("op", "position"), [("Reshape", 1), ("Expand", 1), ("If", 0)])
def test_named_operators_mostly_depend_on_sizes(op, position):
    assert share(models(ops=op), lambda model: reads_a_size(model, op, position)) >= 0.7


@pytest.mark.parametrize(
    "ops", [["Slice", "Pad", "Loop"], ["Upsample"], ["Scaler", "com.microsoft.Attention"], ["TreeEnsembleRegressor"]]
)
def test_most_models_hold_all_the_named_operators(ops):
    wanted = {op.rpartition(".")[2] for op in ops}
    assert (
        share(models(ops=ops), lambda model: wanted <= {node.op_type for node in all_nodes(model.graph.node)}, 20)
        >= 0.8
    )


def test_most_models_run_at_several_sizes_with_zero_and_one_among_them():
    results = []

    @settings(max_examples=150)
    @given(recipes())
    def collect(recipe):
        model, feeds = build(recipe)
        try:
            session = load(model)
            for feed in feeds:
                run(session, feed)
        except Rejected:
            feeds = []
        results.append(
            (len(feeds), {size for feed in feeds for value in feed.values() for size in getattr(value, "shape", ())})
        )

    collect()
    assert np.mean([runs > 0 for runs, _ in results]) >= 0.95
    assert np.mean([runs for runs, _ in results]) >= 4
    assert np.mean([sizes >= {0, 1} for _, sizes in results]) >= 0.4


def reaches(op):
    """Whether its step gives a model that runs and has the operator in it."""
    entry = STEPS[op]
    for seed in range(20):
        opset = min(entry.since + seed % 3 * 4, entry.until, newest_opset())
        model, feeds = build(Recipe(opset, seed, (RecipeStep(op, seed),)))
        if any(node.op_type == op.rpartition(".")[2] for node in model.graph.node):
            return bool(run(load(model), feeds[0]))
    return False


def test_every_operator_that_the_runtime_runs_is_reached():
    wanted = {
        f"ml.{schema.name}" if schema.domain else schema.name
        for schema in onnx.defs.get_all_schemas_with_history()
        if schema.domain in ("", ML) and schema.since_version <= newest_opset(schema.domain)
    }
    missed = {op for op in wanted if op not in STEPS or not reaches(op)}
    assert missed <= CANNOT_RUN
    kernels = onnxruntime.capi._pybind_state.get_all_opkernel_def()
    assert not CANNOT_RUN & {kernel.op_name for kernel in kernels if kernel.domain == ""}


def test_each_microsoft_step_runs():
    assert [op for op in STEPS if op.startswith("ms.") and not reaches(op)] == []
