"""The public face of editing, which ties the edits to inference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, defs, helper, numpy_helper
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis
from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Constraint
from shapeutils.errors import ModelError
from shapeutils.onnx.annotations.writer import annotate
from shapeutils.onnx.edit import edits, inlining
from shapeutils.onnx.edit.edits import copied
from shapeutils.onnx.edit.graphs import Block, Slot
from shapeutils.onnx.read.protos import read_tensor, text, write_type
from shapeutils.onnx.tracker.inference import Follower
from shapeutils.onnx.tracker.inputs import Inputs, declaration
from shapeutils.onnx.tracker.symbol_names import SymbolNames
from shapeutils.options import Options
from shapeutils.values.model import to_type


class ShapeTracker(Analysis):
    """An `Analysis` that stays true through the edits below, which change `model` too. The options are `analyze`'s.

    An edit that would leave a value undefined, defined twice or in a cycle raises `ModelError` and changes nothing. One
    that makes shapes clash is carried out and shows in `problems`, since the next edit may mend it.

    A node is given as a `NodeProto`, by its name, or by one of its outputs. It may lie in a branch or a loop body.
    """

    model: ModelProto

    def __init__(self, model: ModelProto, **options: Unpack[Options]) -> None:
        if not isinstance(model, ModelProto):
            raise ModelError(f"a ShapeTracker edits a ModelProto, not a {type(model).__name__}")
        self._open(model, Inputs.of(model, options), SymbolNames(), options_must_apply=True)

    @classmethod
    def empty(cls, opset: int | Mapping[str, int] = 18, **options: Unpack[Options]) -> ShapeTracker:
        """One for a new model, whose nodes stay in the order in which they are added.

        `opset` may be a dict by domain. An option takes effect when the input or the dim that it names has come.
        """
        opsets = dict(opset) if isinstance(opset, Mapping) else {"": opset}
        if not all(isinstance(version, int) and version >= 1 for version in opsets.values()):
            raise ModelError(f"an opset is a positive integer, or a dict of them by domain, not {opset!r}")
        standard = helper.make_opsetid("", min(max(opsets.get("", 1), 9), defs.onnx_opset_version()))
        model = ModelProto(ir_version=helper.find_min_ir_version_for([standard]))
        model.opset_import.extend([helper.make_opsetid(domain, version) for domain, version in opsets.items()])
        model.graph.name = "main"
        tracker = cls.__new__(cls)
        tracker._open(model, Inputs.of(model, options, is_growing=True), SymbolNames())
        return tracker

    def _open(self, model: ModelProto, inputs: Inputs, names: SymbolNames, *, options_must_apply: bool = False) -> None:
        self.model, self._write = model, annotate
        self._follower = Follower(model, inputs, names, inputs.options if options_must_apply else None)
        self._journal, self._lookup = self._follower.journal, self._follower.journal.lookup
        self._depth = 0

    def __getstate__(self) -> tuple[Any, ...]:
        """It is inferred anew when it is loaded, and its made-up symbols keep their names."""
        return self.model, self._follower.inputs, self._follower.names, self._lookup.retired

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._open(*state[:3])
        self._lookup.retired |= state[3]

    @property
    def _result(self) -> Result:  # type: ignore[override]
        return self._follower.result()

    @property
    def assumptions(self) -> list[Constraint]:
        self._follower.infer(thorough=True)
        return super().assumptions

    def node(self, name: str) -> NodeProto | None:
        """The node in `model` that computes a value, or else has this name. None for an input or an initializer."""
        lookup = self._lookup
        slot = lookup.home(name).writers.get(name) if lookup.definers(name) else lookup.slot(name)
        return slot.proto if slot else None

    def consumers(self, name: str) -> list[NodeProto]:
        """The nodes in `model` that read a value, in order, those in subgraphs too.

        A node also counts if a subgraph of its own gives this outer value as an output.
        """
        home = self._lookup.home(name)
        slots = [use if isinstance(use, Slot) else use.owner for use in home.uses(name) if use is not home]
        return [slot.proto for slot in dict.fromkeys(slots) if slot]

    def fresh_name(self, stem: str) -> str:
        """`stem`, or else `stem_1` and so on: a name that no value or node has or had, and that no call gave before."""
        return self._lookup.fresh_name(stem)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """The edits inside are inferred together, at the first question or at the end. An exception undoes them all."""
        journal = self._journal
        length = len(journal.undo)
        self._depth += 1
        try:
            yield
            if self._depth == 1:
                self._follower.infer()
        except BaseException:
            journal.roll_back(length)
            raise
        finally:
            self._depth -= 1
            if not self._depth:
                journal.undo.clear()

    def add_node(self, node: NodeProto, *, before: NodeProto | str | None = None) -> None:
        """Adds a node right after the last one that feeds it, in a subgraph if it reads a value of one.

        With `before`, it goes in front of that node instead, in the same graph.
        """
        place = None if before is None else self._lookup.slot(before)
        with self.batch():
            edits.add_node(self._journal, node, place, at_end=self._follower.inputs.is_growing)

    def remove_node(self, node: NodeProto | str) -> None:
        """Removes a node whose outputs nothing reads."""
        self.replace_node(node, [])

    def replace_node(self, old: NodeProto | str, new: NodeProto | Sequence[NodeProto]) -> None:
        """Puts one or more nodes in the place of another. They must define each of its outputs that is read."""
        with self.batch():
            edits.replace_node(self._journal, self._lookup.slot(old), [*new] if isinstance(new, Iterable) else [new])

    def replace_uses(self, old: str, new: str) -> None:
        """Has every reader of `old` read `new`.

        A graph output keeps its name, through an Identity of `new`. The old value then gets a fresh name.
        """
        with self.batch():
            edits.replace_uses(self._journal, old, new)

    def inline_branch(self, node: NodeProto | str, branch: str) -> None:
        """Puts "then_branch" or "else_branch" in the place of its If. A name that is in use outside it is changed."""
        slot = self._lookup.slot(node)
        with self.batch():
            for name in inlining.inline_branch(self._journal, slot, branch):
                self._list_as_input(slot.block, name)

    def remove_unused(self) -> int:
        """Removes the nodes and initializers that no output needs, and their annotations. Returns how many went.

        The default of an input stays.
        """
        graph = self.model.graph
        kept = {entry.value for note in graph.quantization_annotation for entry in note.quant_parameter_tensor_names}
        with self.batch():
            return edits.remove_unused(self._journal, kept, inputs_too=0 < self.model.ir_version < 4)

    def set_outputs(self, names: Iterable[str]) -> None:
        """Makes these values of the main graph its outputs. A new one is declared with the type that it has now."""
        main, old = self._lookup.main, {info.name: info for info in self.model.graph.output}
        infos = []
        for name in [names] if isinstance(names, str) else names:
            if self._lookup.home(name) is not main:
                raise ModelError(f"{name!r} is a value of a subgraph, so it cannot be an output of the model")
            infos.append(old.get(name) or ValueInfoProto(name=name))
            if name not in old and not write_type(self[name], infos[-1].type):
                infos[-1].ClearField("type")
        with self.batch():
            self._journal.set_outputs(main, infos)

    def set_initializer(self, name: str | TensorProto, value: Any = None) -> None:
        """Adds or replaces an initializer: a `TensorProto`, or a name and an array. A new one is the main graph's."""
        tensor = _as_tensor(name, value)
        name, lookup = text(tensor.name), self._lookup
        read_tensor(tensor)  # refuses a damaged one
        is_known = any(name in block.initializers for block in lookup.definers(name))
        block = lookup.home(name) if is_known else lookup.main
        if not name or name in block.writers or name in block.sparse:
            raise ModelError(f"an initializer cannot be named {name!r}: the name is empty or taken")
        with self.batch():
            self._journal.set_item(block, "initializer", name, tensor)
            if name in block.inputs and not is_known:
                self._follower.read_inputs_again()
            self._list_as_input(block, name)

    def _list_as_input(self, block: Block, name: str) -> None:
        """Before IR version 4, every initializer is an input too."""
        if 0 < self.model.ir_version < 4:
            info = copied(block.inputs[name]) if name in block.inputs else ValueInfoProto(name=name)
            info.ClearField("type")
            write_type(to_type(read_tensor(block.initializers[name])), info.type)
            self._journal.set_item(block, "input", name, info)

    def set_input(self, name: str | ValueInfoProto, shape: Any = None, dtype: Any = None) -> None:
        """Adds a graph input or changes its type: a `ValueInfoProto`, or a name with a type or a shape and a dtype."""
        follower, main = self._follower, self._lookup.main
        if isinstance(name, ValueInfoProto):
            info = copied(name)
        else:
            info = declaration(name, follower.inputs.declared.get(name) if name in main.inputs else None, shape, dtype)
        if not text(info.name) or (main.defines(info.name) and info.name not in follower.start().inputs):
            raise ModelError(f"an input cannot be named {info.name!r}: the name is empty, or another value's")
        with self.batch():
            follower.set_input(info)

    def annotate(self, model: ModelProto | None = None) -> None:
        """Writes the types into the model. Edits leave its annotations alone, so call this before saving it."""
        self._follower.infer(thorough=True)
        if model is not None and model is not self.model:
            annotate(self._result, model)
            return
        result = self._result
        self._journal.before_annotating(self.model, undoable=self._depth > 0)
        annotate(result, self.model)


def _as_tensor(name: str | TensorProto, value: Any) -> TensorProto:
    if isinstance(name, TensorProto):
        return name
    if value is None:
        raise ModelError(f"the initializer {name!r} needs a value")
    try:
        tensor = copied(value) if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"the value of {name!r} is no tensor: {error}") from None
    tensor.name = name
    return tensor
