"""Operators on text that change the shape. Those that keep it are among the elementwise ones."""

from shapeutils.context import Shape, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.reshape import count
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.tensorflow.rules.sparse import with_found_length
from shapeutils.values.model import Tensor


@rule("StringSplit", "StringSplitV2")
def split(x: Tensor) -> Outputs:
    return with_found_length(x.of_rank(1))


@rule("Substr")
def substring(x: Tensor, start: Tensor) -> Shape:
    return broadcast(x.shape, start.shape)


@rule("StringNGrams")
def n_grams(data: Tensor, splits: Tensor) -> Outputs:
    return [(unknown("data"),), splits.dims]


@rule("UnicodeDecode", "UnicodeDecodeWithOffsets")
def unicode_decode(x: Tensor) -> Outputs:
    strings, characters = unknown(x) if x.dims is None else count(x.shape), unknown("data")
    return [(strings + 1,), (characters,), (characters,)]


@rule("UnicodeEncode")
def unicode_encode(characters: Tensor, splits: Tensor) -> Shape:
    return (splits.of_rank(1)[0] - 1,)


@rule("Fingerprint")
def fingerprint(x: Tensor) -> Output:
    """Its one method, farmhash64, gives eight bytes a row."""
    return unknown(x) if x.dims is None else of_least_rank(x, 1)[0], 8
