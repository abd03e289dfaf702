import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import shapeutils
from shapeutils.onnx.io.files import load_model


def test_without_an_output_it_only_sums_up(cli):
    before = Path("branches.onnxtxt").read_bytes()
    result = cli("infer", "branches.onnxtxt")
    assert result.status == 0
    assert "2 values, 1 exact; 1 unknown size, 0 problems" in result.rows
    assert {name: Path(name).read_bytes() for name in os.listdir()} == {"branches.onnxtxt": before}


@pytest.mark.parametrize("name", ["out.onnx", "out.JSON", "out.textproto", "branches.onnxtxt"])
def test_it_writes_what_infer_shapes_gives(cli, name):
    expected = shapeutils.infer_shapes("branches.onnxtxt")
    assert cli("infer", "branches.onnxtxt", "-o", name).rows[-1] == f"Wrote {name}"
    assert load_model(name)[0] == expected
    onnx.checker.check_model(expected, full_check=True)


@pytest.mark.parametrize("output", ["-", *["/dev/stdout"] * (os.name == "posix")])
def test_it_works_as_a_filter(cli, output):
    argv = [sys.executable, "-m", "shapeutils", "infer", "-", "-o", output]
    run = subprocess.run(argv, input=Path("branches.onnxtxt").read_bytes(), capture_output=True, check=True)
    assert onnx.load_from_string(run.stdout) == shapeutils.infer_shapes("branches.onnxtxt")
    assert b"1 exact" in run.stderr


def test_a_stale_annotation_is_a_finding_and_is_mended(cli, write):
    result = cli("infer", write("(float[2] x) => (float[3] y) { y = Relu (x) }"), "-o", "out.onnx")
    assert result.status == 1
    assert "stale: " in result.out
    assert cli("infer", "out.onnx").status == 0


def test_an_output_that_cannot_be_written(cli):
    assert cli("infer", "branches.onnxtxt", "-o", "no/out.onnx")[:2] == (2, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc/self/io")
def test_a_model_of_3_gb_is_inferred_without_reading_its_weights(cli, write):
    size = 3 * 2**30

    def add_weights(model):
        for name, dtype, dims, offset in ("w", 1, [size // 4096, 1024], 0), ("target", 7, [3], size):
            tensor = model.graph.initializer.add(name=name, data_type=dtype, dims=dims, data_location="EXTERNAL")
            tensor.external_data.add(key="location", value="w.bin")
            tensor.external_data.add(key="offset", value=str(offset))

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    graph = "(int64[n] ids) => (float[?, ?, ?] y) { rows = Gather (w, ids) y = Reshape (rows, target) }"
    model = write(graph, edit=add_weights)
    with open("w.bin", "wb") as file:
        file.seek(size)
        file.write(b"".join(dim.to_bytes(8, "little") for dim in (0, 16, 64)))
    before = bytes_read()
    assert "y float32[n, 16, 64]" in cli("infer", model, "-o", "out.onnx").rows
    assert bytes_read() - before < 2**27
    os.remove("w.bin")


def test_it_prints_all_that_the_written_model_rests_on(cli, write):
    model = write("""(float[a, b] x, float[c, d] like, bool on) => (float[?, ?] y, float[a] z) {
        s = Shape (like) [fit] y = Reshape (x, s) z = custom.Op (x) }""")
    rows = cli("infer", model, "-o", "out.onnx", "--assume", "a >= 2", "--value", "on=1", "--constant-defaults").rows
    start = rows.index("Assumes")
    assert rows[start + 1 : rows.index("", start)] == [
        "c >= 1 Reshape 'fit'",
        "d >= 1 Reshape 'fit'",
        "a >= 2 --assume",
        "on = [true] --value",
        "no run overrides a default --constant-defaults",
    ]


def test_a_model_from_the_hub_cache_is_written_elsewhere(cli, cached):
    model = cached("(float[n, 40] x) => (float[?, ?] y) { y = MatMul (x, w) }")
    assert cli("infer", model, "-o", "out.onnx").status == 0
    shutil.rmtree("hub")
    assert cli("check", "out.onnx").status == 0


PRODUCT = "(float[n, 40] x) => (float[?, ?] y) { y = MatMul (x, w) }"


def test_a_piped_model_goes_without_its_data_but_gets_no_other(cli, cached):
    data = Path(cached(PRODUCT)).read_bytes()
    result = cli("infer", "-", "-o", "out.onnx", stdin=data)
    assert (result.status, "needs 'model.onnx_data' beside it" in result.err) == (0, True)
    Path("model.onnx_data").write_bytes(bytes(6400))
    assert cli("infer", "-", "-o", "other.onnx", stdin=data).status == 2
    assert not os.path.exists("other.onnx")


@pytest.mark.skipif(sys.platform != "linux", reason="needs the name of the file behind standard output")
def test_redirected_output_gets_no_other_data(cli, cached):
    argv = [sys.executable, "-m", "shapeutils", "infer", cached(PRODUCT), "-o", "-"]
    Path("model.onnx_data").write_bytes(bytes(6400))
    with open("out.onnx", "wb") as file:
        run = subprocess.run(argv, stdout=file, stderr=subprocess.PIPE, check=False)
    assert (run.returncode, os.path.getsize("out.onnx")) == (2, 0)
    assert b"in its place" in run.stderr
