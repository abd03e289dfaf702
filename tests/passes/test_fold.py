from collections import Counter
from random import Random

import numpy as np
import onnx
import pytest

from shapeutils import ShapeError, analyze, compare, compare_runs, make_inputs
from shapeutils.passes import fold_sizes, fold_sizes_with_report
from shapeutils.testing.strategies._recipes import build, random_recipe
from tests.differential.drawing import named_sizes
from tests.differential.excuses import overused
from tests.differential.folded import REFUSED, UNTIED, odd_feeds
from tests.differential.runs import outputs, plain_outputs
from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION
from tests.passes.fold_runs import assert_folds_rightly, ops

INTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, int64[1] four = {4}"
SPLIT = "s = Shape(x) n = Gather(s, zero) m = Gather(s, one) t = Concat<axis = 0>(n, m, two, four) y = Reshape(x, t)"
BRANCHES = "y = If(c) <then_branch = a () => (float[] p) {{ {} }}, else_branch = b () => (float[] q) {{ {} }}>"


def graph(nodes, inputs="float[N, M, 8] x", results="float[] y", opset=21):
    return model(f"({inputs}) => ({results}) <{INTS}> {{ {nodes} }}", opset)


def runs(proto, *points):
    """Feeds at these sizes, whether or not the model can run there."""
    random, analysis = np.random.default_rng(0), analyze(proto)

    def array(name, sizes):
        shape = analysis.evaluate({n: size for n, size in sizes.items() if n in names})[name].shape
        return np.array(random.integers(0, 2, shape), onnx.helper.tensor_dtype_to_np_dtype(analysis.dtype(name)))

    names = {dim.name for type_ in analysis.inputs.values() for dim in type_.shape if not isinstance(dim, int)}
    points = points or [{"N": n, "M": m} for n, m in [(3, 5), (1, 1), (2, 2), (0, 3), (3, 0), (4, 1)]]
    return [{name: array(name, sizes) for name in analysis.inputs} for sizes in points]


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (SPLIT, "Reshape"),
        ("s = Shape<start = 2>(x) t = Concat<axis = 0>(back, s) y = Reshape(x, t)", "Reshape"),
        ("s = Shape(x) r = Reshape(x, s) y = Relu(r)", "Relu"),
        ("s = Shape(x) y = Expand(x, s)", "Identity"),
        ("s = Shape<end = 1>(x) r = Slice(x, zero, s) c = Cast<to = 1>(r) y = Neg(c)", "Neg"),
        ("s = Shape<end = 1>(x) y = Slice(x, one, s)", "Slice"),
        ("p = Constant<value = int64[6] {0, 0, 0, 0, 0, 0}>() r = Pad(x, p) y = Neg(r)", "Neg"),
        ("p = Constant<value = int64[6] {0, 0, 1, 0, 0, -1}>() y = Pad(x, p)", "Constant Pad"),
        ("t = Concat<axis = 0>(one, one, one) r = Tile(x, t) y = Neg(r)", "Neg"),
        ("e = Constant<value = int64[1] {-99}>() y = Slice(x, back, e, two, back)", "Constant Slice"),
        ("i = Cast<to = 6>(x) y = Cast<to = 1>(i)", "Cast Cast"),
        ("r = Relu(x) s = Shape(r) y = ConstantOfShape(s)", "Shape ConstantOfShape"),
        ("s = Shape<start = 2>(x) y = Cast<to = 1>(s)", "Constant"),
        ("g = com.microsoft.Gelu(x) s = Shape(g) y = Reshape(g, s)", "Gelu Identity"),
        (
            "a = Shape(x) b = Shape(x) p = ConstantOfShape(a) q = ConstantOfShape(b) y = Add(p, q)",
            "Shape ConstantOfShape ConstantOfShape Add",
        ),
        ("s = Shape<start = 2>(x) c = Equal(s, four) " + BRANCHES.format("p = Relu(x)", "q = Neg(x)"), "Neg"),
        ("y = Reshape(x, t) t = Concat<axis = 0>(n, back) n = Shape<end = 1>(x)", "Reshape"),
    ],
)
def test_what_is_left(nodes, left):
    proto = graph(nodes)
    folding, compared = assert_folds_rightly(proto, runs(proto))
    assert [node.op_type for node in folding.model.graph.node] == left.split()
    assert compared and compare(proto, folding.model).ok


