"""The editor, and its members that write new nodes: operators, constants and sizes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any, Literal, cast, overload

import numpy as np
from onnx import ModelProto, TensorProto, helper

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.proofs import SizeLike
from shapeutils.context import Assumption
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx.dtypes import to_numpy_dtype
from shapeutils.onnx.edit import edits
from shapeutils.onnx.edit.graph_edits import GraphEdits
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode
from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.edit.lookup import Lookup
from shapeutils.onnx.edit.operands import as_tensor, numbers_as, operand_dtype, stored_array
from shapeutils.onnx.edit.planning import Mask, NewNode, Plan, Planner
from shapeutils.onnx.edit.reshaping import reshape_targets
from shapeutils.onnx.edit.sources import Sight, Sizes, Sources
from shapeutils.onnx.edit.views import NodeLike
from shapeutils.onnx.quirks.constants import must_stay_computed, must_stay_unchanged
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.read.signatures import find_signature
from shapeutils.onnx.registry import canonical
from shapeutils.symbolic import Dim, Size, is_torch_size, symbol
from shapeutils.types import DType, shape_text


class Editor(GraphEdits):
    """Edits a model in place, and infers nothing. `ShapeTracker` is this editor with inference following it.

    An edit that would leave a value undefined, defined twice or in a cycle raises `ModelError` and changes nothing. A
    node is given as a `NodeView`, a `NodeProto`, by its name, or by one of its outputs. It may lie in a branch or a
    loop body.

    The members that take sizes need an `analysis` of the model. It stays true for as long as the edits change no value.

    Change the model only through the editor. Nodes are moved where an edit needs another order. Protobuf copies a node
    that moves, so ask `node` for it again. Where several subgraphs use one name, call `make_names_unique` first.
    """

    analysis: Analysis | None = None
    """What is known of the values. Set it anew after analysing the edited model again."""

    def __init__(self, model: ModelProto, analysis: Analysis | None = None) -> None:
        if not isinstance(model, ModelProto):
            raise ModelError(f"an Editor edits a ModelProto, not a {type(model).__name__}")
        self.analysis = analysis
        self._open(model, Journal(Lookup(EditedGraph(model.graph))))

    def _open(self, model: ModelProto, journal: Journal) -> None:
        super()._open(model, journal)
        self._constants: dict[bytes, str] = {}
        self._sources: Sources | None = None

    @property
    def _has_types(self) -> bool:
        return isinstance(self, Analysis) or self.analysis is not None

    @property
    def _known(self) -> Analysis:
        if self.analysis is None:
            raise ModelError("this needs the types of the model: give the Editor an analysis, or use a ShapeTracker")
        return self.analysis

    def must_stay_computed(self) -> set[str]:
        """The values that ONNX Runtime would refuse or mistreat as constants, such as a divisor of 0 in a dead branch.

        The values that they are computed from are among them, as far back as a Shape.
        """
        return must_stay_computed(self._lookup.main, self._known)

    def must_stay_unchanged(self) -> set[str]:
        """The keys of the nodes that ONNX Runtime would treat otherwise if it could infer more about them."""
        return must_stay_unchanged(self._lookup.main, self._known, self.opset)

    def constant(self, name: str) -> np.ndarray[Any, Any] | None:
        """The array of an initializer or a Constant node, or of a small value whose elements are proved.

        None for any other value, for an input that has a default, and for a weight whose data are in another file.
        None too for computed floats with a zero among them, since inference does not follow its sign.
        """
        home = self._lookup.home(name)
        while (writer := home.writers.get(name)) and writer.op == "Identity" and any(writer.inputs):
            home = home.find(name := writer.inputs[0]) or home
        known = self._known if self._has_types else None
        is_fed = name in (known.inputs if known is not None and not home.owner else self._fed_inputs(home))
        if (array := None if is_fed else stored_array(home, name)) is not None:
            return array
        contents = known.contents(name) if known is not None and name in known else None
        if known is None or contents is None or not all(map(_is_certain, contents)):
            return None
        return np.array(contents, to_numpy_dtype(known.dtype(name))).reshape(cast(Any, known.shape(name)))

    def _fed_inputs(self, graph: EditedGraph) -> Container[str]:
        return () if self._lists_initializers else graph.inputs

    def emit_constant(self, value: Any) -> str:
        """The name of an initializer that holds this array. Equal ones share one."""
        tensor, main = as_tensor(value), self._lookup.main
        key = tensor.SerializeToString()
        tensor.name = self._constants.get(key, "")
        is_fed = tensor.name in self._fed_inputs(main)
        if is_fed or main.initializers.get(tensor.name) != tensor or tensor.name in self._lookup.inner:
            tensor.name = self._constants[key] = self._lookup.fresh_name("constant", numbered=True)
            self.set_initializer(tensor)
        return tensor.name

    @overload
    def op(self, op_type: str, /, *operands: Any, outputs: Literal[1] | str = 1, **attributes: Any) -> str: ...
    @overload
    def op(
        self, op_type: str, /, *operands: Any, outputs: int | Sequence[str], **attributes: Any
    ) -> tuple[str, ...]: ...
    def op(
        self,
        op_type: str,
        /,
        *operands: Any,
        outputs: int | str | Sequence[str] = 1,
        domain: str = "",
        before: NodeLike | None = None,
        **attributes: Any,
    ) -> str | tuple[str, ...]:
        """Adds a node at the end of the main graph, or in front of `before`.

        Gives its output's name, or a tuple of them.

        An operand is a name, None for one that is left out, an array, a number, a size or a list of sizes. Numbers and
        sizes get the dtype that the operator asks for. `outputs` is their count, or their names. An attribute of None
        is left out. A tracker raises `ShapeError` if the node is invalid or cannot run.
        """
        place = self._place(before)
        if isinstance(outputs, int):
            names = [self._lookup.fresh_name(op_type, numbered=True) for _ in range(outputs)]
        else:
            names = [outputs] if isinstance(outputs, str) else [*outputs]
        with self.batch():
            inputs = self._operands(op_type, canonical(domain), operands, place)
            self._check(self._add(op_type, inputs, names, attributes, place, domain))
        return names[0] if outputs == 1 or isinstance(outputs, str) else tuple(names)

    def emit_sizes(
        self, sizes: Iterable[SizeLike], *alternatives: Iterable[SizeLike], before: NodeLike | None = None
    ) -> str:
        """The name of an int64 vector that holds these sizes at run time.

        Its nodes go to the end of the main graph, or in front of `before`. It adds the fewest nodes that it finds, from
        the values in sight, and none for sizes that are at hand. Where other vectors would serve as well, give them as
        `alternatives`, and it takes the cheapest.

        It works at any opset from 7.
        """
        return self._emit([Sizes(self._simplified(each)) for each in (sizes, *alternatives)], self._place(before))

    def emit_size(self, size: SizeLike, *, before: NodeLike | None = None) -> str:
        """As `emit_sizes`, for an int64 scalar."""
        return self._emit([Sizes(self._simplified([size]), is_scalar=True)], self._place(before))

    def reshape_targets(
        self, x: str, sizes: Iterable[SizeLike], *, before: NodeLike | None = None, assume_nonempty: bool = False
    ) -> list[tuple[Size, ...]]:
        """The targets that make a Reshape of `x` give these sizes, spelled with 0 and -1, the fewest formulas first.

        There may be none if a size can be 0. Then only the sizes themselves do, with `allowzero=1`. With
        `assume_nonempty`, no size that the input dims decide is taken to be 0.
        """
        known, place = self._known, self._place(before)
        at = place.key if place and place.graph.owner and place.key in known else None

        def is_filled(size: Size) -> bool:
            if isinstance(size, int):
                return size != 0
            is_ordinary = assume_nonempty and size.names.issubset(result_of(known).start.names)
            return is_ordinary or (known.bounds(size, at=at)[0] or 0) > 0

        new = self._simplified(sizes)
        return [*reshape_targets(known.shape(x), new, is_filled, lambda a, b: known.proves(a, "==", b, at=at))]

    def reshape(self, x: str, sizes: Iterable[SizeLike], *, before: NodeLike | None = None) -> str:
        """Adds a Reshape of `x` to these sizes, with a constant target where 0 and one -1 can say it.

        It gives the output's name. One size may be -1, for what is left. A size of 0 is 0.

        A -1 fails beside a size of 0, which a tracker's `requirements` then show. With `assume_nonempty=False`, the
        target is computed instead.
        """
        new = self._resolved(x, self._simplified(sizes))
        may_assume = Assumption.NONEMPTY in result_of(self._known).start.may_assume
        targets = self.reshape_targets(x, new, before=before, assume_nonempty=may_assume)
        if not targets or Sizes(targets[0]).formulas:  # only a constant is worth an assumption
            targets = self.reshape_targets(x, new, before=before)
        allows_zero = not targets and self.opset >= 14 and -1 not in new
        with self.batch():
            target = self.emit_sizes(*targets or [new], before=before)
            result = self.op("Reshape", x, target, before=before, allowzero=allows_zero or None)
            if not targets and not allows_zero:
                self._check_shape(result, new)
        return result

    def _check(self, node: EditedNode) -> None:
        """A tracker refuses a new node here that is invalid or cannot run."""

    def _check_shape(self, name: str, sizes: tuple[Size, ...]) -> None:
        """For a Reshape that takes a computed 0 for a copy.

        Inference lists the assumption that rules that out, if it may.
        """
        shape = self._known.shape(name) if name in self._known else None
        if shape is None or not all(b == -1 or self._known.proves(a, "==", b, at=name) for a, b in zip(shape, sizes)):
            raise ShapeError(f"a size in {shape_text(sizes)} may be 0, which a Reshape can say only from opset 14 on")

    def _resolved(self, x: str, sizes: tuple[Size, ...]) -> tuple[Size, ...]:
        """With what is left in the place of a -1, if the shape of `x` is known."""
        if sizes.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in sizes):
            raise ShapeError(f"cannot reshape to {shape_text(sizes)}: only one size may be negative, and that is -1")
        old = self._known.shape(x) if -1 in sizes else None
        return sizes if old is None else tuple([prod(old) // -prod(sizes) if n == -1 else n for n in sizes])

    def _place(self, before: NodeLike | None) -> EditedNode | None:
        return None if before is None else self._lookup.entry(before)

    def _simplified(self, sizes: Iterable[SizeLike]) -> tuple[Size, ...]:
        """In the terms that the types use."""
        if isinstance(sizes, str) or not isinstance(sizes, Iterable):
            raise ShapeError(f"sizes are given as a list, not as {sizes!r}")
        return tuple([size if type(size) is int else self._simplified_size(size) for size in sizes])

    def _simplified_size(self, given: SizeLike) -> Size:
        result = result_of(self._known)
        size, final = result.prover.size(given), result.final
        if isinstance(size, Dim) and "broadcast(" in str(size):
            # The facts take its operands to fit together, which no node may demand of a caller's formula.
            return size.evaluate({name: x for name in size.names if (x := final.element(symbol(name))) is not None})
        if (simple := final.element(size)) is None:
            raise ShapeError(f"{given} is an element of just one tensor, so take it from there")
        return simple

    def _emit(self, choices: Sequence[Sizes], place: EditedNode | None) -> str:
        if self._sources is None or self._sources.analysis is not self._known:
            self._sources = Sources(self._known)
        if (plan := self._plan(self._sources, choices, place)) is None:
            self._sources.forget()
            if (plan := self._plan(self._sources, choices, place)) is None:
                raise ShapeError(f"no value in sight gives the sizes {shape_text(choices[0].elements)}")
        with self.batch():
            return self._carry_out(plan, place, {})

    def _plan(self, sources: Sources, choices: Sequence[Sizes], place: EditedNode | None) -> Plan | None:
        if constant := next((sizes for sizes in choices if not sizes.formulas), None):
            return constant
        result = result_of(self._known)
        facts = result.final.facts  # without the assumptions, which a later edit may drop
        sight = Sight(sources, self._lookup.main, place)
        planner = Planner(sight, self.opset, lambda size: facts.low(result.prover.size(size)) >= 0)
        return planner.best(choices)

    def _carry_out(self, plan: Plan, place: EditedNode | None, done: dict[object, str]) -> str:
        if isinstance(plan, Sizes):
            return self.emit_constant(numbers_as(plan.elements[0] if plan.is_scalar else plan.elements, DType.INT64))
        if isinstance(plan, Mask):
            return self.emit_constant(numbers_as(plan.flags, DType.BOOL))
        if isinstance(plan, NewNode) and (plan.result or plan) not in done:
            inputs = [self._carry_out(operand, place, done) for operand in plan.operands]
            name = done[plan.result or plan] = self._lookup.fresh_name("size", numbered=True)
            self._add(plan.op, inputs, [name], plan.attributes, place)
            if plan.result and self._sources:
                self._sources.emitted[name] = plan.result
        return plan if isinstance(plan, str) else done[plan.result or plan]

    def _add(
        self,
        op_type: str,
        inputs: list[str],
        outputs: list[str],
        attributes: dict[str, Any],
        place: EditedNode | None,
        domain: str = "",
    ) -> EditedNode:
        arrays: dict[str, Any] = {
            name: as_tensor(value) for name, value in attributes.items() if isinstance(value, np.ndarray)
        }
        name = next(filter(None, outputs), "")
        name = self.fresh_name(name) if self._lookup.named(name) else name
        try:
            proto = helper.make_node(op_type, inputs, outputs, name, domain=domain or None, **attributes | arrays)
        except (TypeError, ValueError) as error:
            raise ModelError(f"a {op_type} node cannot have these attributes: {error}") from None
        return edits.add_node(self._journal, proto, place, at_end=True)

    def _operands(self, op_type: str, domain: str, operands: Sequence[Any], place: EditedNode | None) -> list[str]:
        names = [self._as_name(operand) for operand in operands]
        if None in names:
            dtypes = [self._dtype(name) if name else 0 for name in names]
            signature = find_signature(domain, op_type, versions(self.model.opset_import).get(domain, 1))
            for position in [position for position, name in enumerate(names) if name is None]:
                dtype_for = partial(operand_dtype, signature, position, dtypes)
                names[position] = self._numbers(operands[position], dtype_for, place)
        while names and not names[-1]:
            names.pop()
        return [name or "" for name in names]

    def _dtype(self, name: str) -> int:
        tensor = self._lookup.home(name).initializers.get(name)
        return tensor.data_type if tensor else getattr(self._known.get(name), "dtype", 0)

    def _as_name(self, operand: Any) -> str | None:
        """None for numbers and sizes, whose dtype depends on the other operands."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        return (
            self.emit_constant(operand) if isinstance(operand, TensorProto) or hasattr(operand, "__array__") else None
        )

    def _numbers(self, operand: Any, dtype_for: Callable[[str], int], place: EditedNode | None) -> str:
        is_list = isinstance(operand, list | tuple)
        if any(isinstance(size, Dim | str) or is_torch_size(size) for size in (operand if is_list else [operand])):
            name = self.emit_sizes(operand, before=place) if is_list else self.emit_size(operand, before=place)
            return name if (dtype := dtype_for("i")) == DType.INT64 else self.op("Cast", name, to=dtype, before=place)
        kind = "O"
        with suppress(ValueError):  # the rows differ in length
            kind = np.asarray(operand).dtype.kind if np.size(operand) else "i"
        if kind in "bif":
            return self.emit_constant(numbers_as(operand, dtype_for(kind)))
        raise ModelError(f"an operand is a name, None, an array, a number or a list of sizes, not {operand!r}")


def _is_certain(element: object) -> bool:
    return isinstance(element, int) or (isinstance(element, float) and element != 0)
