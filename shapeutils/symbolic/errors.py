"""The errors of the lowest layer. `shapeutils.errors` holds the rest."""


class ShapeError(ValueError):
    """The base of every error about a shape, a model or a binding."""


class Contradiction(ShapeError):
    """A fact that cannot hold together with those already known."""


class FormulaTooLarge(ShapeError):
    """A formula outgrew the limits in `shapeutils.symbolic.dim`."""
