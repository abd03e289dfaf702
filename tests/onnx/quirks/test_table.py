"""Each quirk is shown in the installed onnxruntime, so that one that a release has fixed can be dropped."""

import onnxruntime
import pytest

from shapeutils import Editor, ShapeError, analyze, infer_shapes
from shapeutils.analysis.analysis import result_of
from shapeutils.onnx.annotations import writer
from shapeutils.onnx.quirks import QUIRKS, RELEASES, InferredModel, Remedy, constants, table
from shapeutils.passes import fold_sizes
from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION, ones, run
from tests.onnx.quirks.demonstrations import DEMONSTRATIONS, NO, REWRITES, branches, hiding

RELEASE = ".".join(onnxruntime.__version__.split(".")[:2])
each_demonstration = pytest.mark.parametrize(
    ("name", "proto", "feeds"),
    [pytest.param(name, *each, id=name) for name, several in DEMONSTRATIONS.items() for each in several],
)
each_rewrite = pytest.mark.parametrize(
    ("name", "proto", "feeds", "rewritten"),
    [pytest.param(name, *each, id=name) for name, several in REWRITES.items() for each in several],
)
in_a_known_release = pytest.mark.skipif(RELEASE not in RELEASES, reason="the table says nothing of this release")


def outcome(proto, feeds):
    """None if the runtime refuses the model or the run."""
    try:
        return [(array.shape, array.tolist()) for array in run(proto, **feeds)]
    except Exception as error:
        if "[ONNXRuntimeError]" not in str(error):
            raise
        return None


def test_every_quirk_is_described_and_demonstrated():
    assert {name for name, several in (DEMONSTRATIONS | REWRITES).items() if several} == {*QUIRKS}
    assert all(entry.recognise.__doc__ and {*entry.versions} <= {*RELEASES} for entry in QUIRKS.values())


@each_demonstration
@in_a_known_release
def test_just_the_listed_releases_have_the_fault(name, proto, feeds, monkeypatch):
    monkeypatch.setattr(writer, "withheld_shapes", lambda *_: {})
    original = outcome(proto, feeds)
    has_it = original is not None and outcome(infer_shapes(proto, assume_nonempty=False), feeds) != original
    assert has_it == (RELEASE in QUIRKS[name].versions)


@each_demonstration
def test_the_entry_recognises_it_and_the_remedy_avoids_it(name, proto, feeds, monkeypatch):
    assert outcome(infer_shapes(proto, assume_nonempty=False), feeds) == outcome(proto, feeds)
    if QUIRKS[name].binds_rewrites:
        assert outcome(proto, feeds) in (None, outcome(fold_sizes(proto, assume_nonempty=False), feeds))
    monkeypatch.setattr(table, "_ENTRIES", [QUIRKS[name]])
    result = result_of(analyze(proto, assume_nonempty=False))
    assert table.occurrences(InferredModel(result, proto.opset_import[0].version))


@each_rewrite
@in_a_known_release
def test_just_the_listed_releases_mistreat_the_rewritten_model(name, proto, feeds, rewritten):
    original = outcome(proto, feeds)
    assert (original is not None and outcome(rewritten, feeds) != original) == (RELEASE in QUIRKS[name].versions)


@each_rewrite
def test_the_entry_recognises_the_node_and_folding_spares_it(name, proto, feeds, rewritten, monkeypatch):
    assert outcome(proto, feeds) in (None, outcome(fold_sizes(proto, assume_nonempty=False), feeds))
    monkeypatch.setattr(constants, "QUIRKS", {name: QUIRKS[name]})
    editor, analysis = Editor(proto), analyze(proto, assume_nonempty=False)
    if QUIRKS[name].remedy is Remedy.STAY_COMPUTED:
        assert "n" in constants.must_stay_computed(editor.graph, analysis)
    else:
        assert constants.must_stay_unchanged(editor.graph, analysis, editor.opset) == {"y"}


@pytest.mark.skipif(RELEASE in ("1.21", "1.23"), reason="these releases lack the opset")
def test_an_attention_whose_new_values_are_empty_and_do_not_fit_its_past():
    nodes = 'y, keys, values = Attention (q, q, hidden, "", past, past)'
    inputs, fed = ", float[1, 1, 2, 2] q, float[1, 1, 1, 2] past", {"q": ones(1, 1, 2, 2), "past": ones(1, 1, 1, 2)}
    proto, feeds = hiding((1, 0, 2, 2), nodes, inputs, opset=25, **fed)
    for each in proto, infer_shapes(proto, assume_nonempty=False):
        assert run(each, **feeds)[0].shape == (1, 1, 2, 2)  # the Concat in its function leaves elements unset


def test_a_scan_declares_no_shapes_after_a_node_that_the_runtime_misinfers():
    scan = "Scan (wide, rows) <num_scan_inputs = 1, body = b (float[] s, float[] r) => (float[] o) { o = Neg (s) }>"
    proto = model(f"""(float[1, 1, 1] x, float[1, 1, 5] w, float[N] rows, bool c) => (y) {{
        v = custom.F (x)  wide = ConvTranspose <output_padding = [1], strides = [3], auto_pad = "SAME_LOWER"> (v, w)
        y = If (c) {branches(f"p = {scan}", "q = Neg (rows)")} }}  {FUNCTION} F (a) => (b) {{ b = Neg (a) }}""")
    feeds = {"x": ones(1, 1, 1), "w": ones(1, 1, 5), "rows": ones(2), "c": NO}
    assert outcome(infer_shapes(proto), feeds) == outcome(proto, feeds) == [((2,), [-1, -1])]


def test_no_size_is_fixed_with_which_the_runtime_would_fold_the_wrong_width_of_an_attention():
    text = """(float[1, S, 2] q, float[1, S, W] v) => (y) {
        out = Attention <q_num_heads = 1, kv_num_heads = 1> (q, q, v)  dims = Shape (out)  y = Neg (dims) }"""
    with pytest.raises(ShapeError, match="would then infer another shape for node 'out'"):
        infer_shapes(model(text, 23), sizes={"S": 3})


def test_a_squeeze_with_empty_axes_is_not_merged_with_a_reshape():
    proto, feeds = hiding((1, 1), "flat = Reshape (hidden, minus)  y = Squeeze <axes: ints = []> (flat)", opset=12)
    assert outcome(infer_shapes(proto), feeds) == outcome(proto, feeds) == [((), 1)]
