from onnx import helper

from shapeutils import analyze
from shapeutils.onnx.walk import Dependence, all_graphs, all_nodes, first_output, is_control_flow
from tests.graphs import model

NESTED = """(bool c, float[N] x) => (r, s) {
    r = If(c) <then_branch = outer () => (a) {
            a = If(c) <then_branch = yes () => (p) { p = Neg(x) }, else_branch = no () => (q) { q = Abs(x) }> },
        else_branch = other () => (b) { b = Relu(x) }>
    s = custom.Switch(x)
}"""


def nested():
    proto = model(NESTED)
    case = helper.make_graph([helper.make_node("Exp", ["x"], ["e"])], "case", [], [])
    proto.graph.node[1].attribute.append(helper.make_attribute("cases", [case]))
    return proto


def test_each_graph_comes_before_those_inside_it():
    found = list(all_graphs(nested().graph))
    assert [graph.name for _, graph, _ in found] == ["test", "outer", "yes", "no", "other", "case"]
    assert [owner and first_output(owner) for _, _, owner in found] == [None, "r", "a", "a", "r", "s"]
    assert found[-1].path == (("s", "cases[0]"),)


def test_the_paths_through_control_flow_are_those_of_an_analysis():
    paths = {path for path, _, _ in all_graphs(nested().graph, only=is_control_flow)}
    assert paths == {(), *analyze(nested()).subgraphs}


def test_a_node_is_followed_by_those_in_its_subgraphs():
    assert "".join(map(first_output, all_nodes(nested().graph.node))) == "rapqbse"


def test_a_node_depends_on_what_its_subgraphs_read():
    dependence = Dependence(nested().graph)
    assert dependence.downstream(["x"]) == {"x", "r", "s"}
    assert dependence.downstream(["c"]) == {"c", "r"}
    assert dependence.upstream(["r"]) & {"c", "x", "r", "s"} == {"c", "x", "r"}
