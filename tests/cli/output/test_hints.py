"""A hint names an option only where it settles a shape, and `infer` says what it leaves out of the file."""

import json

import onnx
import pytest

DEFAULT = "(float[1, 6, 4] x, int64[3] t) => (float[?, ?, ?] y) <int64[3] t = {1, -1, 2}> { y = Reshape (x, t) }"
BROADCAST = "(float[a] x, float[b] z) => (float[?] y) { y = Add (x, z) }"
PINNED = "(float[batch, 4] x) => (float[?, ?] y) <int64[2] t = {2, 2}> { y = Reshape (x, t) }"
ZERO_BESIDE_REST = """(float[a, b] x, float[n] like) => (float[?, ?] y) <int64[1] rest = {-1}> {
    s = Shape (like)  t = Concat <axis = 0> (s, rest)  y = Reshape <allowzero = 1> (x, t)
}"""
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


@pytest.mark.parametrize("command", ["show", "infer", "fold"])
def test_leaving_out_allow_empty(cli, write, command):
    hint = "leaving out --allow-empty would settle the shape of 1 value, if no input is empty"
    assert hint in cli(command, write(ZERO_BESIDE_REST), "--allow-empty").rows
    assert "Hint" not in cli(command, write(ZERO_BESIDE_REST)).out
    assert "--allow-empty" not in cli(command, write(BROADCAST), "--allow-empty").out


@pytest.mark.parametrize(
    ("graph", "flags"), [(DEFAULT, []), (BROADCAST, []), (PINNED, []), (ZERO_BESIDE_REST, ["--allow-empty"])]
)
def test_json_has_the_hints_of_the_text(cli, write, graph, flags):
    rows = cli("show", write(graph), *flags).rows
    (hint,) = json.loads(cli("show", write(graph), *flags, "--json").out)["hints"]
    assert hint == rows[rows.index("Hint") + 1]


def test_no_hint_where_the_option_would_not_help(cli, write):
    graph = "(float[n] x, float w) => (int64[1, ?] y) <float w = {2}> { z = Mul (x, w)  y = NonZero (z) }"
    assert "Hint" not in cli("show", write(graph)).out
    assert json.loads(cli("show", write(graph), "--json").out)["hints"] == []


def test_withheld_shapes_are_counted_and_explained(cli, write):
    graph = """(float[n, 3, h, w] x, int64[k] sizes) => (float[?, ?, ?, ?] y) {
        a = Relu (x)  b = Sigmoid (a)  y = Resize (b, , , sizes) }"""
    out = cli("infer", write(graph), "-o", "out.onnx").out
    bare = [info.name for info in onnx.load("out.onnx").graph.value_info if not info.type.tensor_type.HasField("shape")]
    assert bare == ["a", "b"]
    assert "Withheld: 2 shapes" in out
    assert "before node 'y' (Resize), for the case 'sizes of an open length'" in out
    assert "Withheld" not in cli("infer", write(BROADCAST)).out