def test_subgraphs_that_use_the_same_names():
    inner = SPLIT.replace("y =", "{} =")
    proto = graph(BRANCHES.format(inner.format("p"), inner.format("r") + " q = Neg(r)"), "float[N, M, 8] x, bool c")
    folding, compared = assert_folds_rightly(proto, runs(proto))
    assert compared and ops(folding.model) == {"If": 1, "Reshape": 2, "Neg": 1}
    onnx.checker.check_model(folding.model, full_check=True)


def test_a_loop_body():
    body = f"g (int64 i, bool go, float[] v) => (bool on, float[] w) {{ on = Identity(go) {SPLIT} w = Add(v, y) }}"
    proto = graph(
        f"k = Constant<value_int = 2>() z = Loop(k, , u) <body = {body}>",
        "float[N, M, 8] x, float[N, M, 2, 4] u",
        "float[] z",
    )
    folding, compared = assert_folds_rightly(proto, runs(proto))
    assert compared and "Shape" not in ops(folding.model)


def test_sizes_make_it_static_and_values_take_an_input_away():
    nodes = BRANCHES.format("s = Shape(x) p = ConstantOfShape(s)", "q = Neg(x)")
    folded = fold_sizes(graph(nodes, "float[N, M, 8] x, bool c"), sizes={"N": 200, "M": 30}, values={"c": True})
    assert ops(folded) == {"ConstantOfShape": 1}
    assert {name: str(type_) for name, type_ in analyze(folded).inputs.items()} == {"x": "float32[200, 30, 8]"}
    assert outputs(folded, [make_inputs(folded)])[0][0].shape == (200, 30, 8)


def test_options_under_which_the_model_cannot_run_are_refused():
    with pytest.raises(ShapeError, match=r"cannot run with these options.*MatMul"):
        fold_sizes(graph("y = MatMul(x, x)"), sizes={"M": 3})


MERGE = "s = Shape(x) n = Gather(s, zero) m = Gather(s, one) k = Mul(n, four) t = Concat<axis = 0>(m, k, two) "


def test_it_lists_what_it_assumes_and_can_do_without():
    proto = graph(MERGE + "y = Reshape(x, t)")
    assert {str(assumption) for assumption in fold_sizes_with_report(proto).assumptions} == {"M >= 1", "N >= 1"}
    folding, compared = assert_folds_rightly(
        proto, runs(proto, {"N": 0, "M": 0}, {"N": 2, "M": 3}), assume_nonempty=False
    )
    assert (folding.assumptions, compared) == ([], 2)


def test_an_empty_cache_stays_an_ordinary_input():
    # At P == 0 the target's 0 copies N, so `w` has N rows of nothing.
    nodes = "y = Concat<axis = 1>(past, x) p = Shape<start = 1, end = 2>(past) z = Slice(past, zero, zero, two) "
    nodes += "t = Concat<axis = 0>(p, one, zero) w = Reshape(z, t) rows = Shape<end = 1>(w) r = ConstantOfShape(rows)"
    proto = graph(nodes, "float[N, P, 8] past, float[N, M, 8] x", "float[] y, float[] r")
    assert "P >= 1" in map(str, analyze(proto).assumptions)
    folding, compared = assert_folds_rightly(proto, runs(proto, {"N": 2, "M": 1, "P": 0}), Counter())
    assert compared and not [assumption for assumption in folding.assumptions if "P" in assumption.names]


def test_a_cache_is_one_even_if_its_other_dims_have_other_names():
    proto = graph("y = Concat<axis = 1>(past, x)", "float[B, P, 8] past, float[N, M, 8] x")
    assert not [assumption for assumption in fold_sizes_with_report(proto).assumptions if "P" in assumption.names]


def test_a_default_is_a_constant_only_on_request():
    proto = model("(float[N] x, int64[1] k = {2}) => (float[] y) { t = Add(k, k) y = Tile(x, t) }")
    assert ops(fold_sizes(proto)) == {"Add": 1, "Tile": 1}
    folded = fold_sizes(proto, constant_defaults=True)
    assert (ops(folded), [info.name for info in folded.graph.input]) == ({"Tile": 1}, ["x"])


