"""Requirements as `show` puts them, and sizes that break them."""

import json

import pytest

PYRAMID = """(float[b, 1, h] x, float[1, 1, 8] w) => (float[?, ?, ?] y) <float[3] scales = {1, 1, 8}> {
    [down] low = Conv <strides = [8]> (x, w)
    up = Resize (low, , scales)
    [join] y = Concat <axis = 1> (x, up) }"""
PINNED = """(float[batch, 4] x, float[1, 2] token) => (float[?, ?] y, float[?, ?] early) {
    early = Neg (x) t = Transpose (x) square = MatMul (x, t) flat = Flatten <axis = 0> (square)
    [pin] y = MatMul (flat, token) }"""


def test_conditions_on_one_size_become_a_range_and_remainders(cli, write):
    model = write(PYRAMID)
    rows = cli("show", model).rows
    assert rows[rows.index("Requires") + 1] == "h >= 8 and h % 8 == 0 Conv 'down', Concat 'join'"
    data = json.loads(cli("show", model, "--json", "--assume", "b <= 4").out)
    assert [item["node"] for item in data["requirements"]] == ["down", "join"]
    assert [(size["name"], size["least"], size["greatest"]) for size in data["sizes"]] == [("b", 0, 4), ("h", 8, None)]


def test_the_node_that_pins_a_dim(cli, write):
    model = write(PINNED)
    assert cli("show", model).rows[-2:] == ["Requires", "batch == 1 MatMul 'pin'"]
    assert cli("explain", model, "x").rows[-2:] == ["Requires", "batch == 1 MatMul 'pin'"]
    assert "node 'pin' (MatMul) requires batch == 1" in cli("explain", model, "early").out


def test_what_a_branch_requires_comes_with_its_case(cli, write):
    model = write("""(float[n] x, float[3] w, bool a) => (float[?] y) { y = If (a) <
        then_branch = t () => (float p) { [dot] p = MatMul (x, w) }, else_branch = e () => (float q) {
        q = ReduceSum <keepdims = 0> (x) }> }""")
    assert "n == 3, when 'a' is true MatMul 'dot'" in cli("show", model).rows
    assert json.loads(cli("show", model, "--json").out)["branch_requirements"][0]["when"] == "'a' is true"
    assert "Refused" not in cli("show", model, "--size", "n=4").out
    assert "work have n=3" in cli("show", model, "--size", "n=4", "--value", "a=true").out


@pytest.mark.parametrize("options", [["--size=h=30,b=2"], ["--input=x=2,1,30"], ["--input=x=2,1,h", "--size=h=30"]])
def test_refused_sizes(cli, write, options):
    model = write(PYRAMID)
    result = cli("show", model, *options)
    assert (result.status, result.rows[-3], result.rows[-1]) == (
        1,
        "Refused sizes",
        "the nearest sizes that work have h=32",
    )
    assert "of node 'join' (Concat) (in all, h >= 8 and h % 8 == 0), which fails at h=30" in result.rows[-2]
    refused = json.loads(cli("show", model, *options, "--json").out)["refused"]
    assert (refused["nearest_sizes"], refused["requirements"][0]["node"]) == ({"b": 2, "h": 32}, "join")


@pytest.mark.parametrize("command", [["infer"], ["explain", "y"], ["check"], ["diff", "m.onnx"]])
def test_the_other_commands_name_the_nearest_sizes_too(cli, write, command):
    _, out, err = cli(command[0], write(PYRAMID), *command[1:], "--size", "h=30")
    assert "the nearest sizes that work have h=32" in out + err


def test_sizes_that_work_are_not_refused(cli, write):
    assert cli("show", write(PYRAMID), "--size", "h=32").status == 0
    # Only while c is assumed not to be 0 does it have to equal a.
    model = write("(float[a] x, float[c] like) => (float[?] y) { s = Shape (like) y = Reshape (x, s) }")
    assert cli("show", model, "--size", "a=5,c=0").status == 0
    assert cli("show", model, "--size", "a=5,c=4").status == 1


def test_a_size_that_breaks_two_requirements_only_together(cli, write):
    model = write("""(float[seq] x, float[total] mask, float[8] table) => (float[?] y, float[?] z)
        <int64 zero = {0}, int64 one = {1}> {
        n = Size (x) new = Range (zero, n, one) [masked] y = Gather (mask, new)
        m = Size (mask) all = Range (zero, m, one) [position] z = Gather (table, all) }""")
    reason, nearest = cli("show", model, "--size", "seq=20").rows[-2:]
    assert "'masked'" in reason and "'position'" in reason and reason.endswith("which fails at seq=20")
    assert nearest == "the nearest sizes that work have seq=8"
