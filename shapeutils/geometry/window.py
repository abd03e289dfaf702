"""Sliding windows along one axis: convolutions, pools and their transposes."""

from shapeutils.context import ceil_div, require
from shapeutils.symbolic import Size, at_least


def extent(kernel: Size, dilation: Size) -> Size:
    return (kernel - 1) * dilation + 1


def positions(padded: Size, window: Size, stride: Size) -> Size:
    """How many whole windows fit."""
    return (padded - window) // stride + 1


def fitting_positions(padded: Size, window: Size, stride: Size) -> Size:
    """`positions`, where no run succeeds unless one window fits."""
    require(at_least(padded, window), lambda: f"a window of {window} does not fit a padded input of {padded}")
    return positions(padded, window, stride)


def same_positions(size: Size, stride: Size) -> Size:
    return ceil_div(size, stride)


def transposed(size: Size, window: Size, stride: Size) -> Size:
    """The span that `size` windows cover."""
    return (size - 1) * stride + window