def test_the_declared_shape_of_an_operator_with_no_rule_is_no_ground():
    proto = model("(float[N] x) => (int64[1] y) <float[1] a> { a = custom.Mystery(x) y = Shape(a) }")
    folded = fold_sizes(proto)
    assert (ops(folded), str(analyze(folded)["a"])) == ({"Mystery": 1, "Shape": 1}, "float32[1]")
    assert ops(fold_sizes(proto, trust_annotations=True)) == {"Constant": 1}


def test_what_the_subgraph_of_an_unknown_operator_reads_stays():
    proto = graph("s = Shape<start = 2>(x) y = custom.Mystery<body = g () => (int64[] w) { w = Neg(s) }>(x)")
    assert "s" in analyze(fold_sizes(proto))


def test_a_divisor_of_zero_in_a_branch_that_never_runs_stays_computed():
    nodes = "n = Shape<end = 1>(x) c = Equal(n, zero) "
    nodes += BRANCHES.format("k = Size(x) d = Mod(one, k) p = Cast<to = 1>(d)", "q = Cast<to = 1>(n)")
    proto = graph(nodes)
    assert assert_folds_rightly(proto, runs(proto, {"N": 2, "M": 1}))[1] == 1


def test_a_long_chain_of_sizes():
    chain = " ".join(f"v{i + 1} = Add(v{i}, m)" for i in range(1500))
    proto = graph(f"v0 = Shape<end = 1>(x) m = Shape<start = 1, end = 2>(x) {chain} y = ConstantOfShape(v1500)")
    assert assert_folds_rightly(proto, runs(proto, {"N": 2, "M": 1}))[1] == 1


def test_before_ir_version_4_a_new_constant_is_an_input_too():
    proto = model("(float[N, 4] x) => (float[?, ?] y) { s = Shape(x) r = Transpose(x) y = Reshape(r, s) }", 8)
    proto.ir_version = 3
    folded = fold_sizes(proto)
    onnx.checker.check_model(folded)
    assert ops(folded) == {"Transpose": 1, "Reshape": 1}


def test_a_file_whose_weights_lie_outside_it(tmp_path):
    proto = graph(SPLIT.replace("y =", "r =") + " y = MatMul(r, w)")
    small = [onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(t), t.name) for t in proto.graph.initializer]
    proto.graph.ClearField("initializer")
    proto.graph.initializer.extend([*small, onnx.numpy_helper.from_array(np.ones((4, 100), np.float32), "w")])
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    folded = fold_sizes(tmp_path / "model.onnx")
    assert ops(folded) == {"Reshape": 1, "MatMul": 1}
    assert [tensor.name for tensor in folded.graph.initializer if tensor.external_data] == ["w"]


MEAN = " total = ReduceSum<keepdims = 0>(r, zero) n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(total, f)"
ROW = "row = Concat<axis = 0>(one, four) "


def refusals(proto, feeds, **options):
    """The folding, and at how many of the feeds both models fail for their sizes."""
    tally = Counter()
    folding, compared = assert_folds_rightly(proto, feeds, tally, **options)
    assert compared and not [entry for entry in tally if entry.startswith("excused")]
    return folding, tally[REFUSED]


@pytest.mark.parametrize(
    "nodes",
    [
        ROW + "r = Reshape(x, row)" + MEAN,
        ROW + "unused = Reshape(x, row) r = Neg(x)" + MEAN,
        ROW + "g = Reshape(x, row) s = Shape(g) r = Expand(x, s)" + MEAN,
        "s = Shape(x) c = ConstantOfShape(s) g = Squeeze(c, zero) r = Add(x, g)" + MEAN,
        "k = Shape<end = 1>(x) t = Concat<axis = 0>(k, k, four) g = Reshape(x, t) r = ReduceSum<keepdims = 0>(g, zero)"
        + MEAN,
        "k = Shape<end = 1>(x) c = Equal(k, one) "
        + BRANCHES.format("p = Neg(x)", ROW + "q = Reshape(x, row)").replace("y =", "r =")
        + MEAN,
    ],
)
def test_a_size_that_the_original_enforces_stays_enforced(nodes):
    proto = graph(nodes, "float[N, 4] x")
    assert refusals(proto, runs(proto, {"N": 1}, {"N": 2}, {"N": 3}))[1] == 2


