"""The errors that shapeutils raises."""

from collections.abc import Iterable

from shapeutils.symbolic.errors import ShapeError as ShapeError


class BranchMismatchError(ShapeError, RuntimeError):
    """The outputs of a cond's two branches cannot be reconciled."""


class ModelError(ShapeError):
    """A file is no model, or a model is too broken to reason about.

    A model that defines a value twice is one example.
    """


class BindingNameError(ShapeError):
    """A value is given for a name that the model lacks, or an input has no value."""


class BindingTypeError(ShapeError):
    """A value is of the wrong kind or dtype."""


class BindingShapeError(ShapeError):
    """A value has the wrong rank or size, or the sizes break a requirement of the model."""


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known."""
    import difflib  # slow to import, and only an error needs it

    names = list(known)
    alike = [other for other in names if other != name and other.casefold() == str(name).casefold()]
    if close := alike or difflib.get_close_matches(str(name), names, n=1):
        return f"; did you mean {close[0]!r}?"
    return f"; there are {', '.join(map(repr, names))}" if 0 < len(names) <= 8 else ""
