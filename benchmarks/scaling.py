"""Measures how shapeutils scales, and what its small calls cost, each against a target."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchmarks import edits, new_process, oracle, probes, single_nodes, stress
from benchmarks.measure import MB, Failed, isolated, positive, print_header, print_rows

T = TypeVar("T", bound=tuple[Any, ...])

SHORT_FORMULA = 100  # characters
NOISE = 1.2  # two timings within this ratio count as equal


class Figure(NamedTuple):
    what: str
    value: float
    limit: float
    unit: str = "times"
    detail: str = ""

    def cells(self) -> list[str]:
        value = f"{self.value:,.{2 if isinstance(self.value, float) else 0}f} {self.unit}"
        measured = f"{value} ({self.detail})" if self.detail else value
        return [self.what, measured, f"at most {self.limit:g}", "met" if self.value <= self.limit else "missed"]


def ratio(what: str, a: float, b: float, limit: float, unit: str = "ms") -> Figure:
    scale = {"ms": 1e3, "µs": 1e6, "MB": 1 / MB}[unit]
    return Figure(what, a / b, limit, detail=f"{a * scale:,.2f} against {b * scale:,.2f} {unit}")


@dataclass
class Settings:
    repeat: int
    shrink: int
    model: Path | None

    def size(self, full: int) -> int:
        return max(1, full // self.shrink)

    def best(self, probe: Callable[..., T], *args: Any) -> list[Any]:
        """The least of each of a probe's figures, over several processes."""
        return [min(column) for column in zip(*[isolated(probe, *args) for _ in range(self.repeat)])]

    def cost(self, make: probes.Make, tool: str = "shapeutils") -> probes.Cost:
        return probes.Cost(*self.best(probes.cost, make, tool))


def linear(
    make: Callable[[int], Any], full: int, noun: str, settings: Settings, tool: str = "shapeutils"
) -> Iterator[Figure]:
    size = settings.size(full)
    large, small, what = partial(make, 10 * size), partial(make, size), f"{10 * size:,} against {size:,} {noun}"
    yield ratio(f"{what}: time", settings.cost(large, tool).seconds, settings.cost(small, tool).seconds, 15)
    yield ratio(f"{what}: memory", isolated(probes.memory, large, tool), isolated(probes.memory, small, tool), 15, "MB")


def unsorted(make: Callable[[int], Any], nodes: int) -> Any:
    return stress.shuffled(make(nodes))


def deep(make: Callable[[int], Any], full: int, noun: str, settings: Settings) -> Iterator[Figure]:
    size = settings.size(full)
    cost = settings.cost(partial(make, size))
    yield Figure(f"{size} {noun}: time", 1000 * cost.seconds, 1000, "ms")
    yield Figure(f"{size} {noun}: longest formula", cost.formula, SHORT_FORMULA, "characters")


def weights(constants: bool, settings: Settings) -> Iterator[Figure]:
    size = settings.size(500)
    inline, without = partial(stress.heavy, size, constants), partial(stress.heavy, size, constants, inline=False)
    heavy, light = settings.cost(inline, "analyze"), settings.cost(without, "analyze")
    yield ratio(f"`analyze` with {size} MB of weights against without: time", heavy.seconds, light.seconds, NOISE)
    extra = isolated(probes.memory, inline, "analyze") - isolated(probes.memory, without, "analyze")
    yield Figure("the same: further memory", max(extra, heavy.resident - light.resident, 0) / MB, 0.5, "MB")
    ours, theirs = settings.cost(inline), settings.cost(inline, "onnx")
    yield ratio("`infer_shapes` with them against onnx's: time", ours.seconds, theirs.seconds, 0.2)


def external(settings: Settings) -> Iterator[Figure]:
    size = settings.size(2500)
    grown = isolated(probes.external_weights, size)
    yield Figure(f"`shapeutils infer -o` with {size:,} MB of external weights: memory", grown / MB, 50, "MB")


def infer_node(settings: Settings) -> Iterator[Figure]:
    ours, theirs = settings.best(single_nodes.walked, single_nodes.annotated(settings.model))
    yield ratio("`infer_node` against `infer_node_outputs`, a model's nodes in order", ours, theirs, 1, "µs")
    for new_shapes, what, limit in (False, "repeated", 1), (True, "ever-new", 2):
        ours, theirs = settings.best(single_nodes.mixed, settings.size(500), new_shapes)
        yield ratio(f"`infer_node` against `infer_node_outputs`, {what} shapes", ours, theirs, limit, "µs")


def merge_shapes(settings: Settings) -> Iterator[Figure]:
    ours, theirs = settings.best(probes.merges, settings.size(20_000))
    yield ratio("`merge_shapes` against tf2onnx's", ours, theirs, 1, "µs")


def imports(settings: Settings) -> Iterator[Figure]:
    code = "import sys, shapeutils; shapeutils.merge_shapes([1, None], [-1, 2]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    yield Figure("of onnx and numpy, the pure functions load", len({"onnx", "numpy"} & set(loaded)), 0, "packages")


