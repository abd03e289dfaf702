"""The rules for TensorFlow's operators."""

from shapeutils.engine.rules import Registry

TENSOR_RULES = Registry()
CONTAINER_RULES = Registry()
rule = TENSOR_RULES.add
"""For a rule whose inputs are all plain tensors."""
container_rule = CONTAINER_RULES.add
"""For a rule that may be given a list or a TensorArray (a `Seq`), or a variable's handle (an `Opt`)."""
