"""Operators on text."""

from collections.abc import Sequence
from math import inf

from shapeutils.engine.rules import Ints, Output, Outputs
from shapeutils.engine.values import Tensor
from shapeutils.errors import ShapeError
from shapeutils.geometry.context import Shape, maximum, unknown
from shapeutils.onnx.registry import rule


@rule("RegexFullMatch")
def regex_full_match(x: Tensor) -> Output:
    return x.dims


@rule("StringSplit")
def string_split(x: Tensor, *, maxsplit: int = -1) -> Outputs:
    return [(*x.shape, unknown("data", high=maxsplit + 1 if maxsplit > 0 else inf)), x.shape]


def _rows(x: Tensor) -> Shape:
    if x.rank > 2:
        raise ShapeError(f"its input has rank {x.rank}, not 1 or 2")
    return x.shape[:-1]


@rule("StringNormalizer")
def string_normalizer(x: Tensor, *, stopwords: Sequence[str] = ()) -> Shape:
    # Where no word is left, one empty string stands in.
    words = maximum(x.shape[-1], 1)
    return *_rows(x), unknown("data", 1, words) if stopwords and words != 1 else words


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(x: Tensor, *, ngram_indexes: Ints) -> Shape:
    return *_rows(x), max(ngram_indexes, default=-1) + 1
