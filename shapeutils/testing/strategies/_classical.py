"""Operators on strings, and ai.onnx.ml."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import RUNS, Value, in_run
from shapeutils.testing.strategies._probe import ML, Rejected

_WORDS = ["a", "b", "c", "d"]


def _strings(b: Builder) -> Value:
    earlier = [value for value in b.pool if value.kind == "tensor" and value.dtype == object]
    return b.recent(earlier) if earlier and b.chance(0.7) else b.input(b.dims(b.between(0, 2)), object)


@step("StringConcat:20", weight=2)
def string_concat(b: Builder, op: str) -> Value:
    x = _strings(b)
    return b.add(op, x, b.input(b.broadcastable(x.shape), object))


@step("StringSplit:20 RegexFullMatch:20", weight=2)
def string_match(b: Builder, op: str) -> list[Value]:
    outputs = 2 if op == "StringSplit" else 1
    return b.add_many(op, outputs, _strings(b), pattern="a.*", delimiter=b.maybe(" "), maxsplit=b.pick(None, 0, 1))


@step("StringNormalizer:10", weight=3)
def string_normalizer(b: Builder, op: str) -> Value:
    x = b.input([1] * b.between(0, 1) + [b.dim()], object)
    return b.add(op, x, stopwords=b.maybe(["a", "b", "a b"]), is_case_sensitive=1, locale="C")


@step("TfIdfVectorizer:9", weight=3)
def tf_idf(b: Builder, op: str) -> Value:
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    indexes = b.shuffled(range(5))[:2]
    return b.add(op, b.tensor(0, 2, "int64"), mode="TF", pool_int64s=[1, 2], ngram_indexes=indexes, **grams)


def _rows(b: Builder) -> tuple[Value, int]:
    """A row or a batch of rows, and the number of features."""
    x = b.floats(1, 2)
    if isinstance(x.shape[-1], int) and x.shape[-1]:
        return x, x.shape[-1]
    width = b.between(1, 3)
    return b.input([*x.shape[:-1], b.sometimes(width, width + 1, 0.1)]), width


def _labels(b: Builder, count: int, integers: str) -> dict[str, Any]:
    return {integers: list(range(count))} if b.chance() else {"classlabels_strings": _WORDS[:count]}


def _transform(b: Builder) -> str | None:
    return b.pick(None, "LOGISTIC", "SOFTMAX", "PROBIT")


@step("ml.Binarizer ml.Scaler ml.Imputer ml.Normalizer", weight=1)
def preprocess(b: Builder, op: str) -> Value:
    x = b.tensor(1, 2, b.pick("float32", "int64") if op in ("ml.Scaler", "ml.Normalizer") else "float32")
    return b.add(op, x, scale=[2.0], offset=[1.0], imputed_value_floats=[1.0], norm="MAX")


@step("ml.ArrayFeatureExtractor", weight=3)
def array_feature_extractor(b: Builder, op: str) -> Value:
    x = b.tensor(1)
    return b.add(op, x, b.operand(b.dims(b.between(0, 2)), "int64", 0, x.shape[-1] - 1))


@step("ml.CategoryMapper ml.OneHotEncoder", weight=2)
def categories(b: Builder, op: str) -> Value:
    count, words = b.between(1, 4), b.chance()
    tables: dict[str, Any] = {"cats_strings": _WORDS[:count], "cats_int64s": list(range(count))}
    if op == "ml.OneHotEncoder":
        del tables["cats_int64s" if words else "cats_strings"]
    return b.add(op, _strings(b) if words else b.tensor(0, 3, "int64"), **tables)


@step("ml.LabelEncoder", weight=2)
def label_encoder(b: Builder, op: str) -> Value:
    tables = {"strings": ["a", "b"], "int64s": [1, 2], "floats": [1.0, 2.0]}
    keys, values = b.pick(*tables), b.pick(*tables)
    x = _strings(b) if keys == "strings" else b.floats() if keys == "floats" else b.tensor(dtype="int64")
    return b.add(op, x, classes_strings=["a"], **{f"keys_{keys}": tables[keys], f"values_{values}": tables[values]})


@step("ml.FeatureVectorizer", weight=3)
def feature_vectorizer(b: Builder, op: str) -> Value:
    x = b.nonempty(b.floats(1, 3))  # the runtime aborts on an empty batch
    others = [b.operand([x.shape[0] if x.rank > 1 else 1, b.dim(1)]) for _ in range(b.between(0, 2))]
    return b.add(op, x, *others, inputdimensions=b.ints(1 + len(others), 1, 4))


@step("ml.DictVectorizer ml.CastMap", weight=2)
def from_map(b: Builder, op: str) -> Value:
    words = op == "ml.DictVectorizer" and b.chance()
    keys: list[Any] = _WORDS if words else [0, 1, 2, 3]
    key_type = TensorProto.STRING if words else TensorProto.INT64
    type_ = helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    length = b.dim(1)
    x = b.value("x", type_, [dict.fromkeys(keys[: in_run(length, index)], 1.0) for index in range(RUNS)])
    b.inputs[x.name] = x.info()
    vocabulary = {"string_vocabulary" if words else "int64_vocabulary": keys[: b.between(1, 4)]}
    form = {"map_form": b.maybe("SPARSE"), "max_map": b.between(1, 5), "cast_to": b.pick(None, "TO_INT64", "TO_STRING")}
    return b.add(op, x, **vocabulary, **form)


@step("ml.ZipMap", weight=2)
def zip_map(b: Builder, op: str) -> list[Value]:
    count = b.between(1, 4)
    b.add(op, b.input([*b.dims(b.between(0, 1)), count]), **_labels(b, count, "classlabels_int64s"))
    return []  # no operator reads a sequence of maps


@step("ml.LinearRegressor ml.LinearClassifier", weight=3)
def linear(b: Builder, op: str) -> list[Value]:
    (x, width), count = _rows(b), b.between(1, 3)
    weights = {"coefficients": [0.5] * count * width, "intercepts": [0.0] * count, "post_transform": _transform(b)}
    if op == "ml.LinearRegressor":
        return [b.add(op, x, targets=count, **weights)]
    classes = b.pick(count, max(count, 2))
    _refuse_an_unset_score(classes > count, weights)
    return b.add_many(op, 2, x, **weights, **_labels(b, classes, "classlabels_ints"))


def _refuse_an_unset_score(has_one_for_two_classes: bool, attributes: dict[str, Any]) -> None:
    if has_one_for_two_classes and attributes["post_transform"] == "PROBIT":
        raise Rejected("the runtime leaves the second score unset")


@step("ml.SVMRegressor ml.SVMClassifier", weight=3)
def svm(b: Builder, op: str) -> list[Value]:
    (x, width), count, kernel = _rows(b), b.between(2, 4), b.chance(0.7)
    options: dict[str, Any] = {"kernel_params": [1.0, 0.0, 2.0], "post_transform": _transform(b), "rho": [0.0]}
    if kernel:
        options |= {"support_vectors": [1.0] * count * width, "n_supports": count, "vectors_per_class": [1] * count}
    if op == "ml.SVMRegressor":
        return [b.add(op, x, coefficients=[0.5] * (count if kernel else width), **options)]
    if kernel:
        per_pair = [0.5] * (count * (count - 1) // 2)
        options |= dict.fromkeys(["rho", "prob_a", "prob_b"][: b.pick(1, 3)], per_pair)
        _refuse_an_unset_score(count == 2 and "prob_a" not in options, options)
    coefficients = [0.5] * count * (count - 1 if kernel else width)
    return b.add_many(op, 2, x, coefficients=coefficients, **options, **_labels(b, count, "classlabels_ints"))


_STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


@step("ml.TreeEnsembleRegressor ml.TreeEnsembleClassifier", weight=3)
def trees(b: Builder, op: str) -> list[Value]:
    if b.opsets[ML] >= 5:
        raise Rejected("deprecated")
    classifier = op == "ml.TreeEnsembleClassifier"
    count = b.between(1 + classifier, 3)
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, b.between(0, count - 1)], "weights": [0.3, 0.7]}
    options = {f"{'class' if classifier else 'target'}_{name}": column for name, column in leaves.items()}
    options |= _STUMP | _labels(b, count, "classlabels_int64s")
    return b.add_many(op, 1 + classifier, _rows(b)[0], n_targets=count, post_transform=_transform(b), **options)


@step("ml.TreeEnsemble", weight=3)
def tree_ensemble(b: Builder, op: str) -> Value:
    zeros = {name: [0] for name in ("tree_roots", "nodes_featureids", "nodes_truenodeids")}
    ones = {name: [1] for name in ("nodes_falsenodeids", "nodes_trueleafs", "nodes_falseleafs")}
    node = {"nodes_modes": np.zeros(1, "uint8"), "nodes_splits": np.ones(1, "float32")}
    leaves = {"leaf_targetids": [0, 0], "leaf_weights": np.ones(2, "float32")}
    return b.add(op, b.floats(2, 2), n_targets=b.between(1, 3), **zeros, **ones, **node, **leaves)