@pytest.mark.parametrize("options", [{}, {"assume": ["N % 2 == 0"]}])
def test_a_multiple_stays_enforced_even_if_the_caller_assumes_it(options):
    nodes = "t = Concat<axis = 0>(back, two) g = Reshape(x, t) s = Size(g) n = Shape(x) m = Mod(n, two) y = Add(s, m)"
    proto = graph(nodes, "float[N] x", "int64[1] y")
    even, odd = outputs(fold_sizes(proto, **options), runs(proto, {"N": 4}, {"N": 5}))
    assert even[0] == 4 and isinstance(odd, Exception)


def test_a_fixed_dim_is_declared_where_the_runtime_could_fold_the_guard_away():
    proto = graph("s = Shape(x) c = ConstantOfShape(s) y = MatMul(c, w)", "float[N] x, float[4] w")
    folding, refused = refusals(proto, runs(proto, {"N": 4}, {"N": 3}))
    assert (refused, str(analyze(folding.model).inputs["x"])) == (1, "float32[4]")


def test_a_loop_that_may_make_no_trip_keeps_the_shape_of_its_scan_output():
    body = (
        "g (int64 i, bool go) => (bool on, float[] w) { on = Identity(go) s = Shape(v) r = Reshape(v, s) w = Neg(r) }"
    )
    proto = graph(f'z = Loop(k, "") <body = {body}> y = Shape(z)', "float[2, 3] v, int64 k", "int64[?] y")
    feeds = [{"v": np.ones((2, 3), np.float32), "k": np.array(k)} for k in (0, 2)]
    folding, compared = assert_folds_rightly(proto, feeds, assume_nonempty=False)
    assert compared == 2 and ops(folding.model) == ops(proto)


def test_a_size_that_depends_on_data_stays_enforced():
    nodes = "i = NonZero(x) g = Reshape(i, two) s = Shape(i) y = Cast<to = 1>(s)"
    feeds = [{"x": np.float32(x)} for x in ([1, 0, 1], [1, 1, 1])]
    two, three = outputs(fold_sizes(graph(nodes, "float[N] x")), feeds)
    assert two[0].tolist() == [1, 2] and isinstance(three, Exception)


def test_a_size_that_a_function_or_a_branch_demands_stays_enforced():
    inner = ROW + "g = Reshape(x, row) n = Shape<end = 1>(x) k = Shape(g) e = Add(n, k) p = Cast<to = 1>(e)"
    proto = graph(BRANCHES.format(inner, "q = Cast<to = 1>(one)"), "float[N, 4] x, bool c")
    feeds = [{"x": np.ones((2, 4), np.float32), "c": np.array(c)} for c in (False, True)]
    assert [isinstance(result, Exception) for result in outputs(fold_sizes(proto), feeds)] == [False, True]
    proto = graph(ROW + "unused = custom.View(x, row) r = Neg(x)" + MEAN, "float[N, 4] x")
    text = '<domain: "custom", opset_import: ["": 21]> View (a, b) => (c) { c = Reshape(a, b) }'
    proto.functions.append(onnx.parser.parse_function(text))
    assert refusals(proto, runs(proto, {"N": 1}, {"N": 2}))[1] == 1


def test_a_reshape_of_an_input_of_unknown_rank_keeps_its_whole_target():
    nodes = "k = Shape<end = 1>(x) t = Concat<axis = 0>(k, four) r = Reshape(u, t)" + MEAN
    proto = graph(nodes, "float[N] x, float[] u")
    result = plain_outputs(fold_sizes(proto), {"x": np.ones(2, np.float32), "u": np.ones(12, np.float32)}, 0)
    assert isinstance(result, Exception)


