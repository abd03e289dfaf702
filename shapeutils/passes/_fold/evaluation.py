"""Computes the nodes that read only small constants, with onnx's reference evaluator."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from math import prod
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, helper

from shapeutils import DType, NodeView, to_numpy_dtype
from shapeutils.passes._fold.constants import replace_by_constant
from shapeutils.passes._fold.knowledge import Known, Round

MOST_ELEMENTS = 2**15
"""No larger tensor is read or made. That spares the weights, and caps what one node adds to the file."""
_EVALUATED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Cos CumSum Div Equal Erf Exp Expand Flatten Floor
    Gather GatherElements GatherND Greater GreaterOrEqual IsInf IsNaN LayerNormalization Less LessOrEqual Log MatMul Max
    Min Mod Mul Neg NonZero Not Or Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu
    Reshape Resize Round ScatterND Sigmoid Sign Sin Slice Softmax Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Trilu
    QuantizeLinear Unsqueeze Where Xor""".split()  # noqa: SIM905
)
"""None is random or dequantises, and the evaluator gives the runtime's values but for the cases in `_may_differ`."""
_APPROXIMATE = frozenset(
    """Cos CumSum Erf Exp LayerNormalization Log MatMul Pow Reciprocal ReduceMean ReduceProd ReduceSum Sigmoid
    Sin Softmax Sum Tanh""".split()  # noqa: SIM905
)
"""Their last bit depends on who computes them."""
_STEPS = {"Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Range", "Round", "Sign"}
_CHOOSING = {"Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Relu", "Sign", "Where"}
"""They may give 0.0 for -0.0."""
_FLOATS = (DType.FLOAT32, DType.FLOAT64, DType.FLOAT16)
_DTYPES = (*_FLOATS, DType.INT32, DType.INT64, DType.BOOL)
"""Narrower integers hold quantised weights."""
_Array: TypeAlias = np.ndarray[Any, Any]


def evaluate_constants(state: Round) -> bool:
    is_changed = False
    constants = {"", *[tensor.name for graph in state.editor.graph.walk() for tensor in graph.proto.initializer]}
    for node in state.nodes():
        if node.op == "Constant":
            constants.update(node.outputs)
        elif node.op in _EVALUATED and constants.issuperset(node.inputs) and not state.is_fixed(node):
            for name, array in _outputs(state, node).items():
                constants.add(replace_by_constant(state, node, name, array))
                is_changed = True
    return is_changed


def _outputs(state: Round, node: NodeView) -> dict[str, _Array]:
    """Nothing unless all operands and results are small, and the results have the types that inference proves."""
    names, results = [*filter(None, node.inputs)], {name: state.known(name) for name in node.outputs if name}
    is_pinned = not state.pinned.isdisjoint(results)
    if is_pinned and (len(node.outputs) > 1 or state.editor.opset < 9):  # before that, a Constant holds floats alone
        return {}
    sizes_vary = node.op == "NonZero"
    dtypes = (*_DTYPES, DType.INT8, DType.UINT8) if node.op == "QuantizeLinear" else _DTYPES
    tensors = [*map(state.known, names), *([] if sizes_vary else results.values())]
    least = 0 if node.op in ("ConstantOfShape", "Range") else 1  # the runtime has faults of its own on empty operands
    if not all(known.dtype in dtypes and _is_small(known, least) for known in tensors):
        return {}
    operands = {name: array for name in names if (array := state.editor.constant(name)) is not None}
    if operands.keys() != {*names} or _may_differ(node, [operands[name] for name in names], state):
        return {}
    arrays = _evaluated(node.proto, operands, state.editor.opset)
    is_right = all(
        name in arrays
        and arrays[name].dtype == to_numpy_dtype(known.dtype)
        and (sizes_vary or arrays[name].shape == known.shape)
        for name, known in results.items()
    )
    return arrays if is_right and all(array.size <= MOST_ELEMENTS for array in arrays.values()) else {}


def _is_small(known: Known, least: int) -> bool:
    if known.shape is None:
        return False
    return isinstance(count := prod(known.shape), int) and least <= count <= MOST_ELEMENTS


