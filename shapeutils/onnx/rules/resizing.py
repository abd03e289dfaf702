"""Resize and Upsample."""

import math
from collections.abc import Sequence
from fractions import Fraction

from shapeutils.context import Shape, low, unknown
from shapeutils.engine.rules import Ints
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import distinct_axes
from shapeutils.onnx.registry import rule
from shapeutils.symbolic import Size
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.arithmetic import fit, scale_size
from shapeutils.values.model import Element, Tensor


def _is_given(x: Tensor | None) -> bool | None:
    """An empty tensor stands for an absent one. None if it may be either."""
    return x is not None and x.dims != (0,) and (bool(x.dims and low(x.shape[0]) > 0) or None)


@rule("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Ints = (),
    keep_aspect_ratio_policy: str = "stretch",
    coordinate_transformation_mode: str = "",
) -> Shape:
    by_sizes = _is_given(sizes)
    factors = sizes if by_sizes or (by_sizes is None and not _is_given(scales)) else scales
    if factors is None:
        raise ShapeError("it needs scales or sizes")
    dims = list(x.of_rank(len(factors.as_sizes())) if x.dims is None and not axes else x.shape)
    chosen = distinct_axes(axes, len(dims)) or range(len(dims))
    old = [dims[axis] for axis in chosen]
    if factors.content is None:
        new: Sequence[Size] = [unknown(factors) for _ in chosen]
    elif len(factors.content) != len(chosen):
        raise ShapeError(f"it has {len(factors.content)} scales or sizes for {len(chosen)} axes")
    elif factors is sizes and keep_aspect_ratio_policy == "stretch":
        new = factors.as_sizes()
    elif factors is sizes and min(axes, default=0) < 0:
        new = [unknown("ambiguous") for _ in chosen]  # the runtime ignores the policy next to a negative axis
    elif factors is sizes:
        new = _fitted(old, factors, keep_aspect_ratio_policy)
    else:
        new = [scaled(dim, scale, factors) for dim, scale in zip(old, factors.content)]
        if coordinate_transformation_mode == "tf_crop_and_resize":
            # The spec also scales by the extent of the region, and the runtime does not.
            box = roi.content if roi and roi.content else (None,) * (2 * len(new))
            new = [n if (a, b) == (0, 1) else unknown("ambiguous") for n, a, b in zip(new, box, box[len(new) :])]
    for axis, size in zip(chosen, new):
        dims[axis] = size
    return tuple(dims)


@rule("Resize", since=10)
@rule("Upsample", since=7)
def resize_by_scales(x: Tensor, scales: Tensor) -> Shape:
    return resize(x, None, scales)


@rule("Upsample")
def upsample_image(x: Tensor, *, height_scale: float, width_scale: float) -> Shape:
    n, c, h, w = x.of_rank(4)
    return n, c, scaled(h, height_scale, x), scaled(w, width_scale, x)


def scaled(dim: Size, scale: Element, source: Tensor) -> Size:
    """floor(dim*scale), where the exact product and the runtime's float32 one agree on it."""
    if isinstance(scale, float) and not 0 < scale < 2**63:
        raise ShapeError(f"a scale cannot be {scale}")
    if isinstance(dim, int) and isinstance(scale, float):
        stored = fit(float(dim), DType.FLOAT32)
        rounded = fit(stored * scale, DType.FLOAT32) if isinstance(stored, float) else None
        least, most = sorted(
            [math.floor(dim * Fraction(scale)), math.floor(rounded if isinstance(rounded, float) else 0)]
        )
        return least if least == most else unknown("ambiguous", least, most)
    size = scale_size(dim, scale)
    return unknown(source if scale is None else "ambiguous") if size is None else size


def _fitted(dims: Sequence[Size], sizes: Tensor, policy: str) -> list[Size]:
    """One scale for all axes, which makes none larger, or none smaller, than its size."""
    if policy not in ("not_larger", "not_smaller"):
        raise Malformed(f"keep_aspect_ratio_policy cannot be {policy!r}")
    known = [dim for dim in dims if isinstance(dim, int) and dim]
    if sizes.ints is None or len(known) < len(dims):
        return [unknown(sizes if sizes.ints is None else "ambiguous") for _ in dims]
    scale = (min if policy == "not_larger" else max)(Fraction(size, dim) for size, dim in zip(sizes.ints, known))
    # The runtime rounds in float32, which may tip a product that is at or next to a half.
    slack = Fraction(1, 2**21)
    results: list[Size] = []
    for dim in known:
        error = 0 if scale.denominator.bit_count() == 1 and dim * scale.numerator < 2**24 else dim * scale * slack
        least, most = (math.floor(dim * scale + Fraction(1, 2) + e) for e in (-error, error))
        results.append(least if least == most else unknown("ambiguous", least, most))
    return results
