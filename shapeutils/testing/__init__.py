"""Assertions for unit tests. Hypothesis strategies are in `shapeutils.testing.strategies`."""

from shapeutils.testing.assertions import (
    assert_pass_keeps_values,
    assert_rewrite_keeps_shapes,
    assert_rewrite_keeps_values,
    assert_shape,
    assert_shapes_compatible,
    assert_shapes_match_runtime,
)

__all__ = [
    "assert_pass_keeps_values",
    "assert_rewrite_keeps_shapes",
    "assert_rewrite_keeps_values",
    "assert_shape",
    "assert_shapes_compatible",
    "assert_shapes_match_runtime",
]
