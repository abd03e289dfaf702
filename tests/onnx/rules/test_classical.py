import numpy as np
import onnxruntime
import pytest

from tests.graphs import check, model, problem

TREE = """nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0], nodes_values = [0.0],
    nodes_modes = ["LEAF"], nodes_truenodeids = [0], nodes_falsenodeids = [0]"""


def leaf(prefix):
    return f"{TREE}, {prefix}_ids = [0], {prefix}_nodeids = [0], {prefix}_treeids = [0], {prefix}_weights = [1.0]"


def ones(n):
    return [1.0] * n


def svm(classes, *, vectors, calibrated):
    pairs = ones(classes * (classes - 1) // 2)
    text = f"SVMClassifier<classlabels_ints = {list(range(classes))}, rho = {pairs}, kernel_params = {ones(3)}"
    if calibrated:
        text += f", prob_a = {pairs}, prob_b = {pairs}"
    if vectors:
        text += f', kernel_type = "RBF", vectors_per_class = {[1] * classes}, support_vectors = {ones(3 * classes)}'
    return f"{text}, coefficients = {pairs * 2 if vectors else ones(3 * classes)}>"


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Binarizer(x)", "float32[N, 3]"),
        ("Imputer<imputed_value_floats = [1.0], replaced_value_float = 0.0>(x)", "float32[N, 3]"),
        ('Normalizer<norm = "L1">(i)', "float32[N, 2]"),
        ("Scaler<scale = [2.0], offset = [1.0]>(i)", "float32[N, 2]"),
        ("ArrayFeatureExtractor(x, k)", "float32[N, 4]"),
        ("ArrayFeatureExtractor(row, k)", "float32[1, 4]"),
        ("FeatureVectorizer<inputdimensions = [2, 5]>(x, x)", "float32[N, 7]"),
        ("FeatureVectorizer<inputdimensions = [3]>(row)", "float32[1, 3]"),
        ("OneHotEncoder<cats_int64s = [1, 2, 5]>(i)", "float32[N, 2, 3]"),
        ('CategoryMapper<cats_int64s = [1], cats_strings = ["a"]>(i)', "string[N, 2]"),
        ('LabelEncoder<keys_int64s = [1], values_strings = ["a"]>(i)', "string[N, 2]"),
        ("LabelEncoder<keys_int64s = [1], values_floats = [1.0]>(i)", "float32[N, 2]"),
        ("LabelEncoder<keys_floats = [1.0], values_int64s = [1]>(x)", "int64[N, 3]"),
    ],
)
def test_encoders(node, expected):
    inputs = "float[N, 3] x, int64[N, 2] i, float[3] row"
    check(f"({inputs}) => (y) <int64[2, 2] k = {{0, 1, 2, 0}}> {{ y = ai.onnx.ml.{node} }}", expected)


@pytest.mark.parametrize(
    ("version", "attributes", "dtype"),
    [
        (1, 'classes_strings = ["a"]', "int64"),
        (4, 'keys_strings = ["a"], values_tensor = int16[1] {1}, default_tensor = int16[1] {0}', "int16"),
    ],
)
def test_label_encoder_versions(version, attributes, dtype):
    text = f"(string[N] x) => (y) {{ y = ai.onnx.ml.LabelEncoder<{attributes}>(x) }}"
    check(text, f"{dtype}[N]", opset={"ai.onnx.ml": version})


def test_label_encoder_needs_keys_of_the_dtype_of_its_input():
    text = "(float[N] x) => (y) { y = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_floats = [1.0]>(x) }"
    assert "keys must have the dtype of its input" in problem(text)


def test_label_encoder_needs_values():
    assert "one values attribute" in problem("(int64[N] x) => (y) { y = ai.onnx.ml.LabelEncoder(x) }")


@pytest.mark.parametrize(
    ("op", "label", "scores"),
    [
        (f"LinearClassifier<coefficients = {ones(3)}, intercepts = [1.0], classlabels_ints = [0, 1]>", "int64", 2),
        (
            f"LinearClassifier<coefficients = {ones(9)}, intercepts = {ones(3)}, classlabels_ints = [0, 1, 2]>",
            "int64",
            3,
        ),
        (f'TreeEnsembleClassifier<{leaf("class")}, classlabels_strings = ["a", "b"]>', "string", 2),
        (svm(2, vectors=True, calibrated=False), "int64", 2),
        (svm(4, vectors=True, calibrated=False), "int64", 6),
        (svm(4, vectors=True, calibrated=True), "int64", 4),
        (svm(4, vectors=False, calibrated=False), "int64", 4),
    ],
    ids=lambda value: str(value).partition("<")[0],
)
def test_classifiers(op, label, scores):
    check(f"(float[N, 3] x) => (y, z) {{ y, z = ai.onnx.ml.{op}(x) }}", [f"{label}[N]", f"float32[N, {scores}]"])


def test_a_vector_is_a_batch_of_one():
    op = svm(3, vectors=True, calibrated=True)
    check(f"(float[3] x) => (y, z) {{ y, z = ai.onnx.ml.{op}(x) }}", ["int64[1]", "float32[1, 3]"])


@pytest.mark.parametrize(
    ("op", "targets"),
    [
        (f"LinearRegressor<coefficients = {ones(6)}, targets = 2>", 2),
        (f"SVMRegressor<coefficients = {ones(3)}, rho = [1.0], kernel_params = {ones(3)}>", 1),
        (f"TreeEnsembleRegressor<{leaf('target')}, n_targets = 2>", 2),
    ],
    ids=["linear", "svm", "tree"],
)
def test_regressors(op, targets):
    check(f"(float[N, 3] x) => (y) {{ y = ai.onnx.ml.{op}(x) }}", f"float32[N, {targets}]")


def test_tree_ensemble_keeps_its_dtype():
    check(
        """(double[N, 3] x) => (y) {
        y = ai.onnx.ml.TreeEnsemble<n_targets = 2, tree_roots = [0], nodes_featureids = [0],
        nodes_modes = uint8[1] {0}, nodes_splits = double[1] {0}, nodes_truenodeids = [0], nodes_falsenodeids = [1],
        nodes_trueleafs = [1], nodes_falseleafs = [1], leaf_targetids = [0, 1], leaf_weights = double[2] {1, 2}>(x)
        }""",
        "float64[N, 2]",
        opset={"ai.onnx.ml": 5},
    )


@pytest.mark.parametrize(
    ("op", "expected", "dtype", "shape"),
    [
        ("DictVectorizer<int64_vocabulary = [0, 3, 7]>", "float32[1, 3]", np.float32, (1, 3)),
        ('CastMap<cast_to = "TO_INT64">', "int64[1, ?]", np.int64, (1, 2)),
        ('CastMap<map_form = "SPARSE", max_map = 5>', "float32[1, 5]", np.float32, (1, 5)),
    ],
)
def test_a_map_becomes_one_row(op, expected, dtype, shape):
    proto = model(f"(map(int64, float) x) => (y) {{ y = ai.onnx.ml.{op}(x) }}")
    check(proto, expected, run=False)
    (y,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": {0: 1.0, 3: 2.0}})
    assert (y.dtype, y.shape) == (dtype, shape)


def test_a_tensor_is_no_map():
    assert "not a map" in problem("(float[N] x) => (y) { y = ai.onnx.ml.CastMap(x) }")


def test_zip_map():
    analysis = check('(float[N, 2] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x) }', {})
    assert (str(analysis["y"].length), str(analysis["y"].element)) == ("N", "map(string, float32[])")
