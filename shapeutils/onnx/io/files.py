"""Reading and writing model files."""

from __future__ import annotations

import errno
import filecmp
import itertools
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from onnx import ModelProto

from shapeutils.errors import ModelError
from shapeutils.file_kinds import HEAD, encoding_of, refuse_foreign, saved_model_file
from shapeutils.onnx.errors import MissingModelError, ModelTypeError
from shapeutils.onnx.io.external import folder_of, inside, locations, real_folders
from shapeutils.onnx.io.formats import WANTED, decode, encode
from shapeutils.onnx.io.onnx_ir import IrModel, from_ir, is_ir_model
from shapeutils.onnx.io.transaction import Transaction, transaction

ModelSource: TypeAlias = ModelProto | bytes | str | os.PathLike[str] | IrModel

_PROTOBUF_LIMIT = 2**31


def load_model(source: ModelSource, *, weights: bool = True) -> tuple[ModelProto, Path | None]:
    """The model without its external data, and the folder that holds that data if that is known.

    A caller that needs no `weights` spares an onnx-ir model the copying of its large tensors.
    """
    if isinstance(source, ModelProto):
        return source, None
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(bytes(source), "the data"), None
    if is_ir_model(source):
        return from_ir(source, weights=weights)
    if not isinstance(source, str | os.PathLike):
        raise ModelTypeError(f"a model is a ModelProto, its bytes or a path, not {type(source).__name__}")
    name = os.fsdecode(source)
    if not name or "\0" in name:
        raise ModelError(f"{name!r} is no path to a model")
    path = Path(name)
    try:
        return decode(_read(path), str(path), path.suffix), folder_of(path)
    except FileNotFoundError:
        raise MissingModelError(f"{path}: no such file") from None
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path) -> bytes:
    if path.is_dir():
        if saved_model_file(path):
            raise ModelError(f"{path} is a folder with a TensorFlow SavedModel, not an ONNX model")
        models = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == ".onnx")
        raise ModelError(f"{path} is a folder, not a model file" + (f"; did you mean {models[0]}?" if models else ""))
    with path.open("rb") as file:
        is_too_large = os.fstat(file.fileno()).st_size >= _PROTOBUF_LIMIT
        if is_too_large or not encoding_of(path.suffix):  # a checkpoint of gigabytes is refused by its first bytes
            refuse_foreign(file.peek(HEAD)[:HEAD], str(path), WANTED)
        if is_too_large:
            raise ModelError(f"{path} is over 2 GB, which no ONNX file can be; it may be a model's external data")
        if not path.is_file():
            return file.read(_PROTOBUF_LIMIT)
    return path.read_bytes()


def save_model(
    model: ModelProto,
    path: str | os.PathLike[str],
    source_folder: Path | None = None,
    original: str | os.PathLike[str] | None = None,
) -> list[str]:
    """Writes a model in the format of the path's extension. On any failure, all files stay as they were.

    External data in `source_folder` is copied if `path` lies elsewhere: onnx follows neither `..` nor links. Returns
    the locations of the data that could not go along. A new file is no more open than the `original` model's.
    """
    path = Path(path)
    try:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        if not path.parent.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, f"there is no folder {path.parent}")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(encode(model, path.suffix))
            return [] if path == Path(os.devnull) else list(locations(model))
        mode = (os.stat(original).st_mode | 0o600) & 0o666 if original and os.path.isfile(original) else 0o666
        return _save(model, path, source_folder, mode)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror or error}") from None


def _save(model: ModelProto, path: Path, source_folder: Path | None, mode: int) -> list[str]:
    entries, target = locations(model), Path(os.path.realpath(path))
    sources = _data_to_copy(entries, source_folder, path)
    absent = [location for location, source in sources.items() if source is None]
    refuse_other_data(absent, source_folder, target)
    reserved = {target, *[target.parent / location for location in absent]}
    with transaction() as files, ExitStack() as restore:
        for location, source in sources.items():
            name = _copy_beside(target, source, location, reserved, files) if source else location
            for entry in entries[location]:
                restore.callback(setattr, entry, "value", location)
                entry.value = name
        files.commit(target, encode(model, path.suffix), mode)
    return absent


def _data_to_copy(names: Iterable[str], source_folder: Path | None, path: Path) -> dict[str, Path | None]:
    """The data that a model at `path` would not find by itself: for each location its file, or None if it is absent."""
    folder = folder_of(path)
    sources: dict[str, Path | None] = {}
    for location in names:
        is_present = source_folder is not None and os.path.isfile(source_folder / location)
        source = inside(source_folder, location) if source_folder and is_present else None
        if source_folder and is_present and path.exists() and path.samefile(source_folder / location):
            raise ModelError(f"cannot write {path}: it holds the model's external data")
        if source_folder and real_folders(source_folder) == real_folders(folder):
            continue
        if len(real_folders(folder)) > 1:  # the link and the real file would each read the data beside itself
            raise ModelError(
                f"cannot write {path}: it is a link into another folder, and the model has external data; "
                f"write to {os.path.realpath(path)} or to a new file"
            )
        # Data that only a linked model may reach is out of bounds for a plain file beside that link.
        if source_folder and source_folder.resolve() == folder.resolve() and source in (None, inside(folder, location)):
            continue
        if is_present and source is None:
            raise ModelError(
                f"cannot write {path}: the external data {location!r} leads out of the model's folder, so it is "
                f"not copied; write the output in {source_folder}"
            )
        sources[location] = source
    return sources


def refuse_other_data(names: Iterable[str], source_folder: Path | None, target: Path) -> None:
    """For data that does not go along with a model: raises if the file `target` would read other data in its place."""
    if source_folder and target.parent in real_folders(source_folder):
        return
    for location in names:
        found = target.parent / location
        is_own = source_folder and _have_same_bytes(source_folder / location, found)
        if (os.path.exists(found) or found == target) and not is_own:
            raise ModelError(
                f"cannot write {target}: the model's external data {location!r} cannot be copied along, and the model "
                f"would read {found} in its place; give both models by their paths, with the data beside the original"
            )


def _copy_beside(target: Path, source: Path, location: str, reserved: set[Path], files: Transaction) -> str:
    """Returns the location of the copy: the old one, unless that is taken by a file with other bytes."""
    folder = target.parent
    spares = (f"{target.name}.{number}.data" if number else f"{target.name}.data" for number in itertools.count())

    def serves(name: str) -> bool:
        copy = folder / name
        if inside(folder, name) != copy or copy in reserved or any(parent.is_file() for parent in copy.parents):
            return False
        try:
            files.copy(source, copy)
        except FileExistsError:  # onnx refuses data that has several hard links
            return copy.stat().st_nlink == 1 and _have_same_bytes(source, copy)
        return True

    return next(filter(serves, itertools.chain([location], spares)))


def _have_same_bytes(a: Path, b: Path) -> bool:
    filecmp.clear_cache()  # it takes a file with its old size and time for unchanged
    return os.path.isfile(a) and os.path.isfile(b) and filecmp.cmp(a, b, shallow=False)
