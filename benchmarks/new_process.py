"""The CPU time of a whole process that loads and annotates one model, from its start to its exit."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from benchmarks import models

_LOAD = "import sys, time, onnx; model = onnx.load(sys.argv[1], load_external_data=False); print(time.process_time())"
_OURS = "import shapeutils; shapeutils.infer_shapes(model)"
_THEIRS = "onnx.shape_inference.infer_shapes(model, data_prop=True)"


def seconds(path: Path | None, runs: int) -> tuple[float, float, float]:
    """The least time up to the loaded model, and the least time after that with shapeutils and with onnx's pass.

    The first part is the same work for both, and varies by more than the second takes, so they share one figure for it.
    """
    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            onnx.save(models.cnn(), path := Path(folder, "cnn.onnx"))
        # Bytecode is cached, as after `pip install`. With one thread, numpy has no idle ones that spin.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder, "OPENBLAS_NUM_THREADS": "1"}
        rounds = [(*_run(_OURS, path, env), *_run(_THEIRS, path, env)) for _ in range(1 + runs)]
    our_load, ours, their_load, theirs = map(min, zip(*rounds[1:]))  # the first round writes the bytecode
    return min(our_load, their_load), ours, theirs


def _run(code: str, path: Path, env: dict[str, str]) -> tuple[float, float]:
    before = _seconds_of_children()
    loading = float(subprocess.check_output([sys.executable, "-c", f"{_LOAD}; {code}", path], env=env))
    return loading, _seconds_of_children() - before - loading


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
