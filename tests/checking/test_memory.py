import numpy as np
import pytest

from shapeutils import ShapeError, cross_check
from shapeutils.checking import memory
from tests.capped import capped
from tests.graphs import model

pytest.importorskip("onnxruntime")


def check_a_chain(length, megabytes):
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(length))
    chain = model(f"(float[n] v0) => (v{length}) {{ {nodes} }}")
    try:
        return str(cross_check(chain, [{"v0": np.ones(megabytes * 2**18, np.float32)}] * 3))
    except ShapeError as error:
        return str(error)


def test_values_that_do_not_fit_together_are_refused_before_the_run():
    assert "at least 1,048,576,000 bytes of values at n=2621440" in capped(check_a_chain, 100, 10, megabytes=600)
    assert capped(check_a_chain, 20, 10, megabytes=600).startswith("ok")


def test_generated_inputs_are_judged_too():
    huge = model("(float[1] x) => (y) <int64[1] times = {1125899906842624}> { y = Tile(x, times) }")
    with pytest.raises(ShapeError, match="the largest value is 'y'"):
        cross_check(huge)


@pytest.mark.parametrize(
    ("entry", "file"), [("0::", "outer/memory.max"), ("4:memory:", "memory/memory.limit_in_bytes")]
)
def test_the_limit_of_a_container_counts(tmp_path, monkeypatch, entry, file):
    files = {"self/cgroup": f"{entry}/outer/inner\n", "self/status": "RssAnon:\t  2 kB\n", file: "5000\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_bytes() == 5000 - 2048
