import numpy as np
import onnx
import onnxruntime
import pytest

from shapeutils import BranchMismatchError, ShapeError, are_shapes_compatible, reconcile_branches, reconcile_cond

POLICIES = ["join", "vague", "merge"]


def reconcile(true_shape, false_shape, policy):
    (shape,), dtypes = reconcile_branches([("t", true_shape, 1)], [("f", false_shape, 1)], policy)
    assert dtypes == [1]
    return shape


@pytest.mark.parametrize(
    ("true_shape", "false_shape", "expected"),
    [
        ([3, 4], [-1, 4], [[-1, 4], [-1, -1], [3, 4]]),
        ([3], None, [None, [-1], [3]]),
        (None, None, [None, None, None]),
        ([], (), [[], [], []]),
    ],
)
def test_the_policies(true_shape, false_shape, expected):
    assert [reconcile(true_shape, false_shape, policy) for policy in POLICIES] == expected


@pytest.mark.parametrize(("false_shape", "joined"), [([5], [-1]), ([2, 1], None)])
def test_only_join_takes_shapes_that_conflict(false_shape, joined):
    assert reconcile([2], false_shape, "join") == joined
    for policy in ("vague", "merge"):
        with pytest.raises(BranchMismatchError) as error:
            reconcile([2], false_shape, policy)
        assert str(error.value) == f"the shape of outputs t and f mismatch: [2], {false_shape}"


@pytest.mark.parametrize("policy", POLICIES)
def test_different_dtypes_and_counts_always_raise(policy):
    with pytest.raises(RuntimeError, match=r"^the dtype of outputs t and f mismatch: 1, 7$"):
        reconcile_branches([("t", [2], 1)], [("f", [2], 7)], policy)
    with pytest.raises(BranchMismatchError, match=r"^the number of outputs \['t'\] and \[\] mismatch: 1, 0$"):
        reconcile_branches([("t", [2], 1)], [], policy)


def test_an_unknown_policy_is_refused():
    with pytest.raises(ShapeError, match="not 'union'"):
        reconcile_branches([], [], "union")


def test_reconcile_cond_reads_the_objects_of_tf2onnx():
    conds = pytest.importorskip("tf2onnx.rewriter.cond_rewriter")
    graph = pytest.importorskip("tf2onnx.graph").Graph([], output_shapes={}, dtypes={}, opset=17)
    branches = []
    for name, shape in ("t", [3, 4]), ("f", [-1, 4]):
        graph.add_graph_input(name, onnx.TensorProto.FLOAT, shape)
        branches.append(conds.CondBranchContext())
        branches[-1].output.append(name)
    context = conds.CondContext("cond", "pred", *branches, [], [])
    assert reconcile_cond(graph, context) == ([[-1, 4]], [1])
    assert reconcile_cond(graph, context, policy="merge") == ([[3, 4]], [1])


def test_a_run_contradicts_merge_but_not_join():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        g (bool c, float[3, 4] fixed, float[n, 4] free) => (float[?, ?] y) {
            y = If (c) <then_branch = t () => (float[3, 4] a) { a = Relu (fixed) },
                        else_branch = f () => (float[?, 4] b) { b = Relu (free) }>
        }""")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {"fixed": np.ones((3, 4), np.float32), "free": np.ones((5, 4), np.float32)}
    runs = [session.run(None, {**feeds, "c": np.array(c)})[0].shape for c in (True, False)]

    assert [are_shapes_compatible(run, reconcile([3, 4], [-1, 4], "merge")) for run in runs] == [True, False]
    assert [are_shapes_compatible(run, reconcile([3, 4], [-1, 4], "join")) for run in runs] == [True, True]
