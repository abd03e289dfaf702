"""Which optional packages are absent, so that the tests that need one can skip."""

from importlib.util import find_spec

import pytest

EXTRAS = (
    "keras",
    "onnx_ir",
    "onnxruntime",
    "onnxruntime_extensions",
    "onnxscript",
    "onnxslim",
    "sympy",
    "tensorflow",
    "tf2onnx",
)
ABSENT = [name for name in EXTRAS if not find_spec(name)]


def skip_if_it_lacks_an_extra(output):
    """For a command or a script, which reports the lack in its output."""
    for name in ABSENT:
        if f"this needs {name}," in output or f"No module named '{name}'" in output:
            pytest.skip(f"needs {name}")
