"""If, Loop, Scan and SequenceMap. A body is built on the values of its first trip."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import helper

from shapeutils.onnx.walk import all_nodes
from shapeutils.testing.strategies._builder import Builder, RecipeStep, step
from shapeutils.testing.strategies._containers import sequence
from shapeutils.testing.strategies._graph import RUNS, Value
from shapeutils.testing.strategies._probe import Rejected
from shapeutils.testing.strategies._sizes import computed, condition, dim_of, scalar

_FIXED_RANK = {"Resize", "Upsample", "RoiAlign", "MaxRoiPool"}  # they abort the runtime on an operand of another rank


def _take(b: Builder, steps: Sequence[RecipeStep]) -> None:
    for inner in steps:
        b.take(inner)


def _close(b: Builder, graph: onnx.GraphProto, outputs: Sequence[Value]) -> None:
    for value, info in [(value, value.info()) for value in outputs]:
        own = any(value.name in node.output for node in b.nodes) and all(o.name != value.name for o in graph.output)
        if not own and value.kind == "sequence" and b.opset < 14:  # Identity takes no sequence yet
            value = b.add("SequenceErase", b.add("SequenceInsert", value, b.add("SequenceAt", value, 0)))
        elif not own:
            value = b.add("Identity", value)
        info.name = value.name
        graph.output.append(info)


def _predicate(b: Builder) -> Value:
    if (x := b.focus) and x.kind == "tensor" and x.dtype == bool and all(array.size == 1 for array in x.runs):
        b.focus = None
        return x
    if b.chance(0.9 if b.from_sizes else 0.55):
        return condition(b)
    if b.chance(0.15):
        return b.constant(b.chance())
    return b.input([], "bool") if b.chance(0.7) else b.add("Greater", b.add("ReduceSum", b.floats(), keepdims=0), 2.0)


@contextmanager
def _body(b: Builder, *inputs: Value) -> Iterator[onnx.GraphProto]:
    outer, b.in_loop = b.in_loop, True
    try:
        with b.subgraph(*inputs) as graph:
            yield graph
    finally:
        b.in_loop = outer


@step("If", weight=60, nests=True)
def if_(b: Builder, op: str) -> list[Value]:
    predicate, branches = _predicate(b), []
    b.tensor()
    examples: list[tuple[onnx.TypeProto, int]] = []
    for steps in (b.body[::2], b.body[1::2]):
        with b.subgraph() as graph:
            _take(b, steps)
            if examples:
                outputs = [_of_type(b, *example) for example in examples]
            else:
                outputs = [b.recent(b.pool) for _ in range(b.pick(1, 1, 2))]
                examples = [_example(value) for value in outputs]
            _close(b, graph, outputs)
        branches.append(graph)
    then_branch, else_branch = b.shuffled(branches)
    return b.add_many(op, len(examples), predicate, then_branch=then_branch, else_branch=else_branch)


def _branches(b: Builder, predicate: Value, *makers: Callable[[], Value]) -> Value:
    graphs = []
    for make in makers:
        with b.subgraph() as graph:
            _close(b, graph, [make()])
        graphs.append(graph)
    return b.add("If", predicate, then_branch=graphs[0], else_branch=graphs[1])


@step("squeeze_if:11", weight=6)
def squeeze_if(b: Builder, op: str) -> Value:
    """PyTorch's `squeeze(axis)` of a dynamic dim, and then a node that takes only one of the two ranks, or both."""
    shape = b.dims(b.between(2, 3))
    axis = b.axis(len(shape))
    shape[axis] = b.sometimes(shape[axis], 1, 0.5)
    x = b.input(shape)
    is_one = b.add("Equal", dim_of(b, x, axis), [1])
    y = _branches(b, is_one, lambda: b.add("Squeeze", x, axes=[axis]), lambda: b.add("Identity", x))
    rank = x.rank - b.between(0, 1)
    readers: list[Callable[[], Value]] = [
        lambda: b.add("Transpose", y, perm=b.shuffled(range(rank))),
        lambda: b.add("Concat", y, y if b.chance() else b.input(y.shape), axis=b.axis(rank)),
        lambda: b.add("Tile", y, [2] * rank),
        lambda: b.add("Gemm", y, y, transB=1),
        lambda: b.add("ReduceSum", y, axes=[rank - 1]),
        lambda: b.add("Add", y, x),
    ]
    return b.pick(*readers)()


