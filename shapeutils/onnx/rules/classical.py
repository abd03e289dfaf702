"""The ai.onnx.ml domain: the encoders and predictors of scikit-learn and the like.

The spec says little of shapes here, and converters build on the runtime's, so these rules follow the runtime.
It reads a vector as a batch of one, and gives a batch of one for a map.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from shapeutils.context import Shape, invalid_if, require, runtime_requires_any, same, unknown
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import same_shape
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.model import UNKNOWN, Map, Seq, Tensor, Value
from shapeutils.values.spans import require_in_range

ml_rule = partial(rule, domain="ai.onnx.ml")
_KEY_LISTS = {"keys_int64s": DType.INT64, "keys_floats": DType.FLOAT32, "keys_strings": DType.STRING}

_CAST_TARGETS = {"TO_FLOAT": DType.FLOAT32, "TO_INT64": DType.INT64, "TO_STRING": DType.STRING}
_OPPOSITE: dict[int, int] = {DType.STRING: DType.INT64, DType.INT64: DType.STRING}


def _batch(x: Tensor) -> Size:
    if x.dims is None:
        return unknown(x)
    if not x.dims:
        raise ShapeError("its input is a scalar, not a row or a batch of rows")
    return x.shape[0] if x.rank > 1 else 1


def _expect_features(x: Tensor, least: int, *, exactly: bool = False) -> None:
    if x.dims:
        features = x.shape[:2][-1]
        condition = equal(features, least) if exactly else at_least(features, least)
        require(condition, f"its input has {features} features, but its attributes are for {least}")


def _expect_coefficients(x: Tensor, coefficients: Sequence[float], scores: int) -> None:
    """The runtime ignores the coefficients that are left over."""
    if x.dims:
        runtime_requires_any(at_least(len(coefficients), scores * x.shape[:2][-1]))


def _expect_split_features(x: Tensor, features: Ints, modes: Sequence[str]) -> None:
    _expect_features(x, 1 + max([feature for feature, mode in zip(features, modes) if mode != "LEAF"], default=-1))


def _values(x: Value) -> Value:
    if x != UNKNOWN and not isinstance(x, Map):
        raise ShapeError("its input is not a map")
    return x.element if isinstance(x, Map) else x


def _label_dtype(strings: Sequence[str]) -> int:
    return DType.STRING if strings else DType.INT64


ml_rule("Binarizer", "Imputer", "Normalizer")(same_shape)


@ml_rule("Scaler")
def scaler(x: Tensor, *, scale: Sequence[float] = ()) -> Shape:
    if len(scale) > 1:
        _expect_features(x, len(scale), exactly=True)
    return x.shape


@ml_rule("ArrayFeatureExtractor")
def array_feature_extractor(x: Tensor, indices: Tensor) -> Shape:
    if x.dims:
        require_in_range(indices, x.shape[-1])
    return *(x.shape[:-1] or (1,)), unknown(indices) if indices.dims is None else count(indices.shape)


@ml_rule("FeatureVectorizer")
def feature_vectorizer(x: Tensor, *others: Tensor, inputdimensions: Ints = ()) -> Shape:
    batch = _batch(x)
    for other in others:
        batch = same(batch, _batch(other), "the batches of the inputs")
    return batch, sum(inputdimensions)


@ml_rule("OneHotEncoder")
def one_hot_encoder(x: Tensor, *, cats_int64s: Ints = (), cats_strings: Sequence[str] = ()) -> Shape:
    invalid_if(bool(cats_int64s) == bool(cats_strings), "it needs either cats_int64s or cats_strings")
    return *x.shape, len(cats_int64s or cats_strings)


@ml_rule("LabelEncoder")
def swap_strings_and_integers(x: Tensor) -> Tensor:
    return Tensor(_OPPOSITE.get(x.dtype, 0), x.dims)


@ml_rule("CategoryMapper")
def category_mapper(x: Tensor, *, cats_int64s: Ints | None = None, cats_strings: Sequence[str] | None = None) -> Tensor:
    is_paired = cats_int64s is not None and cats_strings is not None and len(cats_int64s) == len(cats_strings)
    invalid_if(not is_paired, "it needs cats_int64s and cats_strings, of one length")
    return swap_strings_and_integers(x)


@ml_rule("LabelEncoder", since=2)
def label_encoder(
    x: Tensor,
    *,
    default_tensor: Tensor | None = None,
    values_tensor: Tensor | None = None,
    values_int64s: Ints | None = None,
    values_floats: Sequence[float] | None = None,
    values_strings: Sequence[str] | None = None,
    keys_tensor: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    keys = [keys_tensor.dtype] if keys_tensor else [dtype for name, dtype in _KEY_LISTS.items() if attributes.get(name)]
    invalid_if(x.dtype and keys and x.dtype not in keys, "its keys must have the dtype of its input")
    lists = {DType.INT64: values_int64s, DType.FLOAT32: values_floats, DType.STRING: values_strings}
    given = [dtype for dtype, values in lists.items() if values] or [d for d, v in lists.items() if v is not None]
    if values_tensor is None and len(given) != 1:
        raise ShapeError(f"it needs one values attribute, not {len(given)}")
    dtype = values_tensor.dtype if values_tensor else given[0]
    if default_tensor:
        is_one_value = default_tensor.dtype == dtype and default_tensor.dims == (1,)
        invalid_if(not is_one_value, "default_tensor must be a vector of one element, with the dtype of the values")
    return Tensor(dtype, x.dims)


@ml_rule("CastMap")
def cast_map(x: Value, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Tensor:
    _values(x)
    if cast_to not in _CAST_TARGETS:
        raise Malformed(f"cast_to cannot be {cast_to!r}")
    return Tensor(_CAST_TARGETS[cast_to], (1, max_map if map_form == "SPARSE" else unknown("data")))


@ml_rule("DictVectorizer")
def dict_vectorizer(x: Value, *, int64_vocabulary: Ints = (), string_vocabulary: Sequence[str] = ()) -> Tensor:
    return Tensor(getattr(_values(x), "dtype", 0), (1, len(int64_vocabulary or string_vocabulary)))


@ml_rule("ZipMap")
def zip_map(x: Tensor, *, classlabels_int64s: Ints = (), classlabels_strings: Sequence[str] = ()) -> Seq:
    if x.dims:
        same(x.shape[-1], len(classlabels_strings or classlabels_int64s), "the numbers of columns and of labels")
    return Seq(Map(_label_dtype(classlabels_strings), Tensor(DType.FLOAT32, ())), None if x.dims is None else _batch(x))


def _classified(x: Tensor, strings: Sequence[str], scores: int) -> Outputs:
    batch = _batch(x)
    return [Tensor(_label_dtype(strings), (batch,)), (batch, scores)]


@ml_rule("LinearClassifier")
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float] = (),
    intercepts: Sequence[float] = (),
    classlabels_ints: Ints = (),
    classlabels_strings: Sequence[str] = (),
) -> Outputs:
    _expect_coefficients(x, coefficients, len(intercepts))
    # A binary model has one intercept, and a score for either label.
    labels = len(classlabels_strings or classlabels_ints)
    scores = labels if not intercepts or (len(intercepts), labels) == (1, 2) else len(intercepts)
    return _classified(x, classlabels_strings, scores)


@ml_rule("SVMClassifier")
def svm_classifier(
    x: Tensor,
    *,
    vectors_per_class: Ints = (),
    support_vectors: Sequence[float] = (),
    coefficients: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    classlabels_ints: Ints = (),
    classlabels_strings: Sequence[str] = (),
) -> Outputs:
    n = len(classlabels_strings or classlabels_ints) or 1
    vectors = sum(vectors_per_class)
    _expect_features(x, len(support_vectors) // vectors if vectors > 0 else len(coefficients) // n, exactly=True)
    # Raw scores from support vectors are one for each pair of classes, or two for a binary model.
    by_pairs = vectors > 0 and not prob_a
    return _classified(x, classlabels_strings, max(n * (n - 1) // 2, 2) if by_pairs else n)


@ml_rule("TreeEnsembleClassifier")
def tree_classifier(
    x: Tensor,
    *,
    nodes_featureids: Ints = (),
    nodes_modes: Sequence[str] = (),
    classlabels_int64s: Ints = (),
    classlabels_strings: Sequence[str] = (),
) -> Outputs:
    _expect_split_features(x, nodes_featureids, nodes_modes)
    return _classified(x, classlabels_strings, len(classlabels_strings or classlabels_int64s))


@ml_rule("LinearRegressor")
def linear_regressor(x: Tensor, *, coefficients: Sequence[float] = (), targets: int = 1) -> Shape:
    _expect_coefficients(x, coefficients, targets)
    return _batch(x), targets


@ml_rule("SVMRegressor")
def svm_regressor(
    x: Tensor, *, n_supports: int = 0, support_vectors: Sequence[float] = (), coefficients: Sequence[float] = ()
) -> Shape:
    _expect_features(x, len(support_vectors) // n_supports if n_supports > 0 else len(coefficients), exactly=True)
    return _batch(x), 1


@ml_rule("TreeEnsembleRegressor")
def tree_regressor(
    x: Tensor, *, n_targets: int = 0, nodes_featureids: Ints = (), nodes_modes: Sequence[str] = ()
) -> Shape:
    if n_targets < 1:
        raise ShapeError("it needs a positive n_targets")
    _expect_split_features(x, nodes_featureids, nodes_modes)
    return _batch(x), n_targets


@ml_rule("TreeEnsemble")
def tree_ensemble(x: Tensor, *, n_targets: int = 0, nodes_featureids: Ints = (), **attributes: Any) -> Shape:
    """Its leaves are listed apart from its nodes."""
    for prefix, name in ("nodes_", "nodes_splits"), ("leaf_", "leaf_weights"):
        if numbers := attributes.get(name):
            invalid_if(x.dtype not in (0, numbers.dtype), f"{name} must have the dtype of the input")
            lists = [each for key, each in attributes.items() if key.startswith(prefix) and type(each) is tuple]
            invalid_if(
                any(numbers.dims != (len(each),) for each in lists), f"the {prefix}* attributes differ in length"
            )
    _expect_features(x, 1 + max(nodes_featureids, default=-1))
    return tree_regressor(x, n_targets=n_targets)
