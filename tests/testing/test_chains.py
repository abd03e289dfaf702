import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from onnx import TensorProto

from shapeutils import ShapeError, analyze
from shapeutils.testing.strategies import models
from shapeutils.testing.strategies._probe import load, names_read


def drawn(strategy, count):
    found = []
    settings(max_examples=count)(given(strategy)(lambda model: found.append(model)))()
    return found


def paths(model, chain):
    """Each list of nodes of these operators in which one reads the one before it."""
    found = [[node] for node in model.graph.node if node.op_type == chain[0]]
    for op in chain[1:]:
        readers = [node for node in model.graph.node if node.op_type == op]
        found = [[*path, node] for path in found for node in readers if names_read([node]) & {*path[-1].output}]
    return found


@pytest.mark.parametrize(
    "chain",
    [
        "MatMul Add",
        "Pad Conv BatchNormalization Relu",
        "Transpose Transpose",
        "QuantizeLinear DequantizeLinear Conv",
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add",
        "Shape ConstantOfShape Mul",
        "Greater If Relu",
        "Transpose Einsum",
        "SplitToSequence SequenceAt",
    ],
)
def test_every_model_holds_the_chain_and_is_valid(chain):
    found = drawn(models(chain=chain.split()), 15)
    assert len({model.SerializeToString() for model in found}) >= 12
    for model in found:
        assert paths(model, chain.split())
        onnx.checker.check_model(model, full_check=True)
        load(model)


def test_weights_are_mostly_constants_and_inner_values_mostly_no_outputs():
    forms = []
    for model in drawn(models(chain=["MatMul", "Add"]), 100):
        product, total = paths(model, ["MatMul", "Add"])[0]
        weights, inputs = {t.name for t in model.graph.initializer}, {info.name for info in model.graph.input}
        is_shown = product.output[0] in {info.name for info in model.graph.output}
        is_dense = product.input[1] in weights and bool(weights & {*total.input}) and not is_shown
        forms.append((is_dense, product.input[1] in inputs, bool(inputs & {*total.input}), is_shown))
    dense, fed_weight, fed_bias, shown = np.mean(forms, axis=0)
    assert dense >= 0.4 and fed_weight >= 0.05 and fed_bias >= 0.05 and 0 < shown <= 0.2


def test_sizes_in_a_chain_mostly_become_the_target():
    chain = ["Shape", "Gather", "Unsqueeze", "Concat", "Reshape"]
    ends = [paths(model, chain)[0][-2:] for model in drawn(models(chain=chain), 30)]
    assert np.mean([reshape.input[1] == concat.output[0] for concat, reshape in ends]) >= 0.4


@pytest.mark.parametrize("dtype", ["float64", np.float64, np.dtype("float64"), TensorProto.DOUBLE])
@pytest.mark.parametrize("chain", [None, ["MatMul", "Add"]])
def test_rank_dtype_and_opset_hold(chain, dtype):
    held = []
    for model in drawn(models(chain=chain, rank=3, dtype=dtype, opset=13), 15):
        assert {entry.domain: entry.version for entry in model.opset_import}[""] == 13
        types = [info.type.tensor_type for info in model.graph.input]
        held.append(any((len(type_.shape.dim), type_.elem_type) == (3, TensorProto.DOUBLE) for type_ in types))
    assert np.mean(held) >= (1 if chain else 0.7)


def test_named_operators_join_a_chain():
    found = drawn(models(chain=["MatMul", "Add"], ops=["Slice"]), 15)
    assert all(paths(model, ["MatMul", "Add"]) for model in found)
    assert np.mean([bool(paths(model, ["Slice"])) for model in found]) >= 0.8


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"chain": ["MatMul", "Addd"]}, "cannot draw the operator 'Addd'; did you mean 'Add'"),
        ({"chain": 3}, "chain is a list"),
        ({"chain": ["Relu", "Not"]}, "Not reads the output of Relu"),
        ({"chain": ["Gemm"], "rank": 3}, r"models\(rank=3\) found no model .* Gemm reads an input"),
        ({"ops": ["Gemm"], "rank": 3}, "Gemm occurs"),
        ({"chain": ["Gelu"], "opset": 13}, "opset 13 does not have .* Gelu in opsets 20 to"),
        ({"ops": ["Gelu"], "opset": 13}, "opset 13 does not have"),
        ({"chain": ["Upsample", "Gelu"]}, "no opset has .* Upsample in opsets 7 to 9"),
        ({"opset": 6}, "opset is 6"),
        ({"rank": 9}, "rank is 9"),
        ({"rank": -1}, "rank must be"),
        ({"dtype": "float"}, "cannot draw the dtype 'float'; it draws float16, float32"),
        ({"dtype": 99}, "cannot draw the dtype 99"),
    ],
)
def test_what_cannot_be_generated_is_named(request_, message):
    with pytest.raises(ShapeError, match=message):
        models(**request_)


def is_ambiguous(model):
    return any(unknown.cause == "ambiguous" for unknown in analyze(model).unknowns)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "Upsample"])
def test_the_spec_and_the_runtime_differ_only_on_request(op):
    """Inference knows these cases by rules of its own, which the generator does not use."""
    assert any(map(is_ambiguous, drawn(models(ops=[op], max_steps=1, ambiguous=True), 60)))
    assert not any(map(is_ambiguous, drawn(models(ops=[op], max_steps=1), 60)))
