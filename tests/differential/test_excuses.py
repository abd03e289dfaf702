from collections import Counter

from tests.differential.excuses import Excuse, overused


def test_an_excuse_may_be_used_up_to_its_share():
    excuse, graphs = Excuse("bad luck", of="runs", share=0.01), Counter(runs=200)
    assert excuse.granted(graphs) and excuse.granted(graphs)
    assert overused(graphs, [excuse]) == []
    excuse.granted(graphs)
    assert overused(graphs, [excuse]) == ["bad luck: 3 of the 200 graphs with runs, above 1.0%"]
