"""Builds operators of which each feeds the next."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from shapeutils.testing.strategies._builder import DOMAINS, STEPS, Builder, RecipeStep
from shapeutils.testing.strategies._graph import Value
from shapeutils.testing.strategies._probe import Rejected, names_read

_TRIES = 6
_LEAST_RUNS = 2
_BODY = "Add", "Mul", "Relu", "Transpose", "Identity"


def add_chain(b: Builder, ops: Sequence[str]) -> int:
    """Adds as many of the operators as it can, in order, and says how many."""
    links: list[Value] = []
    for op in ops:
        if (link := _add_link(b, op, links[-1] if links else None)) is None:
            return len(links)
        links.append(link)
    read = names_read(b.nodes) | {links[-1].name}
    b.nodes = [node for node in b.nodes if node.op_type != "Constant" or node.output[0] in read]
    if links[:-1] and not b.textbook and b.chance(0.15):
        # An inner value becomes an output, so that a rewrite must keep it or leave the chain alone.
        b.shown.add(b.pick(*links[:-1]).name)
    return len(links)


def _add_link(b: Builder, op: str, previous: Value | None) -> Value | None:
    outer = b.dtype
    is_number = previous and previous.kind == "tensor" and previous.dtype.kind in "fiu"
    own = previous.dtype if previous and is_number else outer
    try:
        for attempt in range(_TRIES):
            b.dtype = "float32" if attempt % 2 else own  # the scale of quantised data does not have the data's dtype
            with suppress(Rejected), b.attempt():
                start = len(b.nodes)
                b.take(_step(b, op, attempt), previous)
                return _result(b, op, previous, start)
        return None
    finally:
        b.dtype = outer


def _step(b: Builder, op: str, attempt: int) -> RecipeStep:
    shares = {"sized": 0.9 if attempt < 2 else 0.3, "usual": 1 if b.textbook and attempt < 3 else 0.35, "same": 0.15}
    form = next((f"{kind}_{op}" for kind, share in shares.items() if f"{kind}_{op}" in STEPS and b.chance(share)), op)
    body = [RecipeStep(b.pick(*_BODY), b.between(1, 255)) for _ in range(2 * STEPS[op].nests)]
    return RecipeStep(form, b.between(1, 255), tuple(body))


def _result(b: Builder, op: str, previous: Value | None, start: int) -> Value:
    """The output of the last new node of this operator, if that reads what it should."""
    prefix, _, name = op.rpartition(".")
    nodes = [node for node in b.nodes[start:] if (node.domain, node.op_type) == (DOMAINS[prefix], name)]
    if not nodes:
        raise Rejected("no such node")
    read = names_read(nodes[-1:])
    if previous and previous.name not in read:
        raise Rejected("it does not read the value before it")
    if not previous and not b.wishes.are_met_by([b.values[name] for name in read if name in b.inputs]):
        raise Rejected("it reads no input of the wanted rank and dtype")
    result = b.values[nodes[-1].output[0]]
    # An empty tensor would show no fault of a rewrite, and kills some kernels.
    b.live = [run for run in b.live if result.kind != "tensor" or np.size(result.contents[run])]
    if len(b.live) < _LEAST_RUNS:
        raise Rejected("it is empty")
    return result
