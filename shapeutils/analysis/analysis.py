"""The result of inference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shapeutils.analysis.contents import Contents, contents
from shapeutils.analysis.proofs import Relation, SizeLike
from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Constraint, Problem, Unknown
from shapeutils.engine.scope import GraphPath
from shapeutils.errors import ShapeError, nearest
from shapeutils.symbolic import Dim, Size, equal, is_torch_size, to_size
from shapeutils.symbolic.dim import BEYOND_INT64
from shapeutils.types import TensorType, ValueType, map_dims

# `infer_shapes` needs no explanations, guards or search for sizes, so the methods that do import them.
if TYPE_CHECKING:
    from shapeutils.analysis.explain import Explanation


class Analysis(Mapping[str, ValueType]):
    """Maps the name of each value to its type. Values in subgraphs are included where their name is unique.

    Values inside a function are left out, since they differ from call to call. A node without a name goes by its first
    output. An `Analysis` and its results pickle.
    """

    def __init__(self, result: Result, write: Callable[[Result, Any, bool], None]) -> None:
        self._result = result
        self._write = write

    def __getitem__(self, name: str) -> ValueType:
        result = self._result
        if not result.has(name):
            raise KeyError(name)
        return result.type(result.owner(name), name)

    def __contains__(self, name: object) -> bool:
        return self._result.has(name)

    def __iter__(self) -> Iterator[str]:
        return self._result.names()

    def __len__(self) -> int:
        return len(self._result.root.values) + len(self._result.inner)

    def __repr__(self) -> str:
        return f"<Analysis of {len(self)} values, {len(self.problems)} problems>"

    @property
    def inputs(self) -> dict[str, ValueType]:
        """The graph's inputs as declared, with a name for every dim that is no integer."""
        return self._result.inputs

    @property
    def defaults(self) -> frozenset[str]:
        """The inputs that a run may leave out, since they have a default."""
        return self._result.defaults

    @property
    def outputs(self) -> dict[str, ValueType]:
        """The types of the graph's outputs, by name."""
        return self._result.outputs

    @property
    def subgraphs(self) -> dict[GraphPath, dict[str, ValueType]]:
        """The types in each subgraph, by the (node's first output, attribute) pairs that lead to it."""
        return self._result.subgraphs

    @property
    def problems(self) -> list[Problem]:
        """What is wrong with the model, or beyond shapeutils. Inference goes on past each problem."""
        return self._result.problems

    @property
    def unverified(self) -> list[str]:
        """The values whose type rests on the file: outputs of no proved rank, and what `trust_annotations` took."""
        return self._result.unverified

    @property
    def unknowns(self) -> list[Unknown]:
        """The made-up symbols that types mention, and then those that only contents do."""
        return self._result.unknowns

    @property
    def given(self) -> list[Constraint]:
        """The facts from `assume=`."""
        return self._result.start.given

    @property
    def assumptions(self) -> list[Constraint]:
        """What was taken to hold of ordinary inputs, such as that a size is not zero."""
        return self._result.assumptions

    @property
    def float_limits(self) -> list[Constraint]:
        """The limits, each of 2**24 or more, within which the sizes that go into floats are followed exactly."""
        return self._result.float_limits

    @property
    def requirements(self) -> list[Constraint]:
        """What every successful run demands of the input sizes, as long as the assumptions hold.

        The model may demand more.

        The least and greatest index of a Range, or of the running sum of a mask of ones, is followed through the
        operators that move, repeat or pick elements, through Cast, Clip and arithmetic. So a position table gives its
        limit, and a mask its length. Indices that depend on data give no limit.

        A demand that both branches of an If make is a requirement. Suppose that only one branch demands `n % 2 == 0`.
        If sizes choose the branch, say `n > 8`, the requirement is `n <= 8 or n % 2 == 0`. If data choose it, the
        demand is a branch requirement. A loop body is treated like a branch that is taken when the loop makes its first
        trip.
        """
        return self._result.requirements

    @property
    def branch_requirements(self) -> list[Constraint]:
        """What a branch or loop body that the data choose demands besides. `when` says in which runs each holds."""
        return self._result.branch_requirements

    @property
    def failing_subgraphs(self) -> list[GraphPath]:
        """The branches and loop bodies with a node that cannot run, by their keys in `subgraphs`."""
        return [path for path, scope in self._result.root.walk() if path and scope.fails]

    def lost_guards(self, edited: Analysis) -> dict[str, bool]:
        """The nodes, in order and by first output, whose demands an edited model is not proved to make any more.

        Types rest on those demands, so a pass that used the types must keep these nodes. True says that the types of
        earlier values may rest on it too, so that the node's inputs may have been changed on its own word. Sizes that
        depend on data count too. The two models must have the same names for their input dims.
        """
        from shapeutils.analysis.guards import lost_guards

        return lost_guards(self._result, edited._result)

    def broken(self, sizes: Mapping[str, int]) -> list[Constraint]:
        """The requirements that these input sizes break, whatever the sizes that are left out may be."""
        from shapeutils.analysis.allowed import broken

        return broken(_checked(sizes, self._result.start.names), self.requirements)

    def nearest_sizes(self, sizes: Mapping[str, int]) -> dict[str, int] | None:
        """Sizes for the same names, close to these, that break no requirement or given fact. None if it finds none.

        They have the least sum of relative changes that a bounded search finds.
        """
        from shapeutils.symbolic.search import nearest_sizes

        checked = _checked(sizes, self._result.start.names)
        # A bound may follow from several requirements, through a size that is left out.
        bounds = [bound for name in checked for bound in self._result.allowed[name].bounds]
        demands = [fact._options for fact in (*bounds, *self.given, *self.requirements)]
        return nearest_sizes(checked, demands, [fact._options for fact in self.assumptions])

    def shape(self, name: str) -> tuple[Size, ...] | None:
        """A tensor's dims under all that is known, for an input too. None if its rank is unknown.

        For an input, that can be more than `analysis[name]`, which is its declaration.
        """
        return self._tensor(name).shape  # type: ignore[return-value]  # only the items of a container have None

    def dtype(self, name: str) -> int:
        """A tensor's element type as ONNX numbers them, which equals its `DType`. 0 if it is unknown."""
        return self._tensor(name).dtype

    def _tensor(self, name: str) -> TensorType:
        type_ = self._result.proved_type(self._result.owner(name), name)
        if not isinstance(type_, TensorType):
            raise ShapeError(f"{name!r} is no tensor: its type is {type_}")
        return type_

    def contents(self, name: str) -> Contents | None:
        """The elements of a small tensor, flat and row-major, with None for an unknown one. None if none is known.

        Each element is an `int`, `float`, `bool` or `Dim`.

        An integer that depends on data is `None` in contents, unless other contents are computed from it. Then it is a
        symbol such as `value_0`, which may be negative, and stands in `unknowns` with `in_types=False`. A `Dim` in a
        float tensor is a whole number, and 0.0 stands for -0.0 too.
        """
        return contents(self._result, self._result.owner(name), name)

    def decide(
        self, claim: SizeLike, relation: Relation | None = None, other: SizeLike | None = None, *, at: str | None = None
    ) -> bool | None:
        """True if a claim holds in every run, False if in none, and None if neither is proved.

        The claim is a text, `decide("h % 8 == 0")`, or has three parts, `decide(h % 8, "==", 0)`. With `at`, only the
        runs of the branch or loop body that computes this value count.

        The answer rests on the listed assumptions. A bare `bool` is refused, since `==` on `Dim`s compares formulas.
        """
        prover = self._result.prover
        return prover.decide(prover.question(claim, relation, other), self._result.facts_at(at))

    def proves(
        self, claim: SizeLike, relation: Relation | None = None, other: SizeLike | None = None, *, at: str | None = None
    ) -> bool:
        """Whether `decide` says True."""
        return self.decide(claim, relation, other, at=at) is True

    def bounds(self, size: SizeLike, *, at: str | None = None) -> tuple[int | None, int | None]:
        """A proved least and greatest value of a size, with None for no bound. `at` is as for `decide`."""
        prover = self._result.prover
        return prover.bounds(prover.size(size), self._result.facts_at(at))

    def same_shape(self, a: str, b: str) -> bool:
        """Whether two tensors provably have one shape, in every run that computes both."""
        result = self._result
        scopes = result.owner(a), result.owner(b)
        first, second = (getattr(scope.values[name], "dims", None) for scope, name in zip(scopes, (a, b)))
        if first is None or second is None or len(first) != len(second):
            return a == b
        conditions = [equal(x, y) for x, y in zip(first, second) if x != y]
        return any(result.prover.decide(conditions, result.facts_at(name)) for name in (a, b))

    def producer(self, name: str) -> tuple[str, str] | None:
        """The name and operator of the node that computes a value; None for an input or a constant."""
        node = self._result.owner(name).producers.get(name) if name in self else None
        return node and (node.label, node.operator.op)

    def explain(self, name: str) -> Explanation:
        """For each dim of a value, the nodes that gave it its size.

        The nodes that only pass a size on are left out. `"y/b"` is the value `b` inside the call that computes `y`.
        """
        from shapeutils.analysis.explain import Explainer

        return Explainer(self._result).explain(name)

    def evaluate(self, sizes: Mapping[str, int]) -> dict[str, ValueType]:
        """Every type with the given sizes put in. Sizes that are left out stay symbolic."""
        result = self._result
        _refuse_unknown(sizes, [*result.start.names, *[unknown.name for unknown in self.unknowns]])
        checked = {name: to_size(size) if is_torch_size(size) else _number(name, size) for name, size in sizes.items()}

        def fill(dim: Dim) -> Size:
            size = dim.evaluate(checked)
            if isinstance(size, int) and abs(size) >= BEYOND_INT64:
                raise ShapeError(f"at these sizes, {dim} does not fit 64 bits")
            return size

        outer = {self[name] for name in result.always_computed()}
        filled = {type_: map_dims(type_, fill) for type_ in outer}
        for type_ in {*self.values()} - outer:
            filled[type_] = type_
            with suppress(ShapeError):  # it divides by zero, so its branch does not run at these sizes
                filled[type_] = map_dims(type_, fill)
        return {name: filled[type_] for name, type_ in self.items()}

    def annotate(self, model: Any, *, formulas: bool = True) -> None:
        """Writes the types into the model that was analysed, or a copy of it, in place.

        Without `formulas`, each dim is an integer, an input's dim, or a name such as `unk__3` that equal sizes share.
        """
        self._write(self._result, model, formulas)


def _checked(sizes: Mapping[str, int], known: Iterable[str]) -> dict[str, int]:
    _refuse_unknown(sizes, known)
    return {name: _number(name, size) for name, size in sizes.items()}


def _refuse_unknown(sizes: object, known: Iterable[str]) -> None:
    if not isinstance(sizes, Mapping):
        raise ShapeError(f"sizes are given as a dict by name, not as a {type(sizes).__name__}")
    names = dict.fromkeys(known)
    for name in sizes:
        if name not in names:
            raise ShapeError(f"there is no size named {name!r}{nearest(name, names)}")


def _number(name: str, given: object) -> int:
    size = to_size(given) if hasattr(given, "__index__") else None
    if not isinstance(size, int) or size < 0:
        raise ShapeError(f"the size {name!r} must be an integer >= 0, not {given!r}")
    return size


def result_of(analysis: Analysis) -> Result:
    """The inside of an analysis, for the other modules of shapeutils."""
    return analysis._result
