"""The guide's order of tools, run as it is written there."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from shapeutils import compare_runs, make_inputs
from tests.passes.fold_runs import ops

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "static-dynamic.md"


@pytest.mark.download
def test_fuse_then_fold_then_quantise(tmp_path):
    from huggingface_hub import hf_hub_download

    pytest.importorskip("torch")  # the optimiser's command imports it
    original = shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path / "bert.onnx")
    (recipe,) = re.findall(r"```sh\n(python -m onnxruntime.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    for line in recipe.splitlines():
        subprocess.run([sys.executable, "-m", *shlex.split(line.removeprefix("python -m "))], cwd=tmp_path, check=True)
    ready = ops(onnx.load(tmp_path / "ready.onnx"))
    assert (ready["Attention"], ready["EmbedLayerNormalization"]) == (6, 1)
    feeds = [make_inputs(original, {"batch_size": 2, "sequence_length": 9})]
    feeds[0]["attention_mask"][:] = 1
    assert compare_runs(original, tmp_path / "ready.onnx", feeds=feeds, atol=1e-4).ok
