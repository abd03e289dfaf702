"""Reading the test data that model zoos keep beside a model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, numpy_helper

from shapeutils.checking.archives import read_npz
from shapeutils.errors import BindingNameError, BindingTypeError, ShapeError
from shapeutils.onnx.io.external import read_external
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.binding import refuse_missing
from shapeutils.onnx.runtime.conversion import convert
from shapeutils.onnx.runtime.fitting import Fitter
from shapeutils.onnx.runtime.graphs import declared_types
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType, ValueType, map_dims

_NUMBERED = re.compile(r"(input|output)_(\d+)", re.IGNORECASE)
_READERS: dict[type, tuple[Any, Any]] = {
    TensorType: (TensorProto, numpy_helper.to_array),
    SequenceType: (SequenceProto, numpy_helper.to_list),
    OptionalType: (OptionalProto, numpy_helper.to_optional),
    MapType: (MapProto, numpy_helper.to_dict),
}


@dataclass(eq=False)
class _Item:
    """A stored value. A .pb file does not say what it holds, so `readings` has a name and a value for each kind."""

    label: str
    role: str
    number: int
    readings: dict[type, tuple[str, Any]]

    def reading(self, type_: ValueType) -> tuple[str, Any] | None:
        if isinstance(type_, OptionalType) and OptionalType not in self.readings:
            return self.reading(type_.element)
        return self.readings.get(type(type_))

    def value(self, name: str, type_: ValueType, fitter: Fitter) -> Any:
        where = f"{self.label} as {self.role} {name!r}"
        reading = self.reading(type_)
        if reading is None:
            raise BindingTypeError(f"{where}: expected {type_}, got another kind of value")
        value = convert(reading[1], type_, where)
        fitter.fit(value, type_, where)
        return value

    def fits(self, type_: ValueType) -> bool:
        try:
            self.value("", type_, Fitter())
        except ShapeError:
            return False
        return True


def load_test_data(folder: str | os.PathLike[str], model: ModelSource) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and the expected outputs in a folder of `input_*.pb`, `output_*.pb` or .npz files, or in one .npz.

    Each value is checked against the model's declaration of the input or output that it is matched to.

    It gives two dicts by name. A `.pb` file may hold a tensor, a sequence, a map or an optional. A key in a .npz is a
    value's name, `input_N` or `output_N`, or `inputs` or `outputs` for stacked arrays. Pickled arrays are refused. A
    value that does not fit raises one of the errors of `bind`.

    A stored value goes to the input or output that is the first of these:

    1. the one of its name;
    2. the only one;
    3. the only one left that fits its dtype and shape;
    4. the one at its number, where `input_10` comes after `input_9`.
    """
    proto = load_model(model)[0]
    graph, declared, blank = proto.graph, declared_types(proto)[()], TensorType(0, None)
    inputs = {info.name: declared[info.name] for info in graph.input}
    # Exporters give outputs' dims names that are not true.
    outputs = {info.name: map_dims(declared.get(info.name, blank), lambda _: None) for info in graph.output}
    defaults = {tensor.name for tensor in graph.initializer}
    required = {name: type_ for name, type_ in inputs.items() if name not in defaults}
    items = sorted(_read_items(Path(folder), inputs, outputs), key=lambda item: item.number)
    if not items:
        raise ShapeError(f"{os.fspath(folder)} holds no input_*.pb, output_*.pb or .npz file")
    fitter, found = Fitter(), []
    for role, types, usual in (("input", inputs, required), ("output", outputs, outputs)):
        matched = _match([item for item in items if item.role == role], types, list(usual))
        found.append({name: matched[name].value(name, types[name], fitter) for name in types if name in matched})
    refuse_missing(found[0], required)
    return found[0], found[1]


def _match(items: list[_Item], types: Mapping[str, ValueType], usual: list[str]) -> dict[str, _Item]:
    """By name, else as the only one, else by a unique fit, else by number. `usual` are those without a default."""
    matched: dict[str, _Item] = {}

    def assign(name: str, item: _Item) -> None:
        if matched.setdefault(name, item) is not item:
            raise BindingNameError(f"{matched[name].label} and {item.label} both stand for {item.role} {name!r}")

    def left() -> list[_Item]:
        return [item for item in items if item not in matched.values()]

    for item in items:
        for name, type_ in types.items():
            if name and (item.reading(type_) or ("",))[0] == name:
                assign(name, item)
    targets = usual if len(left()) <= len(set(usual) - set(matched)) else list(types)
    fits = {item: [name for name in targets if len(targets) == 1 or item.fits(types[name])] for item in left()}
    for _ in fits:
        for item in left():
            if len(free := [name for name in fits[item] if name not in matched]) == 1:
                assign(free[0], item)
    unmatched = [name for name in targets if name not in matched]
    if len(unmatched) == len(left()):
        return matched | dict(zip(unmatched, left()))
    for item in left():
        if item.number >= len(targets):
            raise BindingNameError(f"{item.label} matches no {item.role}; the model has {list(targets)}")
        assign(targets[item.number], item)
    return matched


def _read_items(path: Path, inputs: Mapping[str, ValueType], outputs: Mapping[str, ValueType]) -> Iterator[_Item]:
    try:
        for file in [path] if path.is_file() else sorted(path.iterdir()):
            numbered = _NUMBERED.fullmatch(file.stem)
            if file.suffix.lower() == ".npz" and not file.name.startswith("._"):
                yield from _read_npz(file, inputs, outputs)
            elif file.suffix.lower() == ".pb" and numbered:
                yield _Item(file.name, numbered[1].lower(), int(numbered[2]), _read_pb(file))
    except OSError as error:
        raise ShapeError(f"cannot read {error.filename or path}: {error.strerror or error}") from None


def _read_pb(file: Path) -> dict[type, tuple[str, Any]]:
    data, readings = file.read_bytes(), {}
    for kind, (message, to_python) in _READERS.items():
        try:
            proto = message.FromString(data)
            size = proto.ByteSize()
            proto.DiscardUnknownFields()
            if kind is TensorType and proto.data_location == TensorProto.EXTERNAL:
                raw = read_external(proto, file.parent)
                proto = TensorProto(name=proto.name, data_type=proto.data_type, dims=proto.dims, raw_data=raw)
            elif proto.ByteSize() != size or not data:
                continue
            readings[kind] = proto.name, to_python(proto)
        except (DecodeError, ValueError, TypeError, LookupError):
            continue
    if not readings:
        raise ShapeError(f"{file} holds no ONNX tensor, sequence, map or optional")
    return readings


def _read_npz(file: Path, inputs: Mapping[str, ValueType], outputs: Mapping[str, ValueType]) -> Iterator[_Item]:
    arrays = read_npz(file)
    of_file = _NUMBERED.fullmatch(file.stem)
    usual_role = "output" if file.name.lower().startswith("output") else "input"
    for position, (key, array) in enumerate(arrays.items(), int(of_file[2]) if of_file else 0):
        label, role, number = f"{file.name}[{key!r}]", usual_role, position
        if key in inputs or key in outputs:
            role = role if key in inputs and key in outputs else "input" if key in inputs else "output"
        elif key in ("inputs", "outputs") and array.ndim:  # the old zoo stacked them
            for index, part in enumerate(array):
                yield _Item(f"{label}[{index}]", key[:-1], index, {TensorType: ("", np.asarray(part))})
            continue
        elif numbered := _NUMBERED.fullmatch(key):
            role, number = numbered[1].lower(), int(numbered[2])
        yield _Item(label, role, number, {TensorType: (key, array)})
