import io
import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from shapeutils import ModelError, infer_shapes_path
from shapeutils.onnx.io.external import read_external
from shapeutils.onnx.io.files import load_model, save_model

TEXT = """<ir_version: 8, opset_import: ["" : 17]>
g (float[n, 3] x) => (float[n, 3] y) { y = Add (x, w) }"""
EXTENSIONS = [".onnx", ".ONNX", ".onnxtxt", ".OnnxTxt", ".textproto", ".json", ".JSON", ""]
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and resource limits")


def adder(weight=0.25):
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer.append(numpy_helper.from_array(np.full(3, weight, np.float32), "w"))
    return model


def with_external_data(folder, weight=2, location="w.bin"):
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(adder(weight), folder / "m.onnx", save_as_external_data=True, location=location, size_threshold=0)
    return load_model(folder / "m.onnx")


def weight_in(path):
    """The weight as onnx and onnxruntime both load it."""
    (y,) = onnxruntime.InferenceSession(str(path)).run(None, {"x": np.zeros((1, 3), np.float32)})
    assert (numpy_helper.to_array(onnx.load(path).graph.initializer[0]) == y).all()
    return y[0, 0]


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, b"")
    return buffer.getvalue()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_round_trips_by_path_and_as_bytes(tmp_path, extension):
    path = tmp_path / f"mon modèle{extension}"
    save_model(adder(), path, None)
    for source, folder in (path, tmp_path), (str(path), tmp_path), (path.read_bytes(), None):
        model, found = load_model(source)
        assert found == folder
        assert onnx.printer.to_text(model) == onnx.printer.to_text(adder())
    assert path.read_bytes()[:1] == {".onnxtxt": b"<", ".textproto": b"i", ".json": b"{"}.get(extension.lower(), b"\b")


@pytest.mark.parametrize("name", ["m.onnx", "m.json", "m.onnxtxt", "m.pbtxt", "m.bin"])
@pytest.mark.parametrize("extension", [".onnx", ".onnxtxt", ".textproto", ".json"])
def test_a_wrong_extension_does_no_harm(tmp_path, extension, name):
    save_model(adder(), tmp_path / f"saved{extension}")
    model, _ = load_model((tmp_path / f"saved{extension}").rename(tmp_path / name))
    assert onnx.printer.to_text(model) == onnx.printer.to_text(adder())


