import json

import onnx

import shapeutils
from shapeutils.rules import temporary_rules

MATMUL = "(float[n, k] a, float[4, 5] b) => (float[?, ?] y) { [product] y = MatMul (a, b) }"


def test_inputs_outputs_and_unknowns(cli):
    result = cli("show", "branches.onnxtxt")
    assert result.status == 0
    assert {"pool bool[] scalar", "joined float32[batch, past + seq, 4]"} <= set(result.rows)
    assert "unk_0 depends on tensor contents If 'result'" in result.rows
    assert "mean" not in result.out


def test_all_lists_the_values_of_each_graph(cli):
    rows = cli("show", "branches.onnxtxt", "--all").rows
    start = rows.index("Values in then_branch of 'result'")
    assert rows[start + 1 : start + 3] == ["mean float32[batch, 1, 4] ReduceMean", ""]


def test_requirements_name_their_node(cli, write):
    assert cli("show", write(MATMUL)).rows[-2:] == ["Requires", "k == 4 MatMul 'product'"]


def test_a_problem_is_a_finding(cli, write):
    result = cli("show", write(MATMUL), "--input", "a=2,3")
    assert result.status == 1
    assert "contradiction: node 'product' (MatMul)" in result.out
    as_json = cli("show", "m.onnx", "--input", "a=2,3", "--json")
    assert (as_json.status, json.loads(as_json.out)["problems"][0]["node"]) == (1, "product")


def test_json(cli):
    data = json.loads(cli("show", "branches.onnxtxt", "--json", "--all").out)
    assert data["outputs"][0] == {
        "name": "joined",
        "type": "float32[batch, past + seq, 4]",
        "kind": "tensor",
        "dtype": "float32",
        "shape": ["batch", "past + seq", 4],
        "unverified": False,
    }
    assert [value["op"] for value in data["values"]] == ["Concat", "If"]
    assert data["subgraphs"][0]["path"] == [["result", "then_branch"]]
    assert data["unknowns"][0]["cause"] == "data"
    assert "values" not in json.loads(cli("show", "branches.onnxtxt", "--json").out)


def test_maps_sequences_optionals_and_defaults(cli, write):
    model = write("""(map(string, float) m, seq(float[n]) s, optional(int64[2]) o, float[n, 2] p, float[1] d = {1})
        => (seq(map(int64, float)) z) { z = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (p) }""")
    rows = cli("show", model).rows
    assert rows[1:4] == [
        "m map(string, float32[]) map from string keys to scalars",
        "s sequence(float32[n]) sequence of tensors",
        "o optional(int64[2]) optional tensor",
    ]
    assert rows[6:8] == ["Inputs with a default", "d float32[1]"]
    assert rows[10].endswith("maps from int64 keys to scalars")
    inputs = json.loads(cli("show", model, "--json").out)["inputs"]
    assert [value["kind"] for value in inputs] == ["map", "sequence", "optional", "tensor", "tensor"]
    assert inputs[-1]["has_default"]
    assert "default" not in cli("show", model, "--constant-defaults").out


def test_an_image_has_its_pixel_format_and_axes(cli, write):
    def denote(model):
        onnx.helper.set_model_props(model, {"Image.BitmapPixelFormat": "Bgr8", "image.colorspacegamma": "SRGB"})
        type_ = model.graph.input[0].type
        type_.denotation = "IMAGE"
        for dim, denotation in zip(type_.tensor_type.shape.dim, ["DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE"]):
            dim.denotation = denotation

    model = write("(float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Relu (x) }", edit=denote)
    rows = cli("show", model).rows
    assert rows[1] == "x float32[1, 3, h, w] image (Bgr8, SRGB); axes: batch, channel, feature, ?"
    assert rows[4] == "y float32[1, 3, h, w]"
    assert json.loads(cli("show", model, "--json").out)["inputs"][0]["pixel_format"] == "Bgr8"


def test_assumptions_are_listed_unless_empty_tensors_are_allowed(cli, write):
    model = write("(float[a, b] x, float[c, d] like) => (float[?, ?] y) { s = Shape (like) y = Reshape (x, s) }")
    assert "Assumes" in cli("show", model).rows
    assert "Assumes" not in cli("show", model, "--allow-empty").rows


def test_an_old_model_whose_weights_are_inputs(cli, write):
    def age(model):
        model.ir_version, model.opset_import[0].version = 3, 7

    model = write("(float[n, 1] x, float[2] w = {1, 2}) => (float[?, ?] y) { y = Add (x, w) }", edit=age)
    assert cli("show", model).rows == ["Inputs", "x float32[n, 1]", "", "Outputs", "y float32[n, 2]"]


def test_all_gives_contents(cli, write):
    model = write("""(float[n, 3] x, int64[1] k) => (int64[2] s) <int64[1] one = {1}, float zero = {0}> {
        s = Shape (x) next = Add (k, one) both = Concat <axis = 0> (k, next) nan = Constant <value_float = nan> () }""")
    rows = cli("show", model, "--all").rows
    assert {"s int64[2] = [n, 3] Shape", "both int64[2] = [value_0, value_0 + 1] Concat"} <= set(rows)
    assert rows[-1].startswith("value_0 ")
    assert "value_0" not in cli("show", model).out + cli("show", model, "--json").out
    assert "0 unknown sizes" in cli("infer", model).out
    data = json.loads(cli("show", model, "--all", "--json").out)
    assert data["outputs"][0]["contents"] == ["n", 3]
    assert [value["contents"] for value in data["values"][2:]] == [["value_0", "value_0 + 1"], ["nan"]]
    assert [(item["name"], item["in_types"]) for item in data["unknowns"]] == [("value_0", False)]


def test_a_failing_rule_is_not_blamed_on_the_model(cli, write, monkeypatch):
    model = write("(float[n] x) => (float[?] y) { y = custom.Broken (x) }")
    with temporary_rules():
        shapeutils.register_rule("Broken", domain="custom")(lambda x: 1 // 0)
        rows = cli("show", model).rows
        monkeypatch.setenv("SHAPEUTILS_DEBUG", "1")
        assert "Traceback" in cli("infer", model).out
    assert "Internal errors of shapeutils, not faults of the model" in rows and "Problems" not in rows


def test_a_deep_model_says_each_thing_once(cli, write):
    inputs = ", ".join(f"float[n] k{i}_8, float[n] v{i}_8" for i in range(30))
    outputs = ", ".join(f"float[n, 2] y{i}" for i in range(30) if i != 1)
    nodes = " ".join(f"y{i} = Add (k{i}_8, v{i}_8)" for i in range(30))
    model = write(f"({inputs}) => ({outputs}) {{ {nodes} }}")
    rows = cli("show", model).rows
    assert rows[1:4] == ["k{0..29}_8 float32[n]", "v{0..29}_8 float32[n]", ""]
    assert rows[5:7] == ["y0 float32[n]", "y2 float32[n]"]  # a range would name y1, which is no output
    assert rows[-1] == "and 28 more like it (--all lists them)"
    assert {"k7_8 float32[n]", "v29_8 float32[n]"} <= set(cli("show", model, "--all").rows)
