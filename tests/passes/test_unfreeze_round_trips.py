"""A random model is frozen with `fold` and unfrozen. It may be refused or narrowed, but is wrong only after a loss.

docs/unfreeze.md lists the kinds of loss. Each is recognised here from the original, which `unfreeze` never sees.
"""

from collections import Counter
from random import Random

import pytest

from shapeutils import Dim, Editor, ShapeError, analyze, compare_runs
from shapeutils.passes import fold_sizes, unfreeze
from shapeutils.testing.strategies._builder import Wishes
from shapeutils.testing.strategies._recipes import build, random_recipe
from tests.differential.drawing import named_sizes

pytest.importorskip("onnxruntime")

RICH = ["Reshape", "Expand", "Concat", "Slice", "Conv", "MaxPool", "Pad", "Tile", "Gather", "Resize", "Div"]


def outcome(seed):
    random = Random(seed)
    recipe = random_recipe(random, 3, random.sample(RICH, 2) if seed % 2 else None)
    original, runs = build(recipe._replace(wishes=Wishes(ambiguous=False)))
    analysis = analyze(original)
    # At a size of 1, nothing tells one dim from another, or from a 1 that broadcasts.
    usable = [(feeds, sizes) for feeds in runs if min((sizes := named_sizes(original, feeds)).values(), default=0) > 1]
    if not usable or len(runs) < 2:
        return "skipped"
    shapes = {name: type_.shape for name, type_ in analysis.inputs.items() if getattr(type_, "shape", None)}
    try:
        frozen = fold_sizes(original, sizes=usable[0][1])
        result = unfreeze(frozen, inputs=shapes, batch=False)
    except ShapeError:
        return "refused"
    verdict = "right"
    for feeds in [feeds for feeds in runs if 0 not in named_sizes(original, feeds).values()]:
        comparison = compare_runs(original, result, feeds=feeds)
        if comparison.differs and comparison.output is not None:
            return (
                loss(original, analysis, frozen, comparison.first or comparison.output) or f"WRONG {seed}: {comparison}"
            )
        verdict = "narrow" if comparison.differs else verdict
    return verdict


def loss(original, analysis, frozen, first):
    """What freezing has destroyed on the way to the first value that differs, if anything."""
    editor, kept = Editor(original), {node.key: node.op for node in Editor(frozen).graph.nodes()}
    from_sizes, from_data = set(), set(analysis.inputs)
    for node in editor.graph.nodes():
        is_measure = node.op in ("Shape", "Size")
        if is_measure or (from_data.isdisjoint(node.reads) and not from_sizes.isdisjoint(node.reads)):
            from_sizes.update(node.outputs)
        elif not from_data.isdisjoint(node.reads) or node.graph.owner:
            from_data.update(node.outputs)
    if first in from_sizes:
        return "a value that is computed from sizes alone"
    pending, seen = [editor.writer(first)], set()
    while pending:
        if not (node := pending.pop()) or node in seen:
            continue
        seen.add(node)
        if kept.get(node.key) != node.op:
            return "a node that changed nothing at the old size, or a branch that was not taken"
        own = {
            dim for name in node.inputs if name in from_data for dim in getattr(analysis.get(name), "shape", 0) or ()
        }
        if node.op == "Slice" and len(node.inputs) > 3 and (shape := analysis.shape(node.inputs[0])):
            own = {shape[axis] for axis in analysis.contents(node.inputs[3]) or () if isinstance(axis, int)}
        for name in from_sizes.intersection(node.inputs):
            contents = analysis.contents(name)
            if contents is None or any(
                size is None or (isinstance(size, Dim) and size not in own) for size in contents
            ):
                return "an operand that is a formula, or the size of another axis"
        # The first difference among the values that both models name may lie after one that only the original has.
        pending += [editor.writer(x) for x in node.reads if x not in kept and x not in from_sizes]
        pending += [inner for body in node.subgraphs for inner in body.nodes() if from_sizes.isdisjoint(inner.outputs)]
    return None


def test_round_trips():
    tally = Counter(map(outcome, range(200)))
    assert not [verdict for verdict in tally if verdict.startswith("WRONG")]
    assert tally["right"] >= 90 and tally["right"] + tally["narrow"] + tally["refused"] + tally["skipped"] >= 170
