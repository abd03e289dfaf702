import json
from pathlib import Path

import shapeutils


def test_it_prints_the_tree_of_a_value_in_any_graph(cli):
    for name in "joined", "mean":
        expected = shapeutils.analyze("branches.onnxtxt").explain(name)
        assert cli("explain", "branches.onnxtxt", name) == (0, f"{expected}\n", "")


def test_it_gives_the_size_in_each_case(cli):
    assert cli("explain", "branches.onnxtxt", "result").rows[-3:] == [
        "Cases",
        "unk_0 1 with --value pool=true",
        "unk_0 past + seq with --value pool=false",
    ]


def test_contents(cli, write):
    model = write("(float[n, 3] x) => (int64[2] s) { s = Shape (x) }")
    assert cli("explain", model, "s").rows[0] == "s: int64[2] = [n, 3]"
    data = json.loads(cli("explain", model, "s", "--json").out)
    assert (data["contents"], data["dims"][0]["text"]) == (["n", 3], "axis 0: 2, from node 's' (Shape)")


def test_a_value_inside_a_call(cli):
    Path("f.onnxtxt").write_text("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[n] x) => (float[?] y) { y = local.F (x) }
        <domain: "local", opset_import: ["" : 17]> F (a) => (c) { b = Concat <axis = 0> (a, a) c = Neg (b) }""")
    assert cli("explain", "f.onnxtxt", "y/b").rows[0] == "y/b: float32[2*n]"
