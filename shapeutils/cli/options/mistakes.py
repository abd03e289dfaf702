"""Notices an `--input` that is valid, but where `--value` or `--size` was probably meant."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence

from shapeutils.checking.observed import names_in
from shapeutils.checking.report import counted
from shapeutils.cli.options.spellings import BOOLEANS, InputShape
from shapeutils.symbolic import Dim
from shapeutils.types import DType, ValueType, dtype_name, innermost


def typed(flag: str, name: str, *items: object) -> str:
    """An option as one would type it into a shell."""
    return f"{flag} {shlex.quote(name + '=' + ','.join(map(str, items)))}"


def mistaken_inputs(
    declared: Mapping[str, ValueType], inputs: Mapping[str, InputShape], sizes: Mapping[str, int | str]
) -> Iterator[str]:
    having: dict[str, list[str]] = {}
    for name, type_ in declared.items():
        for dim_name in inputs.get(name, names_in(type_)):
            if isinstance(dim_name, str):
                having.setdefault(dim_name, []).append(name)
    for name, shape in inputs.items():
        if _looks_like_a_value(declared[name], shape):
            dims = ", ".join(map(str, shape))
            yield f"--input gives {name!r} the shape [{dims}]; for its contents, write {typed('--value', name, *shape)}"
            continue
        old_shape = innermost(declared[name]).shape or ()
        for old, new in zip(old_shape, shape) if len(old_shape) == len(shape) else ():
            shared = old.name if isinstance(old, Dim) else None
            if shared is None or new == shared or (new is not None and sizes.get(shared) == sizes.get(str(new), new)):
                continue
            if others := [other for other in dict.fromkeys(having.pop(shared, ())) if other != name]:
                yield _split_dim(shared, new, name, others)


def _split_dim(dim: str, new: int | str | None, changed: str, others: Sequence[str]) -> str:
    rest = f" and {counted(len(others) - 1, 'other input')}" if len(others) > 1 else ""
    advice = typed("--size", dim, "SIZE" if new is None else new)
    return f"--input changes {dim!r} in {changed!r}, but not in {others[0]!r}{rest}; {advice} changes it in all inputs"


def _looks_like_a_value(type_: ValueType, shape: InputShape) -> bool:
    """`flag=true`, or as many numbers as a scalar or a fixed vector has elements: `rate=16000`, `target=2,3`."""
    if shape and all(str(dim).lower() in BOOLEANS for dim in shape):
        return True
    tensor = innermost(type_)
    if not all(isinstance(dim, int) for dim in shape) or not shape or tensor.shape not in ((), (len(shape),)):
        return False
    if tensor.shape == (1,):  # this may well be a new length
        return tensor.dtype == DType.BOOL or ("int" in dtype_name(tensor.dtype) and shape != [1])
    return tensor.shape != () or len(shape) == 1
