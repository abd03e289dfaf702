"""What the caller wants of a frozen model: which dims are new, what they were, and which of them is the batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from onnx import ModelProto

from shapeutils import Analysis, Dim, Editor, Options, ShapeError, Size, TensorType, analyze
from shapeutils.passes._models import inputs_alone
from shapeutils.passes._unfreeze.changes import text


@dataclass(frozen=True)
class Wish:
    frozen: ModelProto
    """It declares the old sizes."""
    before: Analysis
    options: Options
    """Their `inputs` name each new dim."""
    old: dict[str, int]
    axes: dict[str, dict[int, str]]
    """For each input that has new dims, their names by axis."""
    targets: dict[str, int]
    """The new dims that are to be fixed again, at these sizes."""
    batches: frozenset[str] = frozenset()

    def with_batches(self, batch: str | bool | None, *, can_run: bool) -> list[Wish]:
        """The wishes to try, in order.

        A dim that only leads an input is a batch if runs show that its rows are independent.
        """
        if isinstance(batch, str) and batch not in self.old:
            raise ShapeError(f"batch={batch!r} is none of the new dims, which are {', '.join(map(repr, self.old))}")
        if batch is not None and batch is not False and not isinstance(batch, str):
            raise ShapeError(f"batch is the name of a new dim, or False for none, not {batch!r}")
        named = [batch] if batch else [name for name in self.old if "batch" in name.lower() and batch is None]
        leading = [axes[0] for axes in self.axes.values() if 0 in axes and batch is None and can_run]
        choices = [named] if named else [leading, *([name] for name in leading), []]
        return [replace(self, batches=names) for names in dict.fromkeys(map(frozenset, choices))]

    @cached_property
    def _given(self) -> Analysis:
        options: Options = {**self.options, "values": None}
        return analyze(inputs_alone(self.frozen), **options)

    def allows(self, sizes: Mapping[str, int]) -> bool:
        """Whether they meet the caller's facts."""
        return self._given.nearest_sizes(sizes) == sizes

    def probes(self) -> list[dict[str, int]]:
        """New sizes with many remainders, smaller and larger, and with each dim moved alone."""
        moved = [name for name in self.old if name not in self.batches] or [*self.old]
        steps = (1, 1), (1, 2), (1, 3), (1, 4), (1, 8), (1, 16), (1, -1), (0.75, 0), (0.5, 0), (1.5, 0), (2, 0)
        wanted = [{name: max(int(self.old[name] * times) + more, 1) for name in moved} for times, more in steps]
        wanted += [{name: 2 * self.old[name]} for name in moved] + [self.targets]
        found = [self._given.nearest_sizes(self.old | sizes) for sizes in wanted]
        return [dict(items) for items in dict.fromkeys(tuple(s.items()) for s in found if s and s != self.old)]

    @cached_property
    def has_attention(self) -> bool:
        """Whether a Softmax weighs the positions of a new dim against each other, or a fused operator may."""
        lengths, before = {self.old[name] for name in self.old.keys() - self.batches}, self.before
        return any(
            "Attention" in node.proto.op_type
            or (node.op == "Softmax" and [*(dims_of(before.get(node.key)) or ())[-2:]] in [[n, n] for n in lengths])
            for node in Editor(self.frozen).graph.nodes()
        )


def wishes(model: ModelProto, options: Options) -> Iterator[Wish]:
    """The first frees all the dims that the caller names, or else all that the graph pins.

    The rest free one pin each.
    """
    plain: Options = {**options, "inputs": None, "assume": (), "sizes": None}
    declared = analyze(model, **plain)
    for problem in declared.problems:
        if problem.kind in ("invalid", "contradiction"):
            raise ShapeError(f"cannot unfreeze a model that does not run as it is: {problem}")
    wanted = analyze(inputs_alone(model), inputs=options.get("inputs")).inputs
    shapes = {name: [*dims] for name in declared.inputs if (dims := dims_of(wanted[name])) is not None}
    pins = _pins(declared, shapes, options.get("inputs") or {})
    for freed in [pins, *[{name: size} for name, size in pins.items() if len(pins) > 1]]:
        frozen = _with_pins(model, declared, freed)
        yield _wish(frozen, analyze(frozen, **plain) if freed else declared, deepcopy(shapes), options)


def _pins(declared: Analysis, shapes: Mapping[str, Sequence[object]], named: Mapping[str, object]) -> dict[str, int]:
    """The declared dims that the graph leaves one size, in the inputs that the caller names, or else in all."""
    dims = [dim for name in shapes if name in named or not named for dim in dims_of(declared.inputs[name]) or ()]
    bounds = {dim.name: declared.bounds(dim) for dim in dims if isinstance(dim, Dim) and dim.name}
    return {name: low for name, (low, high) in bounds.items() if low and low == high}


def _with_pins(model: ModelProto, declared: Analysis, pins: Mapping[str, int]) -> ModelProto:
    model = deepcopy(model) if pins else model
    for info in model.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, dims_of(declared.inputs.get(info.name)) or ()):
            if isinstance(size, Dim) and size.name and size.name in pins:
                dim.dim_value = pins[size.name]
    return model


def _wish(frozen: ModelProto, before: Analysis, shapes: dict[str, list[Size | None]], options: Options) -> Wish:
    """A dim that goes from one number to another has a name meanwhile, the same for the same two numbers."""
    old: dict[str, int] = {}
    axes: dict[str, dict[int, str]] = {}
    moves: dict[tuple[int, int, bool], str] = {}
    dynamic = {*chain.from_iterable(dims_of(type_) or () for type_ in before.inputs.values())}
    inputs = dict(options.get("inputs") or {})
    for name, now in shapes.items():
        if (was := dims_of(before.inputs[name])) is None or len(was) != len(now):
            raise ShapeError(f"the input {name!r} is {before.inputs[name]}, so it cannot become {text(now)}")
        for axis, (a, b) in [(axis, pair) for axis, pair in enumerate(zip(was, now)) if isinstance(pair[0], int)]:
            if a == b:
                continue
            if not a or not b or (isinstance(b, Dim) and (b in dynamic or not b.name)):
                raise ShapeError(
                    f"axis {axis} of {name!r} is {a}: give it a name of its own or a size above 0, not {b}"
                )
            assert isinstance(a, int)
            new = moves.setdefault((a, b, not axis), f"{name}_dim{axis}") if isinstance(b, int) else str(b.name)
            if old.setdefault(new, a) != a:
                raise ShapeError(f"{new} cannot stand for both {old[new]} and {a}, axis {axis} of {name!r}")
            axes.setdefault(name, {})[axis] = new
        if name in axes:
            inputs[name] = [axes[name].get(axis, size) for axis, size in enumerate(now)]
    if not old:
        raise ShapeError(
            "no input dim is pinned, so inputs= (--input) must give a name or another size to a fixed dim, as in "
            "inputs={'x': ['batch', 3, 224, 224]}"
        )
    sizes = dict(options.get("sizes") or {})
    targets = {name: size for (_, size, _), name in moves.items()}
    targets |= {name: size for name in old if isinstance(size := sizes.get(name), int) and sizes.pop(name)}
    return Wish(frozen, before, {**options, "inputs": inputs, "sizes": sizes}, old, axes, targets)


def dims_of(type_: object) -> Sequence[Size | None] | None:
    return type_.shape if isinstance(type_, TensorType) else None
