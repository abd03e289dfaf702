"""The README's chart."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from benchmarks.measure import Summary

_OURS, _OTHERS, _WRONG = "#0969da", "#57606a", "#cf222e"
_STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "shapeutils", "axes.edgecolor": "#afb8c1"}


@matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]
def draw(summaries: Mapping[str, Summary], path: Path) -> None:
    """A point for each tool: its time against its share of exact values. A cross marks one that was ever wrong."""
    figure = Figure(figsize=(6.4, 3.3), layout="constrained")
    axes = figure.subplots()
    points = {
        t: (s.median_ratio, 100 * s.exact) for t, s in summaries.items() if s.median_ratio and s.exact is not None
    }
    for tool, (ratio, exact) in points.items():
        s, colour = summaries[tool], _OURS if tool == "shapeutils" else _OTHERS
        axes.plot(ratio, exact, "X" if s.wrong else "o", color=_WRONG if s.wrong else colour, markersize=8)
        record = (
            f"{ratio:.1f}\N{MULTIPLICATION SIGN}, {exact:.0f} %, {f'wrong on {s.wrong}' if s.wrong else 'none wrong'}"
        )
        record += f", fails on {s.failed}" if s.failed else ""
        covered = any(0.1 < x / ratio < 10 and (exact, ratio) < (y, x) and y < exact + 35 for x, y in points.values())
        top = -13 if covered else 22  # the label goes below the point if a neighbour lies above it
        for text, offset, weight in (tool, top, "bold"), (record, top - 11, "normal"):
            axes.annotate(
                text, (ratio, exact), (0, offset), textcoords="offset points", ha="center", va="center",
                color=colour, weight=weight,
            )  # fmt: skip
    ratios = [ratio for ratio, _ in points.values()] or [1]
    axes.set(xscale="log", xlim=(min(ratios) / 3, max(ratios) * 4), ylim=(0, 118), yticks=range(0, 101, 25))
    axes.set(xlabel="CPU time over onnx's C++ pass (median model, log scale)", ylabel="Values with an exact type (%)")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}\N{MULTIPLICATION SIGN}"), minor_locator=NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eaeef2")
    figure.savefig(path, metadata={"Date": None})