def test_a_proto_is_returned_as_it_is():
    model = adder()
    assert load_model(model)[0] is model


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_as_other_systems_save_it(encoding, newline):
    data = f"# é\n\n{TEXT}".replace("\n", newline).encode(encoding)
    assert load_model(data)[0] == onnx.parser.parse_model(TEXT)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b" \n", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (adder().SerializeToString()[:40], "truncated"),
        (zipped("archive/data.pkl"), "is a PyTorch checkpoint"),
        (zipped("notes.txt"), "zip archive"),
        (pickle.dumps({"weight": 1}), "pickle"),
        (b'\x10\0\0\0\0\0\0\0{"w": {}}', "safetensors"),
        (b"<!DOCTYPE html><html>", "web page"),
        (numpy_helper.from_array(np.ones(2)).SerializeToString(), "holds no graph"),
        (b"name,age\n", "is a text file"),
        (b"\xff\xfd\0\1\2", "not an ONNX model"),
        (b'{"hidden_size": 4}', "not a valid model in JSON.*hidden_size"),
        (b'{"graph": {"node": [{"opp": 1}]}}', 'in JSON: Message type "onnx.NodeProto" has no field named "opp"'),
        (b"{}", "holds no graph"),
        (b"graph { nod {} }", "not a valid model in text protobuf.*nod"),
        (TEXT.replace("w)", "w").encode(), r"not a valid model in ONNX text: line 2, column \d+"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_gets_one_line_that_says_what_it_is(tmp_path, data, message):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(ModelError, match=rf"m\.onnx.*{message}") as error:
        load_model(tmp_path / "m.onnx")
    assert "\n" not in str(error.value)


def test_an_ort_file_is_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(adder().SerializeToString(), options)
    with pytest.raises(ModelError, match=r"ONNX Runtime \.ort file"):
        load_model(tmp_path / "m.ort")


def test_sources_that_are_no_files(tmp_path):
    save_model(adder(), tmp_path / "m.onnx")
    for source, message in (tmp_path, r"is a folder.*did you mean.*m\.onnx"), (3, "not int"), ("", "no path"):
        with pytest.raises(ModelError, match=message):
            load_model(source)
    with pytest.raises(FileNotFoundError, match="no such file") as error:
        load_model(tmp_path / "absent.onnx")
    assert isinstance(error.value, ModelError)


@pytest.mark.parametrize("extension", [".onnx", ".onnxtxt", ".textproto", ".json"])
def test_damaged_files_load_or_raise_a_model_error(tmp_path, extension):
    save_model(adder(), tmp_path / f"m{extension}")
    whole, rng, refused = (tmp_path / f"m{extension}").read_bytes(), random.Random(0), 0
    for _ in range(300):
        start = rng.randrange(len(whole))
        try:
            load_model(whole[:start] + rng.randbytes(rng.randrange(3)) + whole[start + rng.choice([1, 5, 9999]) :])
        except ModelError:
            refused += 1
    assert refused > 100


def external(dims=(2,), dtype=onnx.TensorProto.INT16, **entries):
    tensor = onnx.TensorProto(dims=dims, data_type=dtype, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in ({"location": "w.bin"} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (external(), b"0123"),
        (external(offset=6, length=4), b"6789"),
        (external(length=2**40), b"0123"),
        (external([3], onnx.TensorProto.INT4), b"01"),
        (external([0]), b""),
        (external(offset=7), None),
        (external(offset=-1), None),
        (external(offset="x"), None),
        (external(length=3), None),
        (external([2**40]), None),
        (external([-1, -1]), None),
        (external(dtype=onnx.TensorProto.STRING), None),
        (external(location="absent"), None),
        (external(location=""), None),
        (external(location="a\0b"), None),
    ],
)
def test_read_external(tmp_path, tensor, expected):
    (tmp_path / "w.bin").write_bytes(b"0123456789")
    assert read_external(tensor, tmp_path) == expected


@posix
def test_data_outside_the_folder_is_neither_read_nor_copied(tmp_path):
    model, folder = with_external_data(tmp_path / "in")
    (tmp_path / "other.bin").write_bytes(bytes(12))
    (folder / "out.bin").symlink_to(tmp_path / "other.bin")
    (folder / "alias.bin").symlink_to(folder / "w.bin")
    assert read_external(external(location="alias.bin"), folder) is not None
    for location in "../other.bin", tmp_path / "other.bin", "out.bin":
        assert read_external(external(location=location), folder) is None
        model.graph.initializer[0].CopyFrom(external(location=location))
        with pytest.raises(ModelError, match="leads out of the model's folder"):
            save_model(model, tmp_path / "copy.onnx", folder)


def in_a_hub_cache(root):
    """Both files are links into a sibling folder, where they have other names."""
    _, snapshot = with_external_data(root / "snapshot")
    (root / "blobs").mkdir()
    for name, blob in ("m.onnx", "a"), ("w.bin", "b"):
        (snapshot / name).rename(root / "blobs" / blob)
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    return snapshot / "m.onnx"


@posix
@pytest.mark.parametrize("output", ["elsewhere.onnx", "snapshot/beside.onnx"])
def test_a_model_in_a_hub_cache_is_read_and_written_elsewhere(tmp_path, output):
    model, folder = load_model(in_a_hub_cache(tmp_path))
    assert read_external(model.graph.initializer[0], folder) == np.full(3, 2, np.float32).tobytes()
    blobs = listing(tmp_path / "blobs")
    save_model(model, tmp_path / output, folder)
    assert weight_in(tmp_path / output) == 2
    assert listing(tmp_path / "blobs") == blobs


@posix
@pytest.mark.parametrize("change", ["the data leads elsewhere", "the model is no link"])
def test_links_that_the_runtime_does_not_follow_count_as_absent(tmp_path, change):
    path = in_a_hub_cache(tmp_path)
    if change == "the model is no link":
        (tmp_path / "blobs" / "a").replace(path)
    else:
        (tmp_path / "blobs" / "b").rename(tmp_path / "b")
        (tmp_path / "blobs" / "b").symlink_to(tmp_path / "b")
    model, folder = load_model(path)
    assert read_external(model.graph.initializer[0], folder) is None
    with pytest.raises(Exception, match="escapes model directory"):
        onnxruntime.InferenceSession(str(path))
    with pytest.raises(ModelError, match="leads out of the model's folder"):
        save_model(model, tmp_path / "copy.onnx", folder)


@pytest.mark.parametrize("location", ["w.bin", "weights/w.bin"])
def test_external_data_follows_the_model(tmp_path, location):
    model, folder = with_external_data(tmp_path / "in", location=location)
    assert not model.graph.initializer[0].raw_data
    for path in folder / "beside.onnx", folder / "m.onnx", tmp_path / "moved.onnx":
        save_model(model, path, folder)
        assert weight_in(path) == 2
        assert load_model(path)[0] == model


def test_data_of_constants_in_subgraphs_follows_too(tmp_path):
    model, folder = with_external_data(tmp_path / "in")
    constant = helper.make_node("Constant", [], ["c"], value=model.graph.initializer.pop())
    model.graph.node.append(helper.make_node("If", [], [], then_branch=helper.make_graph([constant], "b", [], [])))
    save_model(model, tmp_path / "m.onnx", folder)
    assert (tmp_path / "w.bin").read_bytes() == (folder / "w.bin").read_bytes()


def test_the_data_of_another_model_is_left_alone(tmp_path):
    model, folder = with_external_data(tmp_path / "in", weight=2)
    _, out = with_external_data(tmp_path / "out", weight=5)
    before = model.SerializeToString()
    for _ in range(2):
        save_model(model, out / "new.onnx", folder)
    assert (weight_in(out / "m.onnx"), weight_in(out / "new.onnx")) == (5, 2)
    assert set(listing(out)) == {"m.onnx", "w.bin", "new.onnx", "new.onnx.data"}
    assert model.SerializeToString() == before


def test_absent_weights_stay_absent(tmp_path):
    model, folder = with_external_data(tmp_path / "in")
    (folder / "w.bin").unlink()
    save_model(model, tmp_path / "m.onnx", folder)
    assert load_model(tmp_path / "m.onnx")[0] == model


@pytest.mark.parametrize(
    ("name", "message"), [("w.bin", "holds the model's external data"), ("", "is a folder"), ("no/m.onnx", "no folder")]
)
def test_bad_destinations(tmp_path, name, message):
    model, folder = with_external_data(tmp_path)
    before = listing(tmp_path)
    with pytest.raises(ModelError, match=message):
        save_model(model, tmp_path / name, folder)
    assert listing(tmp_path) == before


def test_text_syntax_that_would_lose_a_tensor_is_refused(tmp_path):
    model = adder()
    indices = numpy_helper.from_array(np.arange(3))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(model.graph.initializer.pop(), indices, [3]))
    with pytest.raises(ModelError, match="without loss"):
        save_model(model, tmp_path / "m.onnxtxt")