def whole_process(settings: Settings) -> Iterator[Figure]:
    shared, ours, theirs = new_process.seconds(settings.model, settings.size(5 * settings.repeat))
    yield ratio(
        "a process that annotates one model, against one with onnx's pass", shared + ours, shared + theirs, 1.05
    )


def many_calls(settings: Settings) -> Iterator[Figure]:
    calls = settings.size(1000)
    yield Figure(
        f"memory growth over {calls:,} calls on different models", isolated(probes.retained, calls) / MB, 0.5, "MB"
    )


def tracker(settings: Settings) -> Iterator[Figure]:
    edit, full = settings.best(probes.edits, settings.model, settings.size(100))
    detail = f"{1000 * edit:.3f} against {1000 * full:.1f} ms"
    yield Figure("a `ShapeTracker` edit that keeps types against `analyze`", 100 * edit / full, 1, "%", detail)


def questions(settings: Settings) -> Iterator[Figure]:
    question, full = settings.best(
        oracle.after_rewrites, settings.model, settings.size(100), settings.size(oracle.LAYERS)
    )
    detail = f"{1000 * question:.3f} against {1000 * full:.1f} ms"
    yield Figure("a question to an `Oracle` after a rewrite against `analyze`", 100 * question / full, 1, "%", detail)


def retargeting(settings: Settings) -> Iterator[Figure]:
    for batched, what, limit in (False, "one at a time", 10), (True, "in a `batch()`", 3):
        cost, full = settings.best(edits.constant_targets, settings.model, batched, settings.size(72))
        yield ratio(f"a constant target for each Reshape, {what}, against `analyze`", cost, full, limit)


def linear_edits(probe: Callable[[int], float], full: int, noun: str, settings: Settings) -> Iterator[Figure]:
    size = settings.size(full)
    large, small = (min(isolated(probe, n) for _ in range(settings.repeat)) for n in (10 * size, size))
    yield ratio(f"{10 * size:,} against {size:,} {noun}: time", large, small, 15)


_GRAPHS = {"nodes": stress.chain, "symbols": stress.symbols, "data": stress.data_dependent}
ROWS: dict[str, Callable[[Settings], Iterator[Figure]]] = {
    **{name: partial(linear, make, 10_000, "nodes") for name, make in _GRAPHS.items()},
    **{f"{name}-shuffled": partial(linear, partial(unsorted, make), 10_000, "nodes") for name, make in _GRAPHS.items()},
    "ifs": partial(linear, stress.sibling_ifs, 40, "sibling Ifs"),
    "sum": partial(linear, stress.wide_sum, 60, "inputs of a Sum"),
    "data-slices": partial(linear, stress.data_slices, 300, "Slices at bounds from data"),
    "split": partial(linear, stress.wide_split, 200, "outputs of a Split"),
    "compare": partial(linear, stress.sibling_ifs, 200, "Ifs in `compare`", tool="compare"),
    "make-inputs": partial(linear, stress.many_inputs, 300, "inputs in `make_inputs`", tool="make_inputs"),
    "loops": partial(deep, stress.nested_loops, 8, "nested Loops"),
    "convs": partial(deep, stress.strided_convs, 200, "strided convolutions"),
    "slices": partial(deep, stress.strided_slices, 200, "strided slices"),
    "initializers": partial(weights, False),
    "constants": partial(weights, True),
    "external": external,
    "infer-node": infer_node,
    "merge-shapes": merge_shapes,
    "imports": imports,
    "new-process": whole_process,
    "many-calls": many_calls,
    "tracker": tracker,
    "oracle": questions,
    "targets": retargeting,
    "tracker-ifs": partial(linear_edits, edits.chained_ifs, 200, "chained Ifs in a `ShapeTracker`"),
    "building": partial(linear_edits, edits.building, 1000, "nodes added to `ShapeTracker.empty`"),
    "branch": partial(linear_edits, partial(edits.building_inside, "If"), 1000, "nodes built in a branch"),
    "body": partial(linear_edits, partial(edits.building_inside, "Loop"), 1000, "nodes built in a loop body"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 1 if a target is missed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, metavar="NAME", help=f"repeatable: {', '.join(ROWS)}")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="PATH",
        help="for infer-node, new-process, tracker, oracle and targets (default: a generated model)",
    )
    parser.add_argument("--repeat", type=positive, default=3, metavar="N", help="take the best of N (default: 3)")
    parser.add_argument("--shrink", type=positive, default=1, metavar="N", help="divide every size by N, for a trial")
    args = parser.parse_args(argv)
    settings, missed = Settings(args.repeat, args.shrink, args.model), False
    print_header("Name", "What", "Measured", "Target", "Result")
    for name in args.only or ROWS:
        try:
            rows = [figure.cells() for figure in ROWS[name](settings)]
        except Failed as failure:
            rows = [["failed", str(failure), "-", "missed"]]
        print_rows([name, *row] for row in rows)
        missed |= any(row[-1] == "missed" for row in rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
