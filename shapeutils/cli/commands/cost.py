"""Count multiply-adds and memory, and find the largest size that fits.

With --size it gives numbers beside the formulas. With --memory it searches each dim whose fellows all have a size.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from shapeutils.checking.observed import names_in
from shapeutils.cli.options.amounts import bytes_text, parse_bytes
from shapeutils.cli.options.arguments import add_json, add_model
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.cli.output.findings import LISTED, print_problems
from shapeutils.cli.output.plot import plot_memory
from shapeutils.cli.output.refusal import refusal_of
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.errors import ShapeError
from shapeutils.passes import Cost, NodeCost, cost
from shapeutils.symbolic.dim import BEYOND_INT64

_DEAREST = 10
_TYPICAL_SIZE = 128  # ranks the nodes where a dim has no size


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--memory", type=parse_bytes, metavar="AMOUNT", help="what weights and peak must fit into: 2GB, 2GiB or 512M"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw memory along the nodes, as .png, .svg or .pdf")
    parser.add_argument("--all", action="store_true", help="no list cut short")
    add_json(parser)


def run(args: Namespace, out: Output) -> Status:
    subject = OnnxSubject(args)
    if refusal := refusal_of(subject):
        raise ShapeError(str(refusal))
    named = subject.options.get("sizes") or {}
    sizes = {name: size for name, size in named.items() if isinstance(size, int) and name not in named.values()}
    general = sized = cost(subject.source, **subject.options)
    if sizes:  # inference often knows more at fixed sizes, so the numbers are not taken from the formulas
        renamed = {name: size for name, size in named.items() if name not in sizes}
        options: dict[str, Any] = subject.options | {"sizes": renamed}
        general = cost(subject.source, **options)
    try:
        peak, why_no_peak = sized.peak_bytes(), None
    except ShapeError as error:
        if args.plot:
            raise ShapeError(f"--plot: {error}") from None
        peak, why_no_peak = None, str(error)
    largest = {} if args.memory is None else _largest(general, sizes, args.memory)
    if args.memory is not None and peak is None and not largest:
        raise ShapeError(f"--memory: {why_no_peak}; --size must leave at most one dim open")
    if args.plot:
        plot_memory(args.plot, sized, sized.live_bytes(), sizes, args.memory)
    fits = None if args.memory is None or peak is None else sized.weight_bytes + peak <= args.memory
    mentioned = getattr(general.macs, "names", frozenset()) | getattr(sized.macs, "names", frozenset())
    report = {
        "formula": str(general.macs),
        "sizes": sizes,
        "macs": sized.macs,
        "weight_bytes": sized.weight_bytes,
        "peak_bytes": peak,
        "why_no_peak": why_no_peak,
        "memory": args.memory,
        "fits": fits,
        "largest": largest,
        "uncounted": sized.uncounted,
        "left_out_of_formula": [name for name in general.uncounted if name not in sized.uncounted],
        "bounded": sized.bounded,
        "bounded_values": sized.bounded_values,
        "unknowns": [str(unknown) for unknown in general.analysis.unknowns if unknown.name in mentioned],
    }
    if args.json:
        out.json(report | {"nodes": [vars(node) for node in sized.nodes]})
    else:
        _print(report, sized, out, args.all)
    is_too_small = fits is False or (fits is None and None in largest.values())
    return Status.FINDING if is_too_small else Status.FINE


def _largest(general: Cost, sizes: dict[str, int], memory: int) -> dict[str, int | None]:
    names = names_in(*general.analysis.inputs.values())
    left = [name for name in names if name not in sizes]
    if len(left) > 1:
        return {}
    try:
        return {name: general.largest(name, sizes, memory=memory) for name in left or names}
    except ShapeError:
        if left:
            raise
        return {}  # the peak is known only at fixed sizes, which still says whether they fit


def _print(report: dict[str, Any], sized: Cost, out: Output, everything: bool) -> None:
    limit, peak, macs = None if everything else LISTED, report["peak_bytes"], sized.macs
    note = ", without what is not counted" if sized.uncounted or report["left_out_of_formula"] else ""
    rows = [("multiply-adds", "at most " * bool(sized.bounded) + report["formula"] + note)]
    if report["sizes"]:
        at = ", ".join(f"{name}={size}" for name, size in report["sizes"].items())
        rows.append((f"at {at}", _count(macs)))
    rows.append(("weights", bytes_text(sized.weight_bytes)))
    bound = "at most " * bool(sized.bounded_values)
    rows.append(("peak of values", report["why_no_peak"] if peak is None else bound + bytes_text(peak)))
    out.table("Cost", rows)
    if report["memory"] is not None:
        rows = [] if report["fits"] is None else [("these sizes", "fit" if report["fits"] else "do not fit")]
        for name, size in report["largest"].items():
            text = "none fits" if size is None else "no limit" if size == BEYOND_INT64 - 1 else str(size)
            rows.append((f"largest {name}", text))
        out.table(f"In {bytes_text(report['memory'])}", rows)
    dearest = sorted([node for node in sized.nodes if node.macs != 0], key=_typical_macs, reverse=True)
    title = "Dearest nodes" + ("" if isinstance(macs, int) else f", if open sizes are {_TYPICAL_SIZE}")
    nodes = [(node.name, node.op, _count(node.macs)) for node in dearest]
    out.table(title, nodes, limit=None if everything else _DEAREST)
    left_out = [(name, "counted at these sizes, but not in the formula") for name in report["left_out_of_formula"]]
    out.table("Not counted", [*sized.uncounted.items(), *left_out], ("", "yellow"), limit)
    values = [(name, "its size depends on data") for name in sized.bounded_values]
    out.table("Upper bounds", [*sized.bounded.items(), *values], ("", "dim"), limit)
    out.messages("Sizes with no upper bound", report["unknowns"], limit=limit)
    print_problems([p for p in sized.analysis.problems if p.kind not in ("stale", "no-rule")], out, limit)


def _count(macs: object) -> str:
    return f"{macs:,}" if isinstance(macs, int) else str(macs)


def _typical_macs(node: NodeCost) -> int:
    try:
        macs = node.macs
        macs = macs if isinstance(macs, int) else macs.evaluate(dict.fromkeys(macs.names, _TYPICAL_SIZE))
    except ShapeError:  # it divides by zero at that size
        return 0
    return macs if isinstance(macs, int) else 0
