"""A hint names an option only where it settles a shape, and `infer` says what it leaves out of the file."""

import onnx
import pytest

DEFAULT = "(float[1, 6, 4] x, int64[3] t) => (float[?, ?, ?] y) <int64[3] t = {1, -1, 2}> { y = Reshape (x, t) }"
BROADCAST = "(float[a] x, float[b] z) => (float[?] y) { y = Add (x, z) }"
BRANCHES = """(float[a] x, float[b] z, bool c) => (float[?] y) {
    y = If (c) <then_branch = t () => (float[?] p) { p = Relu (x) },
                else_branch = e () => (float[?] q) { q = Relu (z) }>
}"""


@pytest.mark.parametrize("command", ["show", "infer"])
@pytest.mark.parametrize(
    ("graph", "hint", "flags"),
    [
        (DEFAULT, "--constant-defaults", ["--constant-defaults"]),
        (BROADCAST, "--assume 'a == b'", ["--assume", "a == b"]),
        (BRANCHES, "--assume 'a == b'", ["--assume", "a == b"]),
    ],
)
def test_an_option_that_settles_a_shape(cli, write, command, graph, hint, flags):
    assert f"{hint} would settle the shape of 1 value" in cli(command, write(graph)).out
    assert "Hint" not in cli(command, write(graph), *flags).out


def test_no_hint_where_the_option_would_not_help(cli, write):
    graph = "(float[n] x, float w) => (int64[1, ?] y) <float w = {2}> { z = Mul (x, w)  y = NonZero (z) }"
    assert "Hint" not in cli("show", write(graph)).out


def test_withheld_shapes_are_counted_and_explained(cli, write):
    graph = """(float[n, 3, h, w] x, int64[k] sizes) => (float[?, ?, ?, ?] y) {
        a = Relu (x)  b = Sigmoid (a)  y = Resize (b, , , sizes) }"""
    out = cli("infer", write(graph), "-o", "out.onnx").out
    bare = [info.name for info in onnx.load("out.onnx").graph.value_info if not info.type.tensor_type.HasField("shape")]
    assert bare == ["a", "b"]
    assert "Withheld: 2 shapes" in out
    assert "before node 'y' (Resize), for the case 'sizes of an open length'" in out
    assert "Withheld" not in cli("infer", write(BROADCAST)).out