@step("if_fits:11", weight=6)
def if_fits(b: Builder, op: str) -> Value:
    """Each branch demands its own width, so at fixed sizes one of them cannot run. A size or an input chooses."""
    wide = np.array([b.chance() for _ in range(RUNS)])
    x = b.input([b.dim(), np.where(wide, 4, 3)])
    if b.chance():
        predicate = b.add("Greater", dim_of(b, x, 1), [3])
    else:
        predicate = b.input([], "bool", wide.astype(int), wide.astype(int))

    def demand(width: int) -> Value:
        if b.chance(0.3):
            return b.add("Reshape", x, [-1, width])
        return b.add("MatMul", x, b.operand([width, 2])) if b.chance() else b.add("Add", x, b.operand([width]))

    return _branches(b, predicate, lambda: demand(4), lambda: demand(3))


def _example(value: Value) -> tuple[onnx.TypeProto, int]:
    return value.type, value.rank if value.kind == "tensor" else 0


def _of_type(b: Builder, type_: onnx.TypeProto, rank: int) -> Value:
    """A value of the type, and most often of the rank."""
    if type_.tensor_type.elem_type not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        element = helper.tensor_dtype_to_np_dtype(type_.tensor_type.elem_type)
        return b.tensor(rank, rank, element) if b.chance(0.85) else b.tensor(dtype=element)
    same = [value for value in b.pool if value.type == type_]
    if same:
        return b.recent(same)
    if type_.HasField("optional_type"):
        return b.add("Optional", type=type_.optional_type.elem_type)
    if dtype := type_.sequence_type.elem_type.tensor_type.elem_type:
        return b.add("SequenceEmpty", dtype=dtype)
    return sequence(b)


def _next_carry(b: Builder, carry: Value) -> Value:
    form = b.pick("same", "grow", "grow", "shrink", "other", "other", "other")
    if form == "same":
        return carry
    if carry.kind == "sequence" and form != "other":
        dtype = helper.tensor_dtype_to_np_dtype(carry.type.sequence_type.elem_type.tensor_type.elem_type)
        return b.add("SequenceInsert", carry, b.tensor(dtype=dtype))
    if carry.kind == "tensor" and carry.dtype == "int64" and all(array.size == 1 for array in carry.runs):
        # A counter keeps its one element: a condition may read it, and an empty condition kills the runtime.
        amount = scalar(b, computed(b, 0, 3)) if form == "other" else b.between(1, 2)
        return b.add(b.pick("Add", "Add", "Sub", "Mul"), carry, amount)
    if carry.kind != "tensor" or form == "other":
        return _of_type(b, *_example(carry))
    op = b.pick("Concat", "Concat", "Pad", "Unsqueeze") if form == "grow" else b.pick("Slice", "Transpose", "MaxPool")
    grown = b.take(RecipeStep(op, b.between(0, 999)), focus=carry)
    return grown[0] if grown and grown[0].type == carry.type else carry


def _carried(b: Builder) -> Value:
    if b.opset >= 13 and b.chance(0.2):
        return sequence(b) if b.chance() else b.add("SequenceEmpty")
    if b.chance(0.1):  # as a list that the trips append to begins
        return b.constant(np.zeros(0, "float32"))
    return computed(b, 0, 4) if b.chance(0.25) else b.tensor()


@step("Loop", weight=60, nests=True)
def loop(b: Builder, op: str) -> list[Value]:
    initial = [_carried(b) for _ in range(b.pick(0, 1, 1, 1, 2, 3))]
    trips = scalar(b, computed(b, -1, 3) if b.chance(0.6) else b.between(0, 3)) if b.chance(0.85) else None
    start = b.pick(None, np.array(True), np.array(True)) if trips is not None else np.array(True)
    entry = _predicate(b) if b.chance(0.2) else start
    trip = b.tensor_value("i", [np.array(0, "int64")] * RUNS)
    going = b.tensor_value("go", [np.array(True)] * RUNS)
    carries = [b.value("s", value.type, value.runs) for value in initial]
    with _body(b, trip, going, *carries) as graph:
        b.pool.remove(going)
        for info in graph.input[:2]:
            info.type.tensor_type.shape.SetInParent()
        _take(b, b.body)
        if trips is None or b.chance(0.15):
            again = b.add(
                "Less", b.cast(trip, "float32"), b.cast(b.add("Identity", scalar(b, computed(b, 0, 2))), "float32")
            )
        else:
            again = _predicate(b) if b.chance(0.2) else going if b.chance() else b.constant(True)
        if entry is None and again is not going and not b.ambiguous:
            entry = np.array(True)  # without it, the spec ignores the body's condition and the runtime does not
        scans = [b.tensor(0, 4) for _ in range(b.between(0 if carries else 1, 2))]
        following = [_next_carry(b, carry) for carry in carries]
        ops = {node.op_type for node in all_nodes(b.nodes)}
        if "ReverseSequence" in ops and any(old is not new for old, new in zip(carries, following)):
            raise Rejected("on a later trip its lengths may not fit, which aborts the runtime")
        if ops & _FIXED_RANK and any(_example(old) != _example(new) for old, new in zip(carries, following)):
            raise Rejected("a carry changes its rank")
        _close(b, graph, [again, *following, *scans])
    return b.add_many(op, len(carries + scans), trips, entry, *initial, body=graph)


