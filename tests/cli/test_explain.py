import shapeutils


def test_it_prints_the_tree_of_a_value_in_any_graph(cli):
    for name in "joined", "result", "mean":
        expected = shapeutils.analyze("branches.onnxtxt").explain(name)
        assert cli("explain", "branches.onnxtxt", name) == (0, f"{expected}\n", "")
