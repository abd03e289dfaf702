import importlib
import subprocess
import sys

import pytest
import tf2onnx

from shapeutils import ShapeError
from shapeutils.tf2onnx import install, installed, uninstall

importlib.import_module("tf2onnx.convert")


def everything():
    """Every attribute of tf2onnx's modules, and of the classes in them."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tf2onnx.")]
    classes = [c for m in modules for c in vars(m).values() if isinstance(c, type) and c.__module__ == m.__name__]
    return {(owner, name): id(value) for owner in modules + classes for name, value in vars(owner).items()}


def is_on():
    return tf2onnx.utils.merge_shapes([0], [-1]) == [0]


@pytest.fixture(autouse=True)
def leaves_no_trace():
    before = everything()
    yield
    uninstall()
    assert everything() == before


def test_install_is_idempotent():
    install()
    once = everything()
    install()
    assert is_on() and everything() == once
    uninstall()
    assert not is_on()
    uninstall()


def test_blocks_nest_and_end_on_an_error():
    with pytest.raises(KeyError), installed():
        with installed():
            assert is_on()
        assert is_on()
        raise KeyError
    assert not is_on()


def test_blocks_and_install_do_not_undo_each_other():
    install()
    with installed():
        pass
    assert is_on()
    with installed():
        uninstall()
        assert is_on()
    assert not is_on()


@pytest.mark.parametrize("version", ["1.16.1", "1.18.0", "1.170.0", "2.17.0"])
def test_another_version_is_refused(monkeypatch, version):
    monkeypatch.setattr(tf2onnx, "__version__", version)
    with pytest.raises(ShapeError, match=f"only tf2onnx 1.17, and this is tf2onnx {version}: pip install"):
        install()
    assert not is_on()


def test_changed_insides_are_refused_before_anything_is_patched():
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(tf2onnx.utils, "create_vague_shape_like")
        before = everything()
        with pytest.raises(ShapeError, match=r"has no tf2onnx\.utils\.create_vague_shape_like"):
            install()
        assert everything() == before
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf2onnx.tfonnx, "infer_shape", lambda graph: graph)
        with pytest.raises(ShapeError, match=r"infer_shape is not a function of \(tf_graph, shape_override\)"):
            install()


def test_the_helpers_keep_their_parameter_names():
    with installed():
        assert tf2onnx.utils.merge_shapes(shape1=[1, None], shape2=(-1, 2)) == [1, 2]
        assert not tf2onnx.utils.are_shapes_compatible(src=[0], dest=[5])
        assert tf2onnx.utils.are_shapes_equal(src=[None], dest=[-1])
        assert tf2onnx.utils.create_vague_shape_like(shape=[2, 3]) == [-1, -1]


def test_tf2onnx_is_needed_only_on_use():
    code = "import sys; sys.modules['tf2onnx'] = None; import shapeutils.tf2onnx as s; s.uninstall(); s.install()"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install tf2onnx" in result.stderr
