"""Choosing input sizes at which a model runs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.observed import dims_in, is_broken, names_in
from shapeutils.checking.report import sizes_text
from shapeutils.engine.findings import Constraint, describe
from shapeutils.errors import BindingNameError, ShapeError, nearest
from shapeutils.symbolic import Dim, at_least, equal, symbol
from shapeutils.symbolic.dim import from_terms, parts
from shapeutils.symbolic.search import small_sizes
from shapeutils.symbolic.solutions import AnyOf
from shapeutils.types import DType, innermost

_MASK_DTYPES = (DType.BOOL, DType.INT32, DType.INT64)
_MOST_PARTS = 8  # a sum of more sizes is unlikely to be a length such as past + seq


def choose_sizes(
    analysis: Analysis,
    fixed: Mapping[str, int],
    *,
    seed: int = 0,
    aims: Sequence[Sequence[AnyOf]] = (),
    wishes: Sequence[AnyOf] = (),
) -> dict[str, int]:
    """A size for each input symbol that meets the requirements and the given facts.

    As far as those allow, the sizes meet what the branches demand, the assumptions and each of the `aims` in turn,
    leave no value empty, meet the `wishes`, are small and differ from each other.
    """
    for fact in analysis.requirements:
        if is_broken(fact, fixed):
            raise ShapeError(
                f"the model requires {requirement_text(analysis, fact)}, which fails{sizes_text(fixed)}"
                f"{nearest_text(analysis, fixed)}"
            )
    names = input_symbols(analysis)
    known = frozenset(names)
    formulas = dict.fromkeys(dim for type_ in analysis.values() for dim in dims_in(type_) if dim.name is None)
    assumed = [fact._options for fact in analysis.assumptions if fact.names <= known]
    filled = [(at_least(dim, 1),) for dim in formulas if dim.names <= known]
    # A cache that may also be preallocated is as long as the past only at even seeds, so that both uses are run.
    masks = _masks(analysis, [*formulas, *(_required_sums(analysis) if seed % 2 == 0 else ())])
    tiers = [[fact._options for fact in analysis.branch_requirements], assumed, *aims, filled, masks, wishes]
    demands = [fact._options for fact in (*analysis.given, *analysis.requirements)]
    try:
        return small_sizes(names, demands, tiers, fixed, seed=seed)
    except ShapeError as error:
        raise ShapeError(f"{error}{sizes_text(fixed)}") from None


def _required_sums(analysis: Analysis) -> list[Dim]:
    """The sides of the equations among which a requirement chooses: `total == past + seq or past >= total`."""
    choices = [option for fact in analysis.requirements if len(fact._options) > 1 for option in fact._options]
    sides = [
        from_terms([(monomial, sign * k) for monomial, k in parts(option.size)[0] if sign * k > 0])
        for option in choices
        if option.relation == "=="
        for sign in (1, -1)
    ]
    return [side for side in sides if isinstance(side, Dim) and side.name is None]


def _masks(analysis: Analysis, formulas: Iterable[Dim]) -> list[AnyOf]:
    """Guesses that a mask is as long as what the model joins, which a file seldom says: `total == past + seq`.

    A mask's length is a size that only integer or boolean inputs have, and none that has a term of the sum.
    """
    beside: dict[str, set[str]] = {}
    of_data: set[str] = set()
    for type_ in analysis.inputs.values():
        names = names_in(type_)
        for name in names:
            beside.setdefault(name, set()).update(names)
        if innermost(type_).dtype not in _MASK_DTYPES:
            of_data.update(names)
    short = [dim for dim in formulas if len(dim.names) <= _MOST_PARTS and dim.names <= beside.keys()]
    sums = [dim for dim in short if dim == sum(map(symbol, dim.names))]
    guesses: dict[str, Dim] = {}
    terms: set[str] = set()
    for name in sorted(beside.keys() - of_data):
        # No guess builds on another, since a == b + c and b == a + d would leave only zeros.
        usable = (total for total in sums if not any(term in beside[name] or term in guesses for term in total.names))
        if name not in terms and (total := next(usable, None)) is not None:
            guesses[name] = total
            terms |= total.names
    return [(equal(symbol(name), total),) for name, total in guesses.items()]


def requirement_text(analysis: Analysis, fact: Constraint) -> str:
    """A requirement with its node and, where that says more, all that the model allows of its one size."""
    text = f"{fact} of {describe(fact.node, fact.op)}"
    allowed = result_of(analysis).allowed.get(min(fact.names)) if len(fact.names) == 1 else None
    return f"{text} (in all, {allowed})" if allowed and allowed.summarizes and str(allowed) != str(fact) else text


def nearest_text(analysis: Analysis, sizes: Mapping[str, int]) -> str:
    """The end of a message that refuses sizes."""
    given = {name: sizes[name] for name in result_of(analysis).start.names if name in sizes}
    changed = {name: size for name, size in (analysis.nearest_sizes(given) or {}).items() if size != given[name]}
    return f"; the nearest sizes that work have {sizes_text(changed).removeprefix(' at ')}" if changed else ""


def input_symbols(analysis: Analysis) -> list[str]:
    """The names of the sizes that a caller chooses, in the order of the inputs."""
    names = names_in(*analysis.inputs.values())
    names += [name for fact in (*analysis.given, *analysis.requirements) for name in sorted(fact.names)]
    return list(dict.fromkeys(names))


def checked_sizes(sizes: Mapping[str, int] | None, analysis: Analysis) -> dict[str, int]:
    if sizes is None:
        return {}
    refuse_unknown(sizes, dict.fromkeys(input_symbols(analysis)), "input size")
    return {name: natural(size, f"the size {name!r}") for name, size in sizes.items()}


def refuse_unknown(given: object, names: Collection[str], noun: str) -> None:
    """Raises unless `given` is a mapping whose keys are all among `names`."""
    if not isinstance(given, Mapping):
        raise ShapeError(f"{noun}s are given as a dict by name, not as a {type(given).__name__}")
    for name in given:
        if name not in names:
            raise BindingNameError(f"the model has no {noun} {name!r}{nearest(name, names)}")


def natural(number: object, what: str, *, least: int = 0) -> int:
    if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < least:
        raise ShapeError(f"{what} must be an integer of {least} or more, not {number!r}")
    return int(number)