@pytest.mark.parametrize(("tie", "shapes"), [("", 2), ("j = Concat<axis = 0>(a, b) ", 1)])
def test_two_dims_of_one_name_are_one_size_only_where_a_node_demands_it(tie, shapes):
    nodes = tie + "n = Shape<start = 1>(a) m = Shape<start = 1>(b) t = Concat<axis = 0>(n, m) y = ConstantOfShape(t)"
    proto, tally = graph(nodes, "float[1, S] a, float[1, S] b"), Counter()
    feeds = [{"a": np.ones((1, 3), np.float32), "b": np.ones((1, size), np.float32)} for size in (3, 6)]
    folding, _ = assert_folds_rightly(proto, feeds, tally)
    assert (ops(folding.model)["Shape"], tally[UNTIED]) == (shapes, shapes - 1)
    assert folding.model.graph.input == proto.graph.input
    assert isinstance(outputs(folding.model, feeds)[1], Exception) == bool(tie)


@pytest.mark.parametrize("name", ["S", "past + seq"])
def test_no_annotation_is_a_number_only_because_two_dims_share_a_name(name):
    nodes = "n = Shape(a) m = Shape(b) rest = Slice(b, n, m) k = Shape(rest) y = Cast<to = 1>(k)"
    proto = graph(nodes, "float[S] a, float[S] b")
    for info in proto.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = name
    assert outputs(fold_sizes(proto), [{"a": np.ones(2, np.float32), "b": np.ones(5, np.float32)}])[0][0] == 3


def test_a_fact_holds_for_each_dim_of_its_name():
    nodes = "n = Shape(a) m = Shape(b) k = Concat<axis = 0>(n, m) y = Mod(k, two)"
    folded = fold_sizes(graph(nodes, "float[S] a, float[S] b", "int64[2] y"), assume=["S % 2 == 0"])
    assert ops(folded) == {"Constant": 1}


def test_it_lists_the_limit_of_a_size_that_goes_through_a_float():
    nodes = "s = Shape(x) f = Cast<to = 1>(s) c = Ceil(f) e = Cast<to = 7>(c) y = Slice(x, zero, e)"
    assert [*map(str, fold_sizes_with_report(graph(nodes, "float[N] x")).assumptions)] == ["N <= 16777216"]


@pytest.mark.parametrize("opset", [8, 13, 21])
@pytest.mark.parametrize("is_good", [False, True])
def test_a_branch_that_cannot_run_gives_way_to_a_check(opset, is_good):
    bodies = ("p = Neg(x)", "q = MatMul(x, x)") if is_good else ("p = MatMul(x, x)", "q = Neg(x)")
    proto = graph(BRANCHES.format(*bodies), "float[3, N] x, bool c", "float[?, ?] y", opset)
    feeds = [{"x": np.ones((3, 2), np.float32), "c": np.array(c)} for c in (is_good, not is_good)]
    folding, compared = assert_folds_rightly(proto, feeds, Counter(), sizes={"N": 2})
    assert compared == 1 and not {"If", "MatMul"} & ops(folding.model).keys()
    assert isinstance(outputs(folding.model, feeds)[1], Exception)


def test_options_under_which_a_loop_body_would_not_load_are_refused():
    body = "g (int64 i, bool go) => (bool on, float[] w) { on = Identity(go) w = MatMul(x, x) }"
    proto = graph(f"y = Loop(k, ) <body = {body}>".replace("k, )", 'k, "")'), "float[3, N] x, int64 k")
    with pytest.raises(ShapeError, match=r"onnx rejects.*MatMul"):
        fold_sizes(proto, sizes={"N": 2})


def test_shapes_that_onnx_would_reject_are_left_out():
    proto = graph("i = NonZero(x) y = Reshape(i, one)", "float x", "int64[1] y")
    onnx.checker.check_model(fold_sizes(proto), full_check=True)


def test_notes_and_metadata_stay():
    proto = graph("s = Shape(x) r = Reshape(x, s) a = Relu(r) y = Cast<to = 1>(a)")
    for node in proto.graph.node:
        node.doc_string = node.op_type
    proto.graph.quantization_annotation.add(tensor_name="r").quant_parameter_tensor_names.add(key="SCALE", value="two")
    folded = fold_sizes(proto).graph
    assert [(node.doc_string, *node.output) for node in folded.node] == [("Reshape", "r"), ("Relu", "a"), ("Cast", "y")]
    assert ([t.name for t in folded.initializer], len(folded.quantization_annotation)) == (["two"], 1)


