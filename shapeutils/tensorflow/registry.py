"""The rules for TensorFlow's operators: those built in, and those that users add."""

from collections.abc import Callable

from shapeutils.engine.custom.registry import CustomRules, Function
from shapeutils.engine.rules import Registry
from shapeutils.errors import ShapeError

RULES = Registry()
CUSTOM_RULES = CustomRules()
rule = RULES.add
"""A rule gets plain tensors, except where it annotates an input as a `Value`.

That may also be a list or a TensorArray (a `Seq`), a variable's handle (an `Opt`), or a table's (a `Map`).
"""


def register_rule(op_type: str, *, random: bool = True) -> Callable[[Function], Function]:
    """Decorates the rule for a TensorFlow operator, as `shapeutils.register_rule` does for ONNX.

    The operator's definition gives the dtypes and the defaults of the attributes. If TensorFlow has none, the rule
    gives the dtypes, and a shape alone has that of the first input. A rule takes the place of any earlier one.

    `random=False` says that equal inputs give equal outputs, so that two such nodes share their data-dependent sizes.
    """
    if not isinstance(op_type, str):
        raise ShapeError('register_rule takes an operator\'s name: @register_rule("Op")')
    return CUSTOM_RULES.register(op_type, random=random)
