"""Holds a folded model against real runs of its original, with the check of the differential test."""

from collections import Counter

import pytest

from shapeutils.onnx.walk import all_nodes
from shapeutils.passes import fold_sizes_with_report

pytest.importorskip("onnxruntime")

from tests.differential.folded import AGREED, UNTIED, check_folding


def ops(model):
    return Counter(node.op_type for node in all_nodes(model.graph.node))


def assert_folds_rightly(model, runs, tally=None, **options):
    """Returns the folding, and how many runs gave equal outputs.

    No excuse is granted, unless the caller takes the counts in `tally` and bounds them itself.
    """
    before, counts = model.SerializeToString(), Counter()
    folding = fold_sizes_with_report(model, **options)
    assert model.SerializeToString() == before
    fault = check_folding(model, folding, runs, options, counts)
    assert not fault, f"{fault.group}: {fault.text}"
    if tally is None:
        assert not [entry for entry in counts if entry.startswith("excused")]
    else:
        tally.update(counts)
    return folding, counts[AGREED] + counts[UNTIED]
