"""Tells which requirements the sizes from `--size` and `--input` break, and which sizes would work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.observed import names_in
from shapeutils.checking.report import sizes_text
from shapeutils.checking.sizes import nearest_text, requirement_text
from shapeutils.cli.options.subject import Subject
from shapeutils.cli.output.findings import constraint_as_json
from shapeutils.cli.output.terminal import Output, warn
from shapeutils.engine.findings import Constraint
from shapeutils.symbolic import Dim
from shapeutils.types import innermost

_MOST_NAMED = 5


@dataclass(frozen=True)
class Refusal:
    """`analysis` is of the model with the `sizes` left open."""

    analysis: Analysis
    sizes: dict[str, int]
    broken: list[Constraint]

    def __str__(self) -> str:
        first: dict[frozenset[str], Constraint] = {}
        for requirement in self.broken:  # the text of one already has all that the model allows of its size
            first.setdefault(requirement.names, requirement)
        reasons = [self._reason(requirement) for requirement in list(first.values())[:_MOST_NAMED]]
        return "\n".join([*reasons, *filter(None, [nearest_text(self.analysis, self.sizes).removeprefix("; ")])])

    def _reason(self, requirement: Constraint) -> str:
        together = [requirement]
        if requirement.holds(self.sizes) is None:  # as seq=9000 breaks `seq <= total` only beside `total <= 8192`
            missing, everything = requirement.names - self.sizes.keys(), self.analysis.requirements
            earlier = [item for item in everything[: everything.index(requirement)] if item.names & missing]
            together = [*[item for item in earlier if len(item._options) == 1][-_MOST_NAMED:], requirement]
        texts = " and ".join(requirement_text(self.analysis, item) for item in together)
        own = {name: size for name, size in self.sizes.items() if any(name in item.names for item in together)}
        return f"the model requires {texts}, which fails{sizes_text(own or self.sizes)}"

    def as_json(self) -> dict[str, Any]:
        return {
            "sizes": self.sizes,
            "requirements": list(map(constraint_as_json, self.broken)),
            "nearest_sizes": self.analysis.nearest_sizes(self.sizes),
        }


def refusal_of(subject: Subject) -> Refusal | None:
    """With integers in their place, inference sees only a contradiction. So it runs again with the sizes left open."""
    given = subject.options.get("sizes") or {}
    inputs, sizes = _reopened_inputs(subject)
    sizes |= {name: size for name, size in given.items() if isinstance(size, int)}
    sizes = {name: size for name, size in sizes.items() if name not in given.values()}
    if not sizes:
        return None
    left = {name: size for name, size in given.items() if name not in sizes}
    # A requirement says nothing of sizes that break an assumption.
    for assume_nonempty in dict.fromkeys([subject.options["assume_nonempty"], False]):
        analysis = subject.analyze(inputs=inputs, sizes=left, assume_nonempty=assume_nonempty)
        known = {name: sizes[name] for name in result_of(analysis).start.names if name in sizes}
        if not any(assumption.holds(known) is False for assumption in analysis.assumptions):
            at_any_size = analysis.broken({})
            broken = [requirement for requirement in analysis.broken(known) if requirement not in at_any_size]
            return Refusal(analysis, known, broken) if broken else None
    return None


def _reopened_inputs(subject: Subject) -> tuple[dict[str, list[Any]], dict[str, int]]:
    """The shapes of `--input` with the file's name back for each dim that they fix in all inputs, and those sizes."""
    inputs = subject.options.get("inputs") or {}
    if not inputs:
        return {}, {}
    declared = subject.input_types()
    taken = {*names_in(*subject.input_types(inputs).values()), *(subject.options.get("sizes") or {}).values()}
    places: dict[str, list[tuple[str, int]]] = {}
    for name, shape in inputs.items():
        old = innermost(declared[name]).shape or ()
        for axis, dim in enumerate(old if len(old) == len(shape) else ()):
            if isinstance(dim, Dim) and dim.name and dim.name not in taken:
                places.setdefault(dim.name, []).append((name, axis))
    reopened, sizes = {name: list(shape) for name, shape in inputs.items()}, {}
    for dim_name, spots in places.items():
        size, *others = {inputs[name][axis] for name, axis in spots}
        if isinstance(size, int) and not others:
            sizes[dim_name] = size
            for name, axis in spots:
                reopened[name][axis] = dim_name
    return reopened, sizes


def print_refusal(refusal: Refusal | None, out: Output) -> None:
    out.messages("Refused sizes", [refusal] if refusal else [], "red")


def warn_of_refusal(subject: Subject) -> None:
    if refusal := refusal_of(subject):
        warn(str(refusal))
