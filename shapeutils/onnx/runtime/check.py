"""Checking stated types against real runs of onnxruntime."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.checker import Checker, Claim, Execution, Watcher
from shapeutils.checking.elements import ContentsByGraph, fixed_contents, known_contents
from shapeutils.checking.memory import Footprint
from shapeutils.checking.observed import Observed
from shapeutils.checking.report import Branch, CheckReport
from shapeutils.checking.runs import Feeds, Runs
from shapeutils.engine.scope import GraphPath
from shapeutils.errors import ShapeError
from shapeutils.onnx.dtypes import byte_size
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.conversion import convert
from shapeutils.onnx.runtime.feeds import given_feeds
from shapeutils.onnx.runtime.graphs import bodies, declared_types, types_by_graph, walk
from shapeutils.onnx.runtime.inputs import InputMaker
from shapeutils.onnx.runtime.probe import Probe
from shapeutils.onnx.runtime.setup import Setup
from shapeutils.onnx.runtime.values import observe_inputs
from shapeutils.onnx.walk import first_output, label
from shapeutils.options import Options
from shapeutils.types import TensorType, ValueType


def cross_check(
    model: ModelSource,
    feeds: Feeds | Iterable[Feeds] | None = None,
    *,
    runs: int = 4,
    seed: int = 0,
    declared: bool = False,
    providers: Sequence[Any] | None = None,
    session_options: Any = None,
    **options: Unpack[Options],
) -> CheckReport:
    """Runs a model in onnxruntime and compares the type and the known contents of every value with those inferred.

    `feeds` is one run's inputs (a dict or a .npz file) or a list of them; without it, `runs` sets are generated from
    `seed`. With `declared`, the file's own annotations are checked. `options` go to `analyze`.
    `session_options` are onnxruntime's, as for a library of custom operators; optimisations stay off.
    Raises ModelError if onnxruntime cannot load the model, and ShapeError if a run's values cannot fit in memory.

    It runs a copy of the model with optimisations off and the file's annotations removed, and compares the kind, dtype,
    rank, dims and known contents of every value with the inferred ones. That includes the values inside the bodies of
    If, Loop, Scan and SequenceMap, at any depth.

    The model is a `ModelProto`, its bytes or a path. One with external weights runs only from its path. The report
    pickles.

    - `feeds` holds arrays, Python scalars or nested lists, as `bind` takes them. The keys of a .npz file are the
      inputs' names, or `arr_N` or `input_N` by position. Feeds get the inputs of `values=` that they lack, unless the
      input has a default, and a run with other values is skipped.
    - With `declared`, a dim's text counts as a formula where it parses as one.
    - `providers` are onnxruntime's execution providers. The default is the CPU, on one thread.
    - While the model loads, the optimisations, memory reuse, logging and output files of `session_options` are switched
      off, and then they are put back. With external weights, onnxruntime logs a warning at that.

    Being compatible with the run is not enough. These all count as wrong:

    - A formula that does not evaluate to the real size or element. Floats must be equal to the last bit.
    - A made-up symbol, in a type or in contents, that has two values in one run or lies outside its bounds. One made up
      in a loop body may change from trip to trip.
    - A requirement that a successful run breaks.

    The check has these limits:

    - All values of the main graph are in memory at once, so a run that cannot fit (docs/limits.md) is refused.
    - Of a long loop, about the first 256 trips are checked; fewer if their shapes take more than `2**20` numbers.
    - Values inside local functions, and inside the subgraphs of contrib operators, are not checked. Their results are.
    - Contents are not compared in a run whose integer arithmetic overflows, or is rounded above `2**53`.
    - A run on generated inputs is stopped after 300 s and counts as failed.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     stale (float[n] x) => (float[n] y) { y = Concat <axis = 0> (x, x) }
        ... ''')
        >>> cross_check(model).ok, cross_check(model, declared=True).ok
        (True, False)
    """
    proto, folder = load_model(model)
    analysis = prepare(proto, folder, **options).run()
    if feeds is None:
        planned = Runs.generated(partial(InputMaker(proto, analysis).make, None), analysis, seed, runs)
    else:
        planned = Runs(given_feeds(feeds, analysis))
    setup, reshaped = Setup(providers, session_options), tuple(options.get("inputs") or ())
    check = CrossCheck(proto, folder, analysis, declared, setup, reshaped)
    made = {name: analysis[name] for node in proto.graph.node for name in node.output if name in analysis}
    # Each value is an output of the probe, so none is freed during a run.
    fitting = Footprint(analysis.inputs, made, byte_size, sum).fitting(planned.sets, check.observe)
    return planned._replace(sets=fitting).check(check, check.checker)


class CrossCheck:
    """One session on a model, and the claims to compare its runs with."""

    def __init__(
        self,
        model: ModelProto,
        folder: Path | None,
        analysis: Analysis,
        declared: bool = False,
        setup: Setup | None = None,
        reshaped: Sequence[str] = (),
        watch: Watcher | None = None,
    ) -> None:
        inferred = types_by_graph(analysis)
        stated = declared_types(model) if declared else inferred
        contents = {} if declared else known_contents(analysis)
        self._model = model
        self._probe = Probe(model, folder, inferred, setup, reshaped, contents)
        self._inputs = {
            name: stated[()].get(name, type_) if declared and name not in reshaped else type_
            for name, type_ in analysis.inputs.items()
        }
        branches = {
            path: Branch(label(owner), owner.op_type, path[-1][1], first_output(owner))
            for path, _, owner in walk(model.graph)
            if owner is not None
        }
        fed = {name: known for name, known in contents.get((), {}).items() if name in self._inputs}
        self._with_elements = {*fed, *fixed_contents(analysis)}
        claims = [Claim(name, name, "", self._inputs[name], (), known) for name, known in fed.items()]
        claims += _claims(model.graph, (), None, inferred, stated, contents)
        self.checker = Checker(self._inputs, claims, None if declared else analysis, branches, watch)

    def observe(self, feeds: Mapping[str, Any]) -> dict[str, Observed]:
        with suppress(ShapeError):
            return observe_inputs(self._model, self._inputs, self._converted(feeds), self._with_elements)
        return observe_inputs(self._model, self._inputs, feeds)

    def execute(self, feeds: Mapping[str, Any], seconds: float | None) -> Execution:
        return self._probe.run(self._converted(feeds), seconds)

    def _converted(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """onnxruntime can crash on a feed of the wrong kind, such as None for a tensor."""
        types = self._inputs
        return {name: convert(x, types[name], f"input {name!r}") if name in types else x for name, x in feeds.items()}


def _claims(
    graph: GraphProto,
    path: GraphPath,
    owner: NodeProto | None,
    inferred: Mapping[GraphPath, Mapping[str, ValueType]],
    stated: Mapping[GraphPath, Mapping[str, ValueType]],
    contents: ContentsByGraph,
) -> Iterator[Claim]:
    """What is stated of the values that a graph makes, in the order of inference: a file's nodes may be unsorted."""
    types, known = stated.get(path, {}), contents.get(path, {})

    def claim(name: str, node: NodeProto) -> Claim:
        return Claim(name, label(node), node.op_type, types.get(name, TensorType(0, None)), path, known.get(name, ()))

    order = {name: position for position, name in enumerate(inferred.get(path, ()))}
    if owner is not None:
        yield from (claim(info.name, owner) for info in graph.input)
    for node in sorted(graph.node, key=lambda node: order.get(first_output(node), len(order))):
        for inner, body, _ in bodies(node, path):
            if inner in inferred or inner in stated:  # inference leaves out a branch that cannot run
                yield from _claims(body, inner, node, inferred, stated, contents)
        yield from (claim(name, node) for name in node.output if name)
