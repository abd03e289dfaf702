"""Asks an analysis everything that a user can, since most of it is worked out only on demand."""

from contextlib import suppress

from shapeutils import ShapeError


def ask_everything(analysis, explained=20):
    """Returns the answers as text. Only `evaluate` may refuse, for sizes that divide by zero or overflow."""
    answers = [analysis, *analysis.values(), *analysis.inputs.values(), *analysis.outputs.values()]
    answers += [*analysis.problems, *analysis.unknowns, *analysis.requirements, *analysis.assumptions]
    answers += [analysis.unverified, *[type_ for types in analysis.subgraphs.values() for type_ in types.values()]]
    for name in [*analysis][-explained:]:
        answers += [analysis.explain(name), analysis.producer(name)]
    shapes = [getattr(type_, "shape", None) or () for type_ in analysis.inputs.values()]
    names = [dim.name for shape in shapes for dim in shape if not isinstance(dim, int)]
    for size in (0, 3, 2**40):
        sizes = dict.fromkeys(names, size)
        answers += [constraint.holds(sizes) for constraint in (*analysis.requirements, *analysis.assumptions)]
        with suppress(ShapeError):
            answers += analysis.evaluate(sizes).values()
    return [str(answer) for answer in answers]