def test_the_notes_of_an_inlined_branch_move_out_with_it():
    proto = graph(BRANCHES.format("p = Relu(x)", "q = Neg(x)"), "float[N] x, bool c")
    proto.graph.node[0].attribute[0].g.quantization_annotation.add(tensor_name="p")
    assert [note.tensor_name for note in fold_sizes(proto, values={"c": True}).graph.quantization_annotation] == ["y"]


def test_what_training_reads_stays_and_what_it_updates_is_no_constant():
    proto = graph("hidden = Neg(x) t = Add(two, two) y = Tile(x, t)", "float[N] x")
    info = proto.training_info.add()
    step = "step () => (int64[1] new, float[N] loss) { new = Add(two, one) loss = Abs(hidden) }"
    info.algorithm.CopyFrom(onnx.parser.parse_graph(step))
    info.update_binding.add(key="two", value="new")
    folded = fold_sizes(proto)
    assert (ops(folded), folded.graph.input) == (ops(proto), proto.graph.input)
    assert [tensor.name for tensor in folded.graph.initializer] == ["one", "two"]


@pytest.mark.parametrize("trust", [False, True])
def test_a_path_and_bytes_give_what_the_proto_does(trust, tmp_path):
    nodes = "r = Reshape(x, to) s = Shape<start = 2>(r) y = Cast<to = 1>(s)"
    proto = model(f"(float[N, 8] x, int64[K] to) => (float[?] y) <float[N, 2, 4] r> {{ {nodes} }}")
    onnx.save(proto, tmp_path / "model.onnx")
    sources = proto, proto.SerializeToString(), tmp_path / "model.onnx"
    first, *others = [fold_sizes(source, trust_annotations=trust) for source in sources]
    assert others == [first, first] and ("Shape" in ops(first)) != trust


@pytest.mark.parametrize(
    "wanted",
    ["Reshape Expand", "Slice Pad Reshape", "If Reshape", "Loop Reshape Expand", "Tile Cast If", "Range Gather Scan"],
)
def test_random_graphs_against_real_runs(wanted):
    smaller, compared, graphs = 0, 0, Counter()
    for seed in range(15):
        proto, feeds = build(random_recipe(Random(f"{wanted} {seed}"), len(wanted.split()), wanted.split()))
        options = {"assume_nonempty": bool(seed % 2)}
        if feeds and not seed % 5:
            feeds, options["sizes"] = feeds[:1], named_sizes(proto, feeds[0])
        tally, feeds = Counter(), [*feeds, *odd_feeds(proto, feeds, Random(seed))]
        folding, count = assert_folds_rightly(proto, feeds, tally, **options)
        graphs.update(list(+tally))
        smaller, compared = smaller + (folding.after.total() < folding.before.total()), compared + count
    assert smaller >= 8 and compared >= 30 and not overused(graphs)


def test_no_new_rank_in_a_subgraph_makes_onnx_reject_the_model():
    """For an output_shape below the input's, onnx infers too low a rank."""
    nodes = BRANCHES.format("p = Relu(x)", "q = ConvTranspose<output_shape = [3]>(x, w)")
    proto = graph(nodes, "float[1, 1, 5] x, float[1, 1, 1] w, bool c", "float[?, ?, ?] y")
    onnx.checker.check_model(proto, full_check=True)
    feeds = {"x": np.ones((1, 1, 5), np.float32), "w": np.ones((1, 1, 1), np.float32), "c": np.array(True)}
    assert assert_folds_rightly(proto, [feeds])[1] == 1


def test_a_guard_before_a_loop_that_must_stay_is_not_left_for_the_runtime_to_drop():
    nodes = """both = Add(x, w)  s = Shape(both)  nought = Sub(s, s)  empty = ConstantOfShape(nought)
        n = Shape(empty)  count = Squeeze(n)
        y = Loop(count, "") <body = b (int64 i, bool go) => (bool on, float[] row) {
            on = Identity(go)  row = Neg(w) }>"""
    proto = graph(nodes, "float[N] x, float[M] w")
    feeds = [{"x": np.ones(n, np.float32), "w": np.ones(3, np.float32)} for n in (3, 5)]
    assert_folds_rightly(proto, feeds, tally := Counter())
    assert tally[REFUSED] == 1


