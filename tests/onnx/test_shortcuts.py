"""Each shortcut for speed against the general path, and what a new process imports."""

import subprocess
import sys

import pytest
from onnx import TypeProto

from shapeutils import analyze, infer_shapes
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.read.reader import Reader
from tests.graphs import model

LONG = "n" * 200  # its length takes two bytes in the wire format
BODY = f"""
    two = Constant <value = int64 {{2}}> ()
    twos = Constant <value = int64[1] {{2}}> ()
    real = Constant <value = float {{2}}> ()
    axis = Constant <value = int64[1] {{0}}> ()
    sizes = Shape (x)
    doubled = Mul (sizes, two)
    tail = Shape <start = 1> (x)
    middle = Shape <start = 1, end = 2> (x)
    target = Concat <axis = 0> (twos, doubled)
    {LONG} = ConstantOfShape (target)
    a = Transpose <perm = [1, 0, 2]> (x)
    b = Transpose <perm = [2, 1, 0]> (x)
    c = Transpose (a)
    found = NonZero (x)
    items = SplitToSequence (x)
    unranked = Reshape (x, any)
    scaled = Mul (x, real)
    y = Unsqueeze (scaled, axis)
"""


def sample(*, is_sorted=True):
    proto = model(f"(float[batch, {LONG}_, 70000] x, int64[k] any) => (y) {{ {BODY} }}")
    for node in proto.graph.node[:2]:  # exporters write raw data, and the parser does not
        node.attribute[0].t.ClearField("int64_data")
        node.attribute[0].t.raw_data = (2).to_bytes(8, "little")
    if not is_sorted:
        proto.graph.node.append(proto.graph.node.pop(4))
    return proto


def test_the_wire_format_gives_the_types_that_protobuf_would():
    analysis, written = analyze(sample()), infer_shapes(sample()).graph.value_info
    assert len(written) == len(sample().graph.node) - 1
    for info in written:
        expected = TypeProto()
        assert write_type(analysis[info.name], expected)
        assert info.type == expected, info.name


@pytest.mark.parametrize("is_sorted", [True, False])
def test_streamed_nodes_get_the_types_of_listed_ones(is_sorted):
    listed = sample(is_sorted=is_sorted)
    analyze(listed).annotate(listed)
    assert infer_shapes(sample(is_sorted=is_sorted)) == listed


def test_constants_and_shared_operators_agree_with_binding_each_node(monkeypatch):
    def findings():
        analysis = analyze(sample())
        assert not analysis.problems
        return {name: (type_, name != "items" and analysis.contents(name)) for name, type_ in analysis.items()}

    quick = findings()
    monkeypatch.setattr(Reader, "_table", lambda self, key: None)
    monkeypatch.setattr(Reader, "_constant", lambda self, value: self._bind(("Constant", "", 1), [value], []))
    assert findings() == quick


def test_a_new_process_imports_only_the_rules_of_its_model():
    code = "import sys, shapeutils; shapeutils.infer_shapes(sys.stdin.buffer.read()); print(*sys.modules)"
    data = model("(float[n, 3] x, float[3, 2] w) => (y) { y = MatMul (x, w) }").SerializeToString()
    loaded = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(b"shapeutils.onnx.rules.")] == [b"shapeutils.onnx.rules.linear"]
