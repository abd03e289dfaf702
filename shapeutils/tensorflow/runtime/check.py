"""Checking stated types against real runs of TensorFlow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.archives import read_feeds
from shapeutils.checking.checker import Checker, Claim
from shapeutils.checking.inputs import fixed_feeds
from shapeutils.checking.memory import Footprint
from shapeutils.checking.report import CheckReport
from shapeutils.checking.runs import Feeds, Runs, feed_sets
from shapeutils.errors import BindingNameError, nearest
from shapeutils.options import Options
from shapeutils.tensorflow.graph.ops import Namespace, ancestors, library
from shapeutils.tensorflow.graph.protos import to_dtype
from shapeutils.tensorflow.inference import analyze_source
from shapeutils.tensorflow.io.sources import Source, load
from shapeutils.tensorflow.runtime.inputs import InputMaker, numpy_dtype
from shapeutils.tensorflow.runtime.probe import Probe
from shapeutils.types import TensorType


def cross_check(
    graph: Any,
    feeds: Feeds | Iterable[Feeds] | None = None,
    *,
    runs: int = 4,
    seed: int = 0,
    declared: bool = False,
    **options: Unpack[Options],
) -> CheckReport:
    """Runs a graph in TensorFlow, and compares the type and the known contents of its tensors with those inferred.

    `feeds` is one run's inputs (a dict or a .npz file) or a list of them; without it, `runs` sets are generated from
    `seed`. With `declared`, the graph's own static shapes are checked. `options` go to `analyze`.
    Raises ModelError if TensorFlow cannot load the graph, and ShapeError if a tensor cannot fit in memory.
    """
    source = load(graph, options.get("inputs"))
    analysis = analyze_source(source, **options)
    probe = Probe(source, analysis.outputs)
    if feeds is None:
        planned = Runs.generated(partial(InputMaker(analysis, probe.ops).make, None), analysis, seed, runs)
    else:
        order = sorted(analysis.inputs, key=analysis.defaults.__contains__)
        sets = feed_sets(feeds, lambda path: read_feeds(path, order, analysis.outputs, source.input_named))
        planned = Runs(_given(map(source.by_input, sets), analysis, {name for op in probe.ops for name in op.outputs}))
    claims = list(_annotations(source) if declared else _inferred(analysis, probe))
    with probe.opened({claim.value for claim in claims if claim.contents}):
        fitting = _footprint(analysis, probe).fitting(planned.sets, probe.observe)
        return planned._replace(sets=fitting).check(
            probe, Checker(analysis.inputs, claims, None if declared else analysis)
        )


def _footprint(analysis: Analysis, probe: Probe) -> Footprint:
    """The probe fetches shapes, so TensorFlow frees each tensor after its last use, and only the largest must fit."""
    certain = set(result_of(analysis).always_computed()) - analysis.inputs.keys()
    # A default that a run overrides is not computed, nor is what it alone needs.
    skipped = ancestors(probe.ops, analysis.defaults)
    made = {
        name: analysis[name] for op in probe.ops if op.name not in skipped for name in op.outputs if name in certain
    }
    return Footprint(analysis.inputs, made, lambda dtype, count: count * numpy_dtype(dtype).itemsize, max)


def _inferred(analysis: Analysis, probe: Probe) -> Iterator[Claim]:
    made_by = {name: op for op in probe.ops for name in op.outputs}
    for name, type_ in analysis.items():
        if name in made_by and isinstance(type_, TensorType) and type_.dtype:
            node, op = analysis.producer(name) or (made_by[name].name, made_by[name].type)
            yield Claim(name, node, op, type_, contents=analysis.contents(name) or ())


def _annotations(source: Source) -> Iterator[Claim]:
    for op in Namespace(source.graph_def.node, library(source.graph_def)).ops:
        for name, dtype, shape in zip(op.outputs, op.dtypes, op.annotated):
            yield Claim(name, op.name, op.type, TensorType(to_dtype(dtype), shape))


def _given(sets: Iterable[Mapping[str, Any]], analysis: Analysis, needed: Collection[str]) -> list[dict[str, Any]]:
    fixed = fixed_feeds(analysis, numpy_dtype, analysis.defaults)
    named = [fixed | {str(name): np.asarray(value) for name, value in values.items()} for values in sets]
    for values in named:
        for name in sorted(values.keys() - analysis.inputs.keys()):
            raise BindingNameError(f"there is no input named {name!r}{nearest(name, analysis.inputs)}")
        for name in analysis.inputs:
            if name in needed and name not in values and name not in analysis.defaults:
                raise BindingNameError(f"the input {name!r} has no value")
    return named
