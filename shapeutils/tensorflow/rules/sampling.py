"""Operators that draw random numbers. Those that are simply given their shape are in `creation`."""

from shapeutils.context import Shape, unknown
from shapeutils.engine.rules import Outputs
from shapeutils.tensorflow.registry import rule
from shapeutils.values.model import Tensor


@rule("RandomGamma", "RandomPoisson", "RandomPoissonV2")
def samples(shape: Tensor, parameter: Tensor) -> Shape:
    return shape.as_sizes() + parameter.shape


@rule("Multinomial", "StatelessMultinomial")
def multinomial(logits: Tensor, num_samples: Tensor) -> Shape:
    return logits.of_rank(2)[0], num_samples.as_size()


@rule("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter() -> Outputs:
    return [(1,), (2,), ()]


@rule("RngReadAndSkip")
def generator_state() -> Shape:
    """Room for the longest counter and a key, whatever the algorithm."""
    return (3,)


@rule("UniformCandidateSampler", "LogUniformCandidateSampler", "FixedUnigramCandidateSampler", "AllCandidateSampler")
@rule("LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler")
def candidates(classes: Tensor, *, num_true: int, num_sampled: int) -> Outputs:
    return [(num_sampled,), (classes.of_rank(2)[0], num_true), (num_sampled,)]


@rule("ComputeAccidentalHits")
def accidental_hits() -> Outputs:
    return [(unknown("data"),)] * 3


@rule("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", "StatelessSampleDistortedBoundingBox")
def bounding_box() -> Outputs:
    return [(3,), (3,), (1, 1, 4)]
