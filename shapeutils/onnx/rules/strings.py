"""Operators on text."""

from collections.abc import Sequence
from math import inf

from shapeutils.context import Shape, maximum, nonzero, runtime_requires_any, same, unknown
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.errors import ShapeError
from shapeutils.onnx.registry import rule
from shapeutils.symbolic import at_least
from shapeutils.values.model import Tensor


@rule("StringSplit")
def string_split(x: Tensor, *, maxsplit: int = -1) -> Outputs:
    return [(*x.shape, unknown("data", high=maxsplit + 1 if maxsplit > 0 else inf)), x.shape]


@rule("StringNormalizer")
def string_normalizer(x: Tensor, *, stopwords: Sequence[str] = ()) -> Shape:
    *rows, words = x.of_rank(2 if x.rank > 1 else 1)
    runtime_requires_any(at_least(words, 1))
    # Where no word is left, one empty string stands in.
    most = words if nonzero(words) else maximum(words, 1)
    left = unknown("data", 1, most) if stopwords and most != 1 else most
    return *[same(n, 1, "the number of rows and 1") for n in rows], left


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(x: Tensor, *, ngram_indexes: Ints) -> Shape:
    if x.rank > 2:
        raise ShapeError(f"its input has rank {x.rank}, not 1 or 2")
    return *x.shape[:-1], max(ngram_indexes, default=-1) + 1
