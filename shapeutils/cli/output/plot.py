"""The picture of memory along the nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.passes import Cost


def plot_memory(path: str, cost: Cost, live: Sequence[int], sizes: Mapping[str, int], memory: int | None) -> None:
    """Live values stand on top of the weights. The limit is drawn if it is near enough to leave them readable."""
    import_extra("matplotlib")
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    figure = Figure(figsize=(9, 4.5), dpi=120, layout="constrained")
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ShapeError(f"--plot {path}: end the name with a picture's extension, such as .png, .svg or .pdf")
    if not live:
        raise ShapeError("--plot: the model has no nodes")
    axes, weights, edges = figure.subplots(), cost.weight_bytes, range(len(live) + 1)
    top, at = weights + max(live), live.index(max(live))
    axes.stairs([weights + n for n in live], edges, baseline=weights, fill=True, color="#2b6cb0", label="live values")
    axes.stairs([weights] * len(live), edges, fill=True, color="#cbd5e0", label="weights")
    name = cost.nodes[at].name[-50:].replace("$", r"\$")
    axes.plot(at + 0.5, top, "o", color="#dd6b20", label=f"peak at {name}")
    if memory is not None and memory <= 4 * top:
        axes.axhline(memory, color="#c53030", linestyle="--", label="limit")
        top = max(top, memory)
    axes.set(xlim=(0, len(live)), ylim=(0, 1.08 * top or 1), xlabel="node, in the file's order")
    given = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    axes.set_title(f"Memory at {given}" if given else "Memory", loc="left", parse_math=False)
    axes.yaxis.set_major_formatter(EngFormatter(unit="B"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)
