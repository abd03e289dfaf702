import json

import onnx

MATMUL = "(float[n, k] a, float[4, 5] b) => (float[?, ?] y) { [product] y = MatMul (a, b) }"


def test_inputs_outputs_and_unknowns(cli):
    result = cli("show", "branches.onnxtxt")
    assert result.status == 0
    assert {"pool bool[] scalar", "joined float32[batch, past + seq, 4]"} <= set(result.rows)
    assert result.rows[-1].endswith("depends on tensor contents If 'result'")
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
