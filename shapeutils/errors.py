"""The errors that shapeutils raises."""

from shapeutils.symbolic.errors import ShapeError

__all__ = [
    "BindingNameError",
    "BindingShapeError",
    "BindingTypeError",
    "BranchMismatchError",
    "ModelError",
    "ShapeError",
]


class BranchMismatchError(ShapeError, RuntimeError):
    """The outputs of a cond's two branches cannot be reconciled."""


class ModelError(ShapeError):
    """A file is no model, or a model is too broken to reason about."""


class BindingNameError(ShapeError):
    """A value is given for a name that the model lacks, or an input has no value."""


class BindingTypeError(ShapeError):
    """A value is of the wrong kind or dtype."""


class BindingShapeError(ShapeError):
    """A value has the wrong rank or size, or the sizes break a requirement of the model."""
