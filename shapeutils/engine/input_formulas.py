"""Input dims that are formulas over other input dims.

A file can hold such a dim only as a name. So it is named by its text from the start, and a given fact says what that
name equals, just as `assume=` would: `'2*n' == 2*n`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from shapeutils.engine.findings import Constraint
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size, equal, parse_conditions, symbol
from shapeutils.symbolic.division import solved_name
from shapeutils.values.model import Value, map_sizes, sizes_in


def name_formulas(inputs: dict[str, Value], names: Iterable[str]) -> dict[str, Dim]:
    """Turns each formula in the inputs of these names into a name. Gives the formulas by those names."""
    formulas: dict[str, Dim] = {}
    for name in names:
        if found := {str(dim): dim for dim in sizes_in(inputs[name]) if not dim.name}:
            inputs[name] = map_sizes(inputs[name], lambda dim: dim if dim.name else symbol(str(dim)))
            formulas |= found
    return formulas


def stated_formulas(facts: Iterable[str], names: Collection[str]) -> dict[str, Dim]:
    """The dims of a file that the facts equate with their own text, as `'2*n' == 2*n` does."""
    formulas = {}
    for condition in [condition for fact in facts for condition in parse_conditions(fact)]:
        for name in sorted(condition.names.intersection(names)) if condition.relation == "==" else ():
            for formula in symbol(name) - condition.size, symbol(name) + condition.size:
                if isinstance(formula, Dim) and not formula.name and str(formula) == name:
                    formulas[name] = formula
    return formulas


def determined(formulas: Mapping[str, Dim], names: Iterable[str]) -> tuple[dict[str, Dim], list[str]]:
    """The formulas whose names all follow from the inputs' shapes, and the names that follow only from a formula.

    `2*k` tells `k`. But `(k + 1)//2` does not, so unless another dim does, it stays a name of its own.
    """
    known, solved = {*names} - formulas.keys(), list[str]()
    count = -1
    while count < len(solved):
        count = len(solved)
        for formula in formulas.values():
            if name := solved_name(formula, known):
                known.add(name)
                solved.append(name)
    return {text: formula for text, formula in formulas.items() if formula.names <= known}, solved


def following(formulas: Mapping[str, Dim], sizes: Mapping[str, Size]) -> dict[str, Size]:
    """The number or the new name of each formula, once `sizes` has fixed or renamed some of its names."""
    found: dict[str, Size] = {}
    for text, formula in formulas.items():
        if text not in sizes and (size := formula.evaluate(sizes)) != formula:
            if isinstance(size, int) and not 0 <= size < 2**63:
                raise ShapeError(f"the input dim {text} would be {size} at the given sizes")
            found[text] = size if isinstance(size, int) or size.name else symbol(str(size))
    return found


def renamed(formulas: Mapping[str, Dim], fixed: Mapping[str, Size]) -> dict[str, Dim]:
    """The formulas that are left once some names are fixed or renamed."""
    pairs = [(symbol(text).evaluate(fixed), formula.evaluate(fixed)) for text, formula in formulas.items()]
    return {
        str(dim.name): size for dim, size in pairs if isinstance(dim, Dim) and isinstance(size, Dim) and dim != size
    }


def equations(formulas: Mapping[str, Dim], fixed: Mapping[str, Size]) -> list[Constraint]:
    facts = []
    for text, formula in formulas.items():
        condition = equal(symbol(text).evaluate(fixed), formula.evaluate(fixed))
        if condition.holds({}) is False:
            raise ShapeError(f"the input dim {text} cannot be {symbol(text).evaluate(fixed)} at the given sizes")
        if condition.names:
            facts.append(Constraint((condition,)))
    return facts