@posix
def test_a_write_that_fails_half_way_leaves_everything_as_it_was(tmp_path):
    resource = pytest.importorskip("resource")
    model, folder = with_external_data(tmp_path / "in", location="weights/w.bin")
    model.doc_string = "x" * 2**25
    (tmp_path / "m.onnx").write_bytes(b"old")
    before, limits = listing(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(ModelError, match="cannot write"):
            save_model(model, tmp_path / "m.onnx", folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert listing(tmp_path) == before


@posix
def test_links_modes_and_pipes_survive(tmp_path):
    real, link, pipe = (tmp_path / name for name in ("real.onnx", "link.onnx", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    save_model(adder(), link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, load_model(real)[0]) == (0o600, adder())

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save_model(adder(), pipe)
        assert load_model(reader.read())[0] == adder()
    assert pipe.is_fifo()


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode & 0o777


@posix
def test_private_files_stay_private_and_their_owners(tmp_path):
    _, folder = with_external_data(tmp_path / "in")
    for name, mode in ("m.onnx", 0o600), ("w.bin", 0o640):
        (folder / name).chmod(mode)
        if not os.geteuid():
            os.chown(folder / name, 4321, 8765)
    before = access(folder / "m.onnx")
    os.utime(folder / "m.onnx", (0, 0))
    infer_shapes_path(folder / "m.onnx")
    infer_shapes_path(folder / "m.onnx", tmp_path / "new.onnx")
    assert access(folder / "m.onnx") == before
    assert (folder / "m.onnx").stat().st_mtime > 0
    assert access(tmp_path / "w.bin") == access(folder / "w.bin")
    assert access(tmp_path / "new.onnx")[2] == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can act as two users")
def test_a_user_who_cannot_give_files_away():
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).chmod(0o777)
        model, folder = with_external_data(root / "in")
        (root / "m.onnx").touch()
        (root / "m.onnx").chmod(0o666)
        os.chown(folder / "w.bin", 0, 8765)
        (folder / "w.bin").chmod(0o664)
        before = access(root / "m.onnx")
        os.seteuid(4321)
        try:
            save_model(model, root / "m.onnx", folder)
        finally:
            os.seteuid(0)
        assert (access(root / "m.onnx"), weight_in(root / "m.onnx")) == (before, 2)
        assert access(root / "w.bin") == (4321, os.getegid(), 0o644)
        assert sorted(os.listdir(root)) == ["in", "m.onnx", "w.bin"]


@posix
@pytest.mark.parametrize("source", ["new", "."])
def test_a_link_into_another_folder_takes_no_model_with_external_data(tmp_path, source):
    model, folder = with_external_data(tmp_path / source, weight=2)
    with_external_data(tmp_path / "old", weight=5)
    (tmp_path / "latest.onnx").symlink_to("old/m.onnx")
    before = listing(tmp_path)
    with pytest.raises(ModelError, match="link into another folder"):
        save_model(model, tmp_path / "latest.onnx", folder)
    assert listing(tmp_path) == before


@posix
def test_a_model_in_a_hub_cache_is_written_in_place(tmp_path):
    path = in_a_hub_cache(tmp_path)
    names = set(listing(tmp_path))
    infer_shapes_path(path)
    assert set(listing(tmp_path)) == names
    assert onnxruntime.InferenceSession(str(path)).run(None, {"x": np.zeros((1, 3), np.float32)})[0][0, 0] == 2


@pytest.mark.parametrize("folder_is_known", [True, False])
def test_a_model_without_its_data_does_not_get_that_of_another(tmp_path, folder_is_known):
    model, folder = with_external_data(tmp_path / "in", weight=2)
    _, out = with_external_data(tmp_path / "out", weight=5)
    (folder / "w.bin").unlink()
    with pytest.raises(ModelError, match=r"would read .*w\.bin in its place"):
        save_model(model, out / "new.onnx", folder if folder_is_known else None)
    assert set(listing(out)) == {"m.onnx", "w.bin"}


def test_a_copy_does_not_take_the_name_of_absent_data(tmp_path):
    model, folder = with_external_data(tmp_path / "in", weight=2)
    _, out = with_external_data(tmp_path / "out", weight=5)
    model.graph.initializer.append(external(location="new.onnx.data"))
    assert save_model(model, out / "new.onnx", folder) == ["new.onnx.data"]
    assert set(listing(out)) == {"m.onnx", "w.bin", "new.onnx", "new.onnx.1.data"}


def test_data_that_changed_but_kept_its_time_is_copied_again(tmp_path):
    model, folder = with_external_data(tmp_path / "in")
    for weight in 2, 2, 3:
        (folder / "w.bin").write_bytes(np.full(3, weight, np.float32).tobytes())
        os.utime(folder / "w.bin", (0, 0))
        save_model(model, tmp_path / "m.onnx", folder)
        assert weight_in(tmp_path / "m.onnx") == weight


def test_writers_into_one_folder_keep_their_own_data(tmp_path):
    loaded = [with_external_data(tmp_path / f"in{weight}", weight) for weight in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: save_model(loaded[n][0], tmp_path / f"{n}.onnx", loaded[n][1]), range(8)))
    assert [weight_in(tmp_path / f"{n}.onnx") for n in range(8)] == list(range(8))


SIGNALLED = """
import os, signal, sys, shapeutils
number = int(sys.argv[3])
signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".tmp") and os.kill(os.getpid(), number))
shapeutils.infer_shapes_path(*sys.argv[1:3])
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_ends_the_process_and_leaves_everything_as_it_was(tmp_path, name):
    _, folder = with_external_data(tmp_path / "in", location="weights/w.bin")
    (tmp_path / "m.onnx").write_bytes(b"old")
    before, number = listing(tmp_path), getattr(signal, name).value
    argv = [sys.executable, "-c", SIGNALLED, folder / "m.onnx", tmp_path / "m.onnx", str(number)]
    assert subprocess.run(argv, capture_output=True, check=False).returncode == -number
    assert listing(tmp_path) == before


def test_signal_handlers_are_put_back(tmp_path):
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    save_model(adder(), tmp_path / "m.onnx")
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before
