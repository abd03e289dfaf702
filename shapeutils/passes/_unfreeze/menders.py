"""The functions that may change a node before it is inferred, by its operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from onnx import NodeProto

from shapeutils.passes._unfreeze.rebuilder import Rebuilder

Mender: TypeAlias = Callable[[Rebuilder, NodeProto], None]
MENDERS: defaultdict[str, list[Mender]] = defaultdict(list)


def mender(*operators: str) -> Callable[[Mender], Mender]:
    """The menders of one operator run in the order in which they are defined, until one changes its operator."""

    def register(function: Mender) -> Mender:
        for op in operators:
            MENDERS[op].append(function)
        return function

    return register
