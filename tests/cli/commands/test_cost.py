import json
from pathlib import Path

import pytest

LAYER = "(float[batch, seq, 2] x) => (float[] y) <float[2, 1] w = {1, 2}> { y = MatMul (x, w) }"


def test_formulas(cli, write):
    result = cli("cost", write(LAYER))
    assert result.status == 0
    assert {"multiply-adds 2*batch*seq", "weights 8 bytes", "y MatMul 2*batch*seq"} <= set(result.rows)


def test_what_fits(cli, write):
    assert "largest batch 8" in cli("cost", write(LAYER), "--size", "seq=10", "--memory", "1kB").rows
    result = cli("cost", write(LAYER), "--size", "seq=10,batch=9", "--memory", "1kB", "--json")
    report = json.loads(result.out)
    assert (result.status, report["fits"], report["macs"], report["peak_bytes"]) == (1, False, 180, 1080)
    assert report["largest"] == {"batch": 8, "seq": 9}
    assert "at most one dim open" in cli("cost", write(LAYER), "--memory", "1kB").err


@pytest.mark.parametrize(
    ("text", "count"),
    [("2GB", 2e9), ("2GiB", 2**31), ("2 gb", 2e9), ("512M", 512e6), ("1.5G", 1.5e9), ("4096", 4096), ("2e9", 2e9)],
)
def test_amounts(cli, write, text, count):
    assert json.loads(cli("cost", write(LAYER), "--size", "seq=1", "--memory", text, "--json").out)["memory"] == count


@pytest.mark.parametrize("text", ["1,5GB", "lots", "", "2 gigs of it"])
def test_bad_amounts(cli, write, text):
    result = cli("cost", write(LAYER), "--memory", text)
    assert result.status == 2 and "no amount of memory" in result.err


def test_plot(cli, write):
    pytest.importorskip("matplotlib")
    assert "needs a size for 'batch'" in cli("cost", write(LAYER), "--plot", "m.png").err
    assert cli("cost", write(LAYER), "--size", "batch=1,seq=4", "--plot", "m.png").status == 0
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")
