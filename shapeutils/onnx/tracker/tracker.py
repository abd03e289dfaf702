"""The public face of editing, which ties the edits to inference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeVar, cast

from onnx import ModelProto, ValueInfoProto, defs, helper
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis
from shapeutils.analysis.proofs import SizeLike
from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Constraint
from shapeutils.errors import ModelError, ShapeError, nearest
from shapeutils.onnx.annotations.writer import annotate
from shapeutils.onnx.edit.editor import Editor
from shapeutils.onnx.edit.graphs import EditedNode
from shapeutils.onnx.read.protos import text
from shapeutils.onnx.read.signatures import installed_schema, known_operators
from shapeutils.onnx.tracker.control import ControlFlow, declaration
from shapeutils.onnx.tracker.inference import Inference
from shapeutils.onnx.tracker.inputs import Inputs
from shapeutils.onnx.tracker.symbol_names import SymbolNames
from shapeutils.options import Options

_Names = TypeVar("_Names", bound=str | Sequence[str])


class ShapeTracker(Editor, Analysis):
    """An `Editor` that is also an `Analysis` of its model, and stays true through the edits.

    The options are `analyze`'s. An edit that makes shapes clash is carried out and shows in `problems`, since the next
    edit may mend it.

    After any series of edits it answers as a fresh `analyze` would, up to the names of made-up symbols. Only a
    new NonZero, Unique or Compress of a float weight may get an unknown size where `analyze` counts. It pickles, with
    its model. An edit that gives a value the name of one in a subgraph is carried out too, and shows in `problems`.

    The options stay in force: `sizes={"batch": 1}` also fixes the batch of an input that is added later.

    A name such as `unk_0` never gets a second meaning. It stays with its size through all edits that are not upstream
    of the node that made it up. After an edit upstream, the size may be another, so it gets a new name, and `proves`
    and `bounds` refuse the old one. Undoing a batch brings the old names back. Only if you call an input dim `unk_0`
    yourself does that name pass to the input.

    An edit infers again what lies downstream, and stops where types no longer change. Adding a node at the end, and a
    question about one value, cost the same in a model of any size. Three kinds of edit cost more:

    - After one that adds or removes a fact, a requirement or a made-up symbol, it infers the later nodes that have such
      effects and those whose sizes the change bears on, until the facts are as before.
    - After one inside a finished subgraph, it infers the node of the main graph that holds it, once for a whole batch.
    - In a model that breaks one of its own assumptions, or has an If on a size whose branches differ in rank, it infers
      the whole model at the next question.

    Examples:
        >>> tracker = ShapeTracker.empty()
        >>> tracker.set_input("x", ["batch", 3, "width"], "float32")
        >>> print(tracker[tracker.op("Flatten", "x")])
        float32[batch, 3*width]
    """

    def __init__(self, model: ModelProto, **options: Unpack[Options]) -> None:
        if not isinstance(model, ModelProto):
            raise ModelError(f"a ShapeTracker edits a ModelProto, not a {type(model).__name__}")
        self._track(model, Inputs.of(model, options), SymbolNames(), all_options_apply=True)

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
        tracker._track(model, Inputs.of(model, options, is_growing=True), SymbolNames())
        return tracker

    def _track(self, model: ModelProto, inputs: Inputs, names: SymbolNames, *, all_options_apply: bool = False) -> None:
        self._inference, self._write = Inference(model, inputs, names, all_options_apply=all_options_apply), annotate
        self._open(model, self._inference.journal)

    @property
    def _appends(self) -> bool:
        return self._inference.inputs.is_growing or bool(self._inference.drafts)

    def __getstate__(self) -> tuple[Any, ...]:
        """It is inferred anew when it is loaded, and its made-up symbols keep their names."""
        return self.model, self._inference.inputs, self._inference.names, self._lookup.retired

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._track(*state[:3])
        self._lookup.retired |= state[3]

    @property
    def _result(self) -> Result:  # type: ignore[override]
        return self._inference.result()

    @property
    def _known(self) -> Analysis:
        return self

    def _after_edits(self) -> None:
        self._inference.infer()

    def _inputs_changed(self) -> None:
        self._inference.read_inputs_again()

    def _opsets_changed(self) -> None:
        self._inference.read_opsets_again()

    def _check(self, node: EditedNode) -> None:
        for problem in [problem for problem in self._inference.node_problems() if problem.node == node.label]:
            if problem.kind in ("invalid", "contradiction"):
                raise ShapeError(str(problem))
            # Onnx's own inference may know an operator that has no rule.
            if problem.kind == "no-rule" and node.op and not installed_schema("", node.op, self.opset):
                known = [op for _, op in known_operators()]
                hint = "" if node.op in known else nearest(node.op, known)
                raise ModelError(f"there is no operator {node.op!r} at opset {self.opset}{hint}")

    @property
    def assumptions(self) -> list[Constraint]:
        """What was taken to hold of ordinary inputs, such as that a size is not zero."""
        self._inference.infer(thorough=True)
        return super().assumptions

    def cond(self, condition: str, then: Callable[[], _Names], otherwise: Callable[[], _Names]) -> _Names:
        """Adds an If. Each branch is a function that adds its nodes, and returns a name or a tuple of names.

        It gives the If's outputs in the same form. Their types are the join of the branches', and different dtypes
        raise `BranchMismatchError`. An exception in a branch leaves the model as it was.

        Examples:
            >>> tracker = ShapeTracker.empty()
            >>> tracker.set_input("x", ["n", 3], "float32")
            >>> tracker.set_input("flag", [], "bool")
            >>> y = tracker.cond("flag", lambda: tracker.op("Relu", "x"), lambda: tracker.op("Neg", "x"))
            >>> print(tracker[y])
            float32[n, 3]
        """
        with self.batch():
            return cast(_Names, ControlFlow(self, self._inference).cond(condition, then, otherwise))

    def loop(self, trips: SizeLike, carried: Any, body: Callable[..., _Names]) -> _Names:
        """Adds a Loop of so many trips, given as the name of a value, a number or a `Dim`.

        `carried` lists the first values.

        `body(trip, *carried)` adds its nodes, and returns the new carried values and then any scan outputs. The loop
        gives its outputs in the same form. A carried value must keep its dtype and its rank. Its sizes are open in the
        body, unless they are proved not to change: `body` is then called a second time, and sees those sizes.

        Examples:
            >>> tracker = ShapeTracker.empty()
            >>> tracker.set_input("x", ["n", 3], "float32")
            >>> y = tracker.loop(4, ["x"], lambda trip, rows: tracker.op("Concat", rows, "x", axis=0))
            >>> print(tracker[y])
            float32[5*n, 3]
        """
        with self.batch():
            return cast(_Names, ControlFlow(self, self._inference).loop(trips, carried, body))

    def set_outputs(self, names: Iterable[str]) -> None:
        """Makes these values of the main graph its outputs. A new one is declared with the type that it has now."""
        if self._inference.drafts:
            raise ModelError("set the model's outputs outside a branch or a body, which returns its own")
        main, old = self._lookup.main, {info.name: info for info in self.model.graph.output}
        infos = []
        for name in [names] if isinstance(names, str) else names:
            if self._lookup.home(name) is not main:
                raise ModelError(f"{name!r} is a value of a subgraph, so it cannot be an output of the model")
            infos.append(old.get(name) or declaration(name, self[name]))
        with self.batch():
            self._journal.set_outputs(main, infos)

    def set_input(self, name: str | ValueInfoProto, shape: Any = None, dtype: Any = None) -> None:
        """Adds a graph input or changes its type: a `ValueInfoProto`, or a name with a type or a shape and a dtype.

        It ends what `inputs=` said of that input. The shapes that it outdates leave the annotations that inference
        trusts.
        """
        inference, main = self._inference, self._lookup.main
        if isinstance(name, ValueInfoProto):
            info, dims = deepcopy(name), None
        else:
            info, dims = inference.inputs.declaration(name, shape, dtype, is_new=name not in main.inputs)
        if not text(info.name) or (main.defines(info.name) and info.name not in inference.start().inputs):
            raise ModelError(f"an input cannot be named {info.name!r}: the name is empty, or another value's")
        with self.batch():
            inference.set_input(info, dims)

    def annotate(self, model: ModelProto | None = None, *, formulas: bool = True) -> None:
        """Writes the types into the model. Edits leave its annotations alone, so call this before saving it."""
        self._inference.infer(thorough=True)
        if model is not None and model is not self.model:
            annotate(self._result, model, formulas)
            return
        result = self._result
        self._journal.before_annotating(self.model, undoable=self._depth > 0)
        annotate(result, self.model, formulas)
