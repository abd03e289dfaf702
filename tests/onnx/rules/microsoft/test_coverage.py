from onnx import defs

from shapeutils.onnx.read.signatures import known_operators
from shapeutils.onnx.registry import all_built_in_rules
from shapeutils.onnx.rules.microsoft import LEFT_OUT


def test_each_operator_of_the_runtime_has_a_rule_or_a_reason():
    standard = {(schema.domain, schema.name) for schema in defs.get_all_schemas_with_history()}
    keys = set(known_operators())
    ours = {key for key in keys - standard if not key[0].startswith("ai.onnx")}
    assert {key for key in ours if key not in all_built_in_rules()} == set(LEFT_OUT)


def test_each_rule_is_for_an_operator_that_exists():
    assert not {(domain, op) for domain, op in all_built_in_rules() if domain.startswith("com.")} - set(
        known_operators()
    )