@pytest.mark.parametrize(
    "nodes",
    [
        "s = custom.F<slope = 0.5>(x, w)  y = Cast<to = 1>(s)",
        """both = Add(x, w)  s = Shape(both)  count = Mul(s, k)
        y = Loop(count, "") <body = b (int64 i, bool go) => (bool on, float[] row) {
            on = Identity(go)  row = Neg(w) }>""",
    ],
)
def test_a_guard_that_is_read_for_a_shape_which_the_options_fix_still_runs(nodes):
    text = f"""(float[N] x, float[M] w, int64[1] k) => (float[] y) {{ {nodes} }}
        {FUNCTION} F <slope> (a, b) => (s) {{
            bent = LeakyRelu<alpha: float = @slope>(a)  both = Add(bent, b)  s = Shape(both) }}"""
    feeds = [{"x": np.ones(n, np.float32), "w": np.ones(3, np.float32), "k": np.array([1])} for n in (3, 5)]
    assert_folds_rightly(model(text), feeds, tally := Counter(), sizes={"M": 3})
    assert tally[REFUSED] == 1


def test_no_annotation_lets_the_runtime_take_a_guard_for_one_that_changes_nothing():
    nodes = """scales = Constant<value_floats = [0.25, 1.0]>()  v = Resize(x, "", scales)
        n = Shape<end = 1>(v)  t = Concat<axis = 0>(n, back)  y = Reshape(v, t)"""
    proto = graph(nodes, "float[N, 3] x")
    assert refusals(proto, runs(proto, {"N": 5}, {"N": 1}), assume=["N <= 6"])[1] == 1


def test_an_anchor_stays_as_it_is_in_a_second_fold():
    nodes = """row = Squeeze(x, zero)  none = Constant<value_ints = [0, 0]>()  same = Pad(row, none)
        n = Shape(same)  to = Concat<axis = 0>(zero, n, one)  y = Expand(x, to)"""
    folded = fold_sizes(graph(nodes, "float[N, 3] x"))
    assert ops(folded)["Size"] == 1 and fold_sizes(folded) == folded


def test_no_default_becomes_a_constant_whose_shape_misleads_the_runtime():
    proto = model("""(float[K] w, float[N] x) => (int64[1] y) <float[1] w = {2}> {
        product = Einsum<equation = "k,k->k">(w, x)  y = Shape(product) }""")
    with pytest.raises(ShapeError, match="another shape for node 'product'"):
        fold_sizes(proto, constant_defaults=True)


def test_a_damaged_function_that_nothing_calls_stays():
    proto = model(f"""(float[N] x, float[M] w) => (y) {{ y = custom.F(x, w) }}
        {FUNCTION} F (a, b) => (c) {{ c = Add(a, b) }}  {FUNCTION} G (a) => (b) {{ t = Neg(absent)  b = Shape(t) }}""")
    assert fold_sizes(proto).functions[1] == proto.functions[1]


def test_an_old_if_in_a_function_gets_no_constant_condition():
    branches = BRANCHES.format("p = Neg(w)", "m = Neg(k)  times = Neg(m)  q = Tile(w, times)")
    text = f"""(float[2] x) => (float[?] r) <float[1] w = {{0}}, float limit = {{5}}> {{
        n = Size(x)  k = Unsqueeze<axes = [0]>(n)  f = Cast<to = 1>(n)  v = custom.F(w, k, f, limit)  r = Neg(v) }}
        {FUNCTION.replace("21", "8")} F (w, k, f, limit) => (y) {{ c = Greater(f, limit)  {branches} }}"""
    assert assert_folds_rightly(model(text, 8), [{"x": np.ones(2, np.float32)}])[1] == 1


