"""Answers questions about the values of an onnx-ir model that is being rewritten."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import onnx_ir as ir
from typing_extensions import Unpack

from shapeutils.analysis.analysis import result_of
from shapeutils.analysis.contents import Contents, contents
from shapeutils.analysis.proofs import Relation, SizeLike
from shapeutils.analysis.result import Result
from shapeutils.engine.scope import Scope
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx_ir._mirror import Mirror
from shapeutils.options import Options
from shapeutils.symbolic import Dim, Size
from shapeutils.types import TensorType

T = TypeVar("T")


class Oracle:
    """Infers an `ir.Model` as it is at each question, so that a rewrite rule can ask between its rewrites.

    The oracle never changes the model, and needs no word of your changes.

        oracle = Oracle(model, assume_nonempty=False)

        def changes_nothing(context, x, **_):
            return oracle.same_shape(x, context.output_values[0])

    - The options are those of `analyze`, but for `trust_annotations`. The oracle reads no type of a computed value,
      since a rewrite leaves those stale. An operator that inference does not know therefore gives unknown types.
    - Pass `assume_nonempty=False` if the rewrite must also be right for empty tensors (docs/promise.md).
    - Values are told apart by identity, so they may lack a name or share one. They may lie in a subgraph. A value in a
      function gets the answer on which all calls agree, and no answer if they differ.
    - A node that is in no graph yet is inferred too. What it demands of the sizes counts only in questions about its
      own outputs, so `same_shape(old, new)` does not prove that the new node can run.
    - An answer may rest on what any node of the model demands, a later one too. Once that node is gone, so is the fact.
      A rewrite that drops such a node on its own word gives a model that accepts sizes which the original refused.
    - A model with a cycle or an undefined value raises `ModelError` until it is mended.
    - The made-up symbols of two analyses are unrelated: `unk_0` from `analyze`, from the pass or from another oracle is
      not this oracle's `unk_0`. Within one oracle a name never gets a second meaning. After a rewrite upstream the size
      gets a new name, and nothing is proved of the old one. So it is with a symbol of a node in no graph, once the
      question is answered.
    - To change a lazy, external or PyTorch tensor, assign a new `const_value`. Writing into its storage is not noticed,
      as writing into a NumPy array is.

    onnx-ir does not announce changes, so each question compares the model with a snapshot, and hands the differences to
    a `ShapeTracker`. Making the oracle takes a whole analysis. So does the next question after a change to an input, an
    opset or a function, and each one while the graph reads a node that is not in it. After a change in a subgraph, the
    node that holds it is read and inferred again.
    """

    def __init__(self, model: ir.Model, **options: Unpack[Options]) -> None:
        if not isinstance(model, ir.Model):
            raise ModelError(f"an Oracle takes an onnx_ir.Model, not a {type(model).__name__}")
        if options.get("trust_annotations"):
            raise ShapeError("an Oracle cannot trust annotations, since a rewrite leaves them stale")
        if not isinstance(assume := options.get("assume", ()), str):
            options["assume"] = tuple(assume)  # every new mirror reads it
        self._model, self._options = model, options
        self._made_up: set[str] = set()
        """The made-up symbols that answers have shown."""
        self._mirror: Mirror | None = Mirror(model, options)

    def shape(self, value: ir.Value) -> tuple[Size, ...] | None:
        """A tensor's dims. None if its rank is unknown, or if the value is no tensor."""
        with self._asking(value) as mirror:
            shape = _agreed([_shape(mirror, scope, value) for scope in mirror.scopes(value)])
            self._remember(mirror, shape or ())
            return shape

    def dtype(self, value: ir.Value) -> ir.DataType:
        """A tensor's element type. `UNDEFINED`, which is 0, if it is unknown or the value is no tensor."""
        with self._asking(value) as mirror:
            dtypes = [_tensor(mirror, scope, value).dtype for scope in mirror.scopes(value)]
            return ir.DataType(_agreed(dtypes) or 0)

    def contents(self, value: ir.Value) -> Contents | None:
        """The elements of a small tensor, flat and row-major, with None for an unknown one. None if none is known."""
        with self._asking(value) as mirror:
            found = _agreed([contents(_result(mirror), scope, mirror.names[value]) for scope in mirror.scopes(value)])
            self._remember(mirror, found or ())
            return found

    def same_shape(self, a: ir.Value, b: ir.Value) -> bool:
        """Whether two tensors provably have one shape, in every run that computes both."""
        with self._asking(a, b) as mirror:
            names = mirror.names[a], mirror.names[b]
            if all(name in mirror.tracker for name in names):
                return mirror.tracker.same_shape(*names)
            shapes = [[_shape(mirror, scope, value) for scope in mirror.scopes(value)] for value in (a, b)]
            if a is b or not all(shapes) or None in shapes[0]:
                return a is b
            if mirror.scopes(a) == mirror.scopes(b):  # two values of one function are compared call by call
                return shapes[0] == shapes[1]
            return _agreed([*shapes[0], *shapes[1]]) is not None

    def decide(
        self,
        claim: SizeLike,
        relation: Relation | None = None,
        other: SizeLike | None = None,
        *,
        at: ir.Value | None = None,
    ) -> bool | None:
        """True if a claim holds in every run, False if in none, and None if neither is proved.

        The claim is a text, `decide("h % 8 == 0")`, or has three parts, `decide(h % 8, "==", 0)`. With `at`, only the
        runs that compute this value count.
        """
        with self._asking(*[] if at is None else [at]) as mirror, self._unless_ended():
            return mirror.tracker.decide(claim, relation, other, at=_name_of(mirror, at))
        return None

    def proves(
        self,
        claim: SizeLike,
        relation: Relation | None = None,
        other: SizeLike | None = None,
        *,
        at: ir.Value | None = None,
    ) -> bool:
        """Whether `decide` says True."""
        return self.decide(claim, relation, other, at=at) is True

    def bounds(self, size: SizeLike, *, at: ir.Value | None = None) -> tuple[int | None, int | None]:
        """A proved least and greatest value of a size, with None for no bound. `at` is as for `decide`."""
        with self._asking(*[] if at is None else [at]) as mirror, self._unless_ended():
            return mirror.tracker.bounds(size, at=_name_of(mirror, at))
        return None, None

    @contextmanager
    def _asking(self, *values: ir.Value) -> Iterator[Mirror]:
        for value in values:
            if not isinstance(value, ir.Value):
                raise ShapeError(f"an Oracle is asked about an onnx_ir.Value, not a {type(value).__name__}")
        mirror = self._current(values)
        with mirror.holding(values):
            yield mirror

    def _current(self, asked: Sequence[ir.Value]) -> Mirror:
        mirror, self._mirror = self._mirror, None
        # The tracker refuses an edit that is valid only together with a later one. A new mirror has no such steps.
        with suppress(ModelError):
            if mirror and mirror.follow(asked):
                self._mirror = mirror
        self._mirror = self._mirror or Mirror(self._model, self._options, self._made_up)
        return self._mirror

    def _remember(self, mirror: Mirror, sizes: Iterable[object]) -> None:
        names = {name for size in sizes if isinstance(size, Dim) for name in size.names}
        self._made_up |= names - _result(mirror).root.context.symbols.taken

    @contextmanager
    def _unless_ended(self) -> Iterator[None]:
        """A symbol from an earlier answer is no mistake of the caller's, though a rewrite has ended its size."""
        try:
            yield
        except ShapeError as error:
            if not any(str(error).startswith(f"there is no size named {name!r}") for name in self._made_up):
                raise


def _result(mirror: Mirror) -> Result:
    return result_of(mirror.tracker)


def _name_of(mirror: Mirror, value: ir.Value | None) -> str | None:
    return mirror.names[value] if value is not None and mirror.names[value] in mirror.tracker else None


def _tensor(mirror: Mirror, scope: Scope, value: ir.Value) -> TensorType:
    type_ = _result(mirror).proved_type(scope, mirror.names[value])
    return type_ if isinstance(type_, TensorType) else TensorType(0, None)


def _shape(mirror: Mirror, scope: Scope, value: ir.Value) -> tuple[Size, ...] | None:
    return _tensor(mirror, scope, value).shape  # type: ignore[return-value]  # only the items of a container have None


def _agreed(answers: Sequence[T]) -> T | None:
    return answers[0] if answers and all(answer == answers[0] for answer in answers) else None
