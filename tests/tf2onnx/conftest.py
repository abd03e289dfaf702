import pytest

import shapeutils.tf2onnx


@pytest.fixture
def patched():
    with shapeutils.tf2onnx.installed():
        yield