def _may_differ(node: NodeView, operands: list[_Array], state: Round) -> bool:
    """Where the evaluator and the runtime may disagree, at some release of either."""
    op, x, is_integer = node.op, operands[0], operands[0].dtype.kind == "i"
    if any(array.dtype.kind == "f" and np.isnan(array).any() for array in operands):
        return True
    is_approximate = op in _APPROXIMATE or node.attribute("mode") in (b"linear", b"cubic")
    if (is_approximate or state.known(node.key).dtype == DType.FLOAT16) and _reaches_a_step(state, node):
        return True
    if op in _CHOOSING and any((np.signbit(array) & (array == 0)).any() for array in operands):
        return True
    if op == "Clip":  # the runtime's bounds are finite by default
        return bool(np.isinf(x).any())
    if op in ("Div", "Mod"):
        return (is_integer or op == "Mod") and any((array < 0).any() for array in operands)
    if op in ("Cast", "CastLike"):
        return state.known(node.key).dtype in (DType.INT32, DType.INT64) and bool((np.abs(x * 1.0) >= 2**31).any())
    if op == "Slice":
        return len(node.inputs) > 4 and bool(node.inputs[4]) and bool((operands[-1] < 0).any())
    if op == "Pad":
        pads = node.attribute("pads") or operands[1].tolist()
        return bool(node.attribute("mode", b"constant") != b"constant" or min(pads) < 0)
    if op == "Resize":
        return len(node.inputs) < 4 or is_integer or not _resizes_alike(node, x.shape, operands[-1].tolist())
    if op == "LayerNormalization":
        return bool(x.dtype != np.float32)
    if op == "NonZero":
        return not x.ndim
    if op == "Softmax":
        return state.editor.opset < 13
    if op == "Range" and not is_integer:  # the runtime adds up the steps, which is exact only for round numbers
        return not all(abs(number) < 2**12 and number * 2**8 % 1 == 0 for number in map(float, np.ravel(operands)))
    if op == "QuantizeLinear":
        return bool(x.dtype != np.float32 or operands[1].size > 1 or np.abs(x).max() > 2**24 * operands[1].min())
    return is_integer and op in ("Pow", "ReduceMean", "ReduceProd")


def _resizes_alike(node: NodeView, old: tuple[int, ...], new: list[int]) -> bool:
    """The choice of a nearest pixel must not hang on how a coordinate was rounded."""
    how = node.attribute("coordinate_transformation_mode"), node.attribute("nearest_mode")
    if node.attribute("mode") in (b"linear", b"cubic"):
        return bool(how[0] != b"tf_crop_and_resize")  # the runtime does not crop where the size stays
    return how == (b"asymmetric", b"floor") and len(old) == len(new) and all(map(_rounds_nowhere, old, new))


def _rounds_nowhere(old: int, new: int) -> bool:
    """Whether single and double precision choose the pixels that exact arithmetic does."""
    positions = np.arange(new)
    found = [np.floor(np.divide(positions, new / old, dtype=kind)) for kind in (np.float32, np.float64)]
    return all(np.array_equal(each, positions * old // new) for each in found)


def _reaches_a_step(state: Round, node: NodeView) -> bool:
    """Whether a float from it is rounded or compared later. The last bit of a Log chooses the bucket of a position."""
    waiting, seen = [name for name in node.outputs if name and state.known(name).dtype in _FLOATS], set(node.outputs)
    while waiting:
        for reader in state.editor.consumers(waiting.pop()):
            floats = {name for name in reader.output if name and state.known(name).dtype in (*_FLOATS, DType.UNDEFINED)}
            if reader.op_type in _STEPS or (reader.op_type in ("Cast", "CastLike") and not floats):
                return True
            waiting += floats - seen
            seen |= floats
    return False


def _evaluated(node: NodeProto, operands: Mapping[str, _Array], opset: int) -> dict[str, _Array]:
    from onnx.reference import ReferenceEvaluator  # it takes a while to import, and few dynamic models need it

    names = [name for name in node.output if name]
    declare = helper.make_empty_tensor_value_info
    graph = helper.make_graph([node], "one", [*map(declare, operands)], [*map(declare, names)])
    try:
        with warnings.catch_warnings(), np.errstate(divide="raise", invalid="raise", over="raise"):
            warnings.simplefilter("error", RuntimeWarning)
            arrays = ReferenceEvaluator(graph, opsets={"": opset}).run(None, dict(operands))
    except Exception:  # it refuses a node with any kind of exception, and the node then stays
        return {}
    return {name: np.asarray(array) for name, array in zip(names, arrays)}
