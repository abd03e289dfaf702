"""Each quirk is shown in the installed onnxruntime, so that one that a release has fixed can be dropped."""

import onnxruntime
import pytest

from shapeutils import analyze, infer_shapes
from shapeutils.analysis.analysis import result_of
from shapeutils.onnx.annotations import writer
from shapeutils.onnx.quirks import QUIRKS, RELEASES, InferredModel, table
from tests.onnx.annotations.written import run
from tests.onnx.quirks.demonstrations import DEMONSTRATIONS

RELEASE = ".".join(onnxruntime.__version__.split(".")[:2])
each_demonstration = pytest.mark.parametrize(
    ("name", "proto", "feeds"),
    [pytest.param(name, *each, id=name) for name, several in DEMONSTRATIONS.items() for each in several],
)


def outcome(proto, feeds):
    """None if the runtime refuses the model or the run."""
    try:
        return [(array.shape, array.tolist()) for array in run(proto, **feeds)]
    except Exception as error:
        if "[ONNXRuntimeError]" not in str(error):
            raise
        return None


def test_every_quirk_is_described_and_demonstrated():
    assert {name for name, several in DEMONSTRATIONS.items() if several} == {*QUIRKS}
    assert all(entry.recognise.__doc__ and {*entry.versions} <= {*RELEASES} for entry in QUIRKS.values())


@each_demonstration
@pytest.mark.skipif(RELEASE not in RELEASES, reason="the table says nothing of this release")
def test_just_the_listed_releases_have_the_fault(name, proto, feeds, monkeypatch):
    monkeypatch.setattr(writer, "withheld_shapes", lambda *_: {})
    original = outcome(proto, feeds)
    has_it = original is not None and outcome(infer_shapes(proto, assume_nonempty=False), feeds) != original
    assert has_it == (RELEASE in QUIRKS[name].versions)


@each_demonstration
def test_the_entry_recognises_it_and_the_remedy_avoids_it(name, proto, feeds, monkeypatch):
    assert outcome(infer_shapes(proto, assume_nonempty=False), feeds) == outcome(proto, feeds)
    monkeypatch.setattr(table, "QUIRKS", {name: QUIRKS[name]})
    result = result_of(analyze(proto, assume_nonempty=False))
    assert table.occurrences(InferredModel(result, proto.opset_import[0].version))
