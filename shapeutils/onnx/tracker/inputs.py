"""The inputs of a model that is being edited, and the options that speak of them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from onnx import ModelProto, ValueInfoProto

from shapeutils.algebra import as_shape
from shapeutils.context import PartialShape
from shapeutils.engine.inputs import Start, with_shape
from shapeutils.errors import ModelError
from shapeutils.onnx.dtypes import to_onnx_dtype
from shapeutils.onnx.inference import read_inputs
from shapeutils.onnx.read.declared import innermost_tensor
from shapeutils.onnx.read.protos import read_type, write_type
from shapeutils.options import Options
from shapeutils.symbolic import Dim, parse_conditions
from shapeutils.types import ValueType
from shapeutils.values.model import UNKNOWN, Tensor, from_type, map_sizes, sizes_in, to_type


@dataclass
class Inputs:
    declared: dict[str, ValueInfoProto]
    """As the caller declared them. `annotate` writes the options into the model's, whose names may so be gone."""
    options: Options
    is_growing: bool = False
    """Whether the model began empty, so that the options may name what has not come yet."""

    @classmethod
    def of(cls, model: ModelProto, options: Options, *, is_growing: bool = False) -> Inputs:
        options = options.copy()
        if "assume" in options:
            options["assume"] = [options["assume"]] if isinstance(options["assume"], str) else [*options["assume"]]
        return cls({info.name: deepcopy(info) for info in model.graph.input}, options, is_growing)

    def declaration(
        self, name: str, shape: Any, dtype: Any, *, is_new: bool
    ) -> tuple[ValueInfoProto, PartialShape | None]:
        """An input's entry in the file, and its shape with any formulas. `shape` may be a whole type."""
        old = None if is_new else self.declared.get(name)
        info, value = (deepcopy(old), read_type(old.type)) if old else (ValueInfoProto(name=name), UNKNOWN)
        if isinstance(shape, ValueType):
            value = with_shape(name, from_type(shape), shape.shape) if hasattr(shape, "shape") else from_type(shape)
        elif shape is not None or dtype is None:
            value = with_shape(name, value, shape)
        elif override := as_shape((self.options.get("inputs") or {}).get(name)):
            formulas = {str(dim): dim for dim in override if isinstance(dim, Dim) and not dim.name}
            value = map_sizes(value, lambda dim: formulas.get(dim.name or "", dim))
        if dtype is not None and isinstance(value, Tensor):
            value = value._replace(dtype=to_onnx_dtype(dtype))
        info.ClearField("type")
        if not write_type(to_type(value), info.type, lambda dim: dim.name or str(dim)):
            raise ModelError(f"the new input {name!r} needs a dtype")
        return info, innermost_tensor(value).dims

    def declare(self, info: ValueInfoProto, shape: PartialShape | None = None) -> Callable[[], None]:
        """A new declaration ends an override that `inputs=` made of the old one. Returns what undoes it.

        `info` holds a formula only as a name, so a `shape` that has one is kept as an override.
        """
        name, old, options = info.name, self.declared.get(info.name), self.options

        def undo() -> None:
            self.options = options
            del self.declared[name]
            self.declared.update({name: old} if old else {})

        self.declared[name] = info
        if old and name in (overrides := options.get("inputs") or {}):
            self.options = {**options, "inputs": {key: shape for key, shape in overrides.items() if key != name}}
        if shape and any(isinstance(dim, Dim) and not dim.name for dim in shape):
            self.options = {**self.options, "inputs": {**(self.options.get("inputs") or {}), name: shape}}
        return undo

    def as_declared(self, infos: Iterable[ValueInfoProto]) -> list[ValueInfoProto]:
        return [self.declared.get(info.name, info) for info in infos]

    def start(
        self, infos: Iterable[ValueInfoProto], initializers: Container[str], ir_version: int
    ) -> tuple[Start, frozenset[str]]:
        infos = self.as_declared(infos)
        return read_inputs(infos, initializers, ir_version, **self.applicable(infos, initializers, ir_version))

    def applicable(self, infos: list[ValueInfoProto], initializers: Container[str], ir_version: int) -> Options:
        """The options, less the parts for which there is no input or no dim."""
        options, present = self.options.copy(), {info.name for info in infos}
        options["inputs"] = _only(options.get("inputs"), present)
        options["values"] = _only(options.get("values"), present)
        facts = options.get("assume", ())
        if options.get("sizes") or (facts and self.is_growing):
            plain: Options = {**options, "sizes": None, "values": None, "assume": ()}
            names = set(read_inputs(infos, initializers, ir_version, **plain)[0].names)
            options["sizes"] = sizes = _only(options.get("sizes"), names)
            names.update(map(str, sizes.values()) if isinstance(sizes, dict) else ())
            if self.is_growing:
                options["assume"] = [fact for fact in facts if all(c.names <= names for c in parse_conditions(fact))]
        return options

    def extend(self, start: Start, info: ValueInfoProto, taken: Container[str]) -> list[str] | None:
        """Adds a new input to `start` and gives its new sizes, unless that could change what the others mean."""
        if any(self.options.get(key) for key in ("inputs", "sizes", "values", "assume")):
            return None
        alone, _ = read_inputs([info], (), 0)
        written = {name for dim in sizes_in(read_type(info.type)) for name in dim.names}
        # A nameless dim is called `x_dim0`, or otherwise if some input has a dim of that name.
        if any(name in taken and (name not in written or "_dim" in name) for name in alone.names):
            return None
        sizes = [name for name in alone.names if name not in taken]
        start.inputs.update(alone.inputs)
        start.names.extend(sizes)
        start.as_declared |= alone.as_declared
        return sizes


def _only(option: Any, names: Container[str]) -> Any:
    """What is no dict stays, for `read_inputs` to refuse."""
    return {name: option[name] for name in option if name in names} if isinstance(option, Mapping) else option
