"""The rules and the generated files, against the schemas that they come from."""

import runpy
from importlib.metadata import version
from pathlib import Path

import pytest
from onnx import AttributeProto, TensorProto, defs, helper

from shapeutils import MapType, OptionalType, SequenceType, TensorType, analyze
from shapeutils.onnx.read.signatures import KNOWN_OPSETS, signatures_of
from shapeutils.onnx.registry import all_built_in_rules, built_in_rule

SCRIPTS = Path(__file__).parents[3] / "scripts"
SCHEMAS = [s for s in defs.get_all_schemas_with_history() if s.since_version <= KNOWN_OPSETS.get(s.domain, 0)]
SAMPLES = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [1],
    AttributeProto.FLOAT: 1.0,
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRING: "FLOAT",
    AttributeProto.STRINGS: ["x0"],
    AttributeProto.TENSOR: helper.make_tensor("", TensorProto.FLOAT, [1], [1.0]),
}
ONE_OF_SEVERAL = {"Constant": "value", "LabelEncoder": "values_floats", "Pack": "bits"}
"""An attribute that the schema calls optional because another may take its place."""


def test_every_version_of_every_standard_operator_has_a_rule():
    assert len(SCHEMAS) > 400
    assert [(s.name, s.since_version) for s in SCHEMAS if not built_in_rule(s.domain, s.name, s.since_version)] == []


def test_every_keyword_of_a_rule_is_an_attribute_of_an_operator_that_it_serves():
    offered = {}
    for (domain, op), rules in all_built_in_rules().items():
        names = {name for signature in signatures_of(domain, op) for name in signature.attributes}
        for rule in rules:
            offered.setdefault(rule.function.__code__, (rule, {"opset", "outputs"}))[1].update(names)
    assert {code.co_name: extra for code, (rule, names) in offered.items() if (extra := rule.keywords - names)} == {}


def type_proto(text, shape):
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(type_proto(inner, shape))
    if kind == "optional":
        return helper.make_optional_type_proto(type_proto(inner, shape))
    if kind == "map":
        key, value = inner.split(",")
        return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), type_proto(value.strip(), []))
    return helper.make_tensor_type_proto(TensorProto.DataType.Value((inner or kind).upper()), shape)


def lone_node(schema, shape):
    """A model of one node with every input and output, in the first of the types that the schema allows."""
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    types = [allowed.get(x.type_str, [x.type_str])[0] for x in schema.inputs]
    outputs = [f"y{i}" for i in range(len(schema.outputs))]
    if schema.name in ("Adagrad", "Adam", "Momentum"):
        types += types[-1:]
    inputs = [helper.make_value_info(f"x{i}", type_proto(text, shape)) for i, text in enumerate(types)]
    attributes = {
        name: SAMPLES[int(attribute.type)]
        for name, attribute in schema.attributes.items()
        if attribute.required or name == ONE_OF_SEVERAL.get(schema.name)
    }
    node = helper.make_node(schema.name, [x.name for x in inputs], outputs, domain=schema.domain, **attributes)
    graph = helper.make_graph([node], "test", inputs, [helper.make_empty_tensor_value_info(y) for y in outputs])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(schema.domain, schema.since_version)])


def has_dtype(type_):
    if isinstance(type_, SequenceType | OptionalType):
        return has_dtype(type_.element)
    return has_dtype(type_.value) if isinstance(type_, MapType) else isinstance(type_, TensorType) and type_.dtype


@pytest.mark.parametrize("shape", [None, ["M", "N"]], ids=["unranked", "matrices"])
def test_every_output_has_a_dtype_when_the_inputs_do(shape):
    untyped = {
        (schema.name, schema.since_version)
        for schema in SCHEMAS
        if not any(a.required and int(a.type) == AttributeProto.GRAPH for a in schema.attributes.values())
        and not all(map(has_dtype, analyze(lone_node(schema, shape)).outputs.values()))
    }
    assert untyped == set()


def test_the_signature_table_is_current():
    runtime = pytest.importorskip("onnxruntime")
    if not (version("onnx").startswith("1.24.") and runtime.__version__.startswith("1.32.")):
        pytest.skip("the table is compiled from onnx 1.24 and onnxruntime 1.32")
    script = runpy.run_path(str(SCRIPTS / "generate_signatures.py"))
    assert script["TARGET"].read_text() == script["text"](), "run scripts/generate_signatures.py"


def test_the_operator_table_is_current():
    script = runpy.run_path(str(SCRIPTS / "generate_operator_table.py"))
    assert script["TARGET"].read_text(encoding="utf-8") == script["text"](), "run scripts/generate_operator_table.py"


def test_the_table_of_families_is_current():
    script = runpy.run_path(str(SCRIPTS / "generate_operator_table.py"))
    assert script["FAMILIES"].read_text("utf-8") == script["families"](), "run scripts/generate_operator_table.py"