def test_a_guard_in_the_body_of_a_guard_stays():
    nodes = """s = Shape(x)  most = ReduceMax(s)  n = Add(most, four)  c = ConstantOfShape(n)
        y = Scan(c, c, rows) <num_scan_inputs = 2, body = b (float[] state, float[] a, float[] row) => (float[] out) {
            unread = Max(w, row)  out = Identity(state) }>"""
    proto = graph(nodes, "float[N, M] x, float[R, 5] rows, float[K] w")
    assert refusals(proto, runs(proto, *[{"N": 1, "M": 2, "R": 6, "K": k} for k in (5, 2)]))[1] == 1


def test_statistics_that_the_runtime_overwrites_are_made_no_constant():
    nodes = "y, new_mean, new_var = BatchNormalization<training_mode = 1>(x, w, w, mean, w)"
    with pytest.raises(ShapeError, match="'mean' cannot be written as a constant"):
        fold_sizes(graph(nodes, "float[N, 1] x, float[1] w, float[1] mean"), values={"mean": [2.0]})


def test_a_concat_that_folding_makes_is_annotated_as_a_second_fold_would():
    nodes = "both = SequenceConstruct(x, w)  y = ConcatFromSequence<axis = 1>(both)"
    folded = fold_sizes(graph(nodes, "float[N, 4] x, float[M, N] w", "float[?, ?] y"))
    assert ops(folded) == Counter(["Concat"]) and fold_sizes(folded) == folded


def test_a_function_gets_no_constant_zero():
    text = f"""(float[N] x, float[1] w) => (float[?] y) {{
        s = Shape(x)  none = Sub(s, s)  held = Neg(w)  wide = custom.F(held, none)  y = Neg(wide) }}
        {FUNCTION} F (a, to) => (b) {{ b = Expand(a, to) }}"""
    assert assert_folds_rightly(model(text), [{"x": np.ones(2, np.float32), "w": np.ones(1, np.float32)}])[1] == 1


def test_no_input_dim_is_declared_from_which_the_runtime_would_expand_to_zero():
    nodes = """s = Shape(x)  r = Reshape(x, four)  none = Sub(s, four)
        held = Neg(w)  wide = Expand(held, none)  y = Neg(wide)"""
    proto = graph(nodes, "float[N] x, float[1] w", "float[?] y, float[?] r")
    assert assert_folds_rightly(proto, [{"x": np.ones(4, np.float32), "w": np.ones(1, np.float32)}])[1] == 1


def test_a_fact_does_not_tie_the_dims_of_one_name():
    nodes = "y = Reshape(x, four) z = Relu(w)"
    folded = fold_sizes(graph(nodes, "float[N, 2] x, float[N] w", "float[?] y, float[?] z"), assume=["N >= 1"])
    assert str(analyze(folded).inputs["w"]) == "float32[N]"


def test_an_unread_if_loses_the_branch_that_cannot_run():
    nodes = BRANCHES.format("p = Relu(x)", "q = Reshape(x, four)") + " z = Relu(x)"
    proto = graph(nodes, "float[N] x, bool c", "float[?] z")
    feeds = {"x": np.ones(3, np.float32), "c": np.array(True)}
    folding, count = assert_folds_rightly(proto, [feeds], Counter(), sizes={"N": 3})
    assert count == 1 and "If" not in ops(folding.model)


def test_a_loop_whose_trips_depend_on_data_keeps_its_body():
    body = "g (int64 i, bool c) => (bool d, float[] r) { d = Identity(c) s = Shape(x) r = Reshape(x, s) }"
    proto = graph(f'v = Loop(n, "") <body = {body}> y = Shape(v)', "float[N, M] x, int64 n", "int64[?] y")
    feeds = [{"x": np.ones((2, 3), np.float32), "n": np.array(trips)} for trips in (0, 2)]
    folding, count = assert_folds_rightly(proto, feeds)
    assert count == 2 and not folding.assumptions


@pytest.mark.download
def test_a_published_encoder():
    from huggingface_hub import hf_hub_download

    proto = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    folded = fold_sizes(proto)
    assert ops(folded)["Shape"] <= 2 < ops(proto)["Shape"]
    feeds = [make_inputs(proto, {"batch_size": batch, "sequence_length": n}) for batch, n in [(1, 1), (3, 17)]]
    assert compare_runs(proto, folded, feeds=feeds).ok
    assert compare(proto, folded).ok