def _first_slices(x: Value, axis: int) -> list[object]:
    """Zeros stand in for a slice of an empty tensor."""
    moved = [np.moveaxis(a, axis, 0) if a.ndim == x.rank else np.moveaxis(x.runs[0], axis, 0) for a in x.runs]
    return [np.array(a[0]) if len(a) else np.zeros(a.shape[1:], a.dtype) for a in moved]


@step("Scan:9", weight=16, nests=True)
def scan(b: Builder, op: str) -> list[Value]:
    initial, x = [b.tensor() for _ in range(b.between(0, 2))], b.tensor(1)
    # The runtime divides by zero as it moves an axis of an empty input or output.
    moves_input, moves_outputs = b.chance(), b.chance(0.4)
    x = b.nonempty(x) if moves_input or moves_outputs else x
    scanned, axes = [x], [b.axis(x.rank) if moves_input else 0]
    if b.chance(0.3):
        scanned, axes = [x, b.input([x.shape[axes[0]], b.dim()])], [*axes, 0]
    states = [b.value("s", value.type, value.runs) for value in initial]
    slices = [b.tensor_value("s", _first_slices(value, axis)) for value, axis in zip(scanned, axes)]
    with _body(b, *states, *slices) as graph:
        _take(b, b.body)
        scans = [b.tensor(0, 4) for _ in range(b.between(0 if states else 1, 2))]
        scans = [b.nonempty(value) for value in scans] if moves_outputs else scans
        output_axes = [b.axis(value.rank + 1) for value in scans]
        _close(b, graph, [*states, *scans])  # a state that changes its shape aborts the runtime
    options = {
        "scan_input_axes": axes if any(axes) else None,
        "scan_output_axes": output_axes if moves_outputs and scans else None,
        "scan_input_directions": b.maybe(b.ints(len(axes), 0, 1)),
    }
    return b.add_many(op, len(states + scans), *initial, *scanned, body=graph, num_scan_inputs=len(axes), **options)


@step("batched_scan", since=8, until=8, weight=2, nests=True)
def batched_scan(b: Builder, op: str) -> list[Value]:
    """Opset 8's Scan, whose states and inputs have a batch axis in front."""
    batch, length, width = b.dims(3, 1)
    initial, x = b.input([batch, b.dim()]), b.input([batch, length, width])
    state = b.tensor_value("s", [array[0] for array in initial.runs])
    with _body(b, state, b.tensor_value("s", [array[0, 0] for array in x.runs])) as graph:
        _take(b, b.body)
        _close(b, graph, [state, b.tensor(0, 3)])
    lengths = b.maybe(b.input([batch], "int64", 1, length))
    return b.add_many("Scan", 2, lengths, initial, x, body=graph, num_scan_inputs=1)


@step("SequenceMap:17", weight=6, nests=True)
def sequence_map(b: Builder, op: str) -> list[Value]:
    items = sequence(b)
    dtype = helper.tensor_dtype_to_np_dtype(items.type.sequence_type.elem_type.tensor_type.elem_type)
    firsts = [run[0] if run else np.zeros(1, dtype) for run in items.runs]
    extras = [b.tensor() for _ in range(b.between(0, 1))]
    with _body(b, b.tensor_value("s", firsts), *(b.value("s", extra.type, extra.runs) for extra in extras)) as graph:
        _take(b, b.body)
        _close(b, graph, [b.tensor() for _ in range(b.between(1, 2))])
    return b.add_many(op, len(graph.output), items, *extras, body=graph)
