import pytest

import shapeutils.tf2onnx


@pytest.fixture
def patched(caplog):
    """A warning of ours means that tf2onnx's inference stood in, which would let a test pass for the wrong reason."""
    with shapeutils.tf2onnx.installed():
        yield
    assert not [record.getMessage() for record in caplog.get_records("call") if record.name == "shapeutils.tf2onnx"]
