"""The errors that shapeutils raises."""

from shapeutils.symbolic.errors import ShapeError

__all__ = ["BranchMismatchError", "ModelError", "ShapeError"]


class BranchMismatchError(ShapeError, RuntimeError):
    """The outputs of a cond's two branches cannot be reconciled."""


class ModelError(ShapeError):
    """A file is no model, or a model is too broken to reason about."""
