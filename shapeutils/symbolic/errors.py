"""The errors of the lowest layer. `shapeutils.errors` holds the rest."""


class ShapeError(ValueError):
    """The base of every error about a shape, a model or a binding.

    It is a `ValueError`.
    """


class Contradiction(ShapeError):
    """A fact that cannot hold together with those already known."""


class Malformed(ShapeError):
    """A node that no runtime would load, whatever its sizes are and whether or not its branch is taken."""


class Unreadable(ShapeError, TypeError):
    """What a caller gave is no shape, size or dtype. In a custom rule that is the rule's fault, not the model's."""


class FormulaTooLarge(ShapeError):
    """A formula outgrew the limits in `shapeutils.symbolic.dim`."""
