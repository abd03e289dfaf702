"""What a rule may ask and tell about sizes.

Rules are plain functions of their inputs. The functions here reach the scope that is being inferred through a context
variable, so that no rule has to pass it along.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
from shapeutils.context.assumptions import (
    is_assumed_nonzero,
    may_assume_nonzero,
    nonzero,
    small_enough,
    within_float_limit,
)
from shapeutils.context.requirements import (
    Message,
    invalid_if,
    require,
    require_any,
    runtime_requires_any,
    same,
    same_shape,
)
from shapeutils.context.sizes import (
    PartialShape,
    Shape,
    ceil_div,
    decide,
    high,
    is_data,
    is_made_up,
    low,
    maximum,
    may_be_huge,
    minimum,
    simplify,
    supposing,
    unknown,
    unknown_element,
)
from shapeutils.context.state import Assumption, Cause, Clause, Context, Origin, Symbols, current, unique_names
