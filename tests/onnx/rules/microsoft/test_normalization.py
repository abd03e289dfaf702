import pytest

from tests.onnx.rules.microsoft.nodes import cases, check_node, node_problem, requirements

ON_THE_CPU = """
    float[B, S, 4] x, float[B, S, 4] skip, float[4] g
    SkipLayerNormalization(x, skip, g, g, g)
    float32[B, S, 4]; float32[B, S, 1]; float32[B, S, 1]; float32[B, S, 4]

    float16[T, 4] x, float16[T, 4] skip, float16[4] g
    SkipSimplifiedLayerNormalization(x, skip, g)
    float16[T, 4]; float32[T, 1]; ; float16[T, 4]

    float[B, S, H] x, float[7, H] skip, float[4] g
    SkipLayerNormalization(x, skip, g)
    float32[B, 7, 4]

    float[1, S, 4] x, float[B, S, 4] skip, float[4] g
    SkipSimplifiedLayerNormalization(x, skip, g)
    float32[1, S, 4]

    float[B, 2, 4] x
    BranchwiseRMSNorm(x)
    float32[B, 2, 4]

    float[B, 8] x, float[4] g
    GatedRMSNorm(x, g, x)
    float32[B, 8]

    int32[B, S] ids, int32[B, T] m, float[9, 4] w, float[4] g
    EmbedLayerNormalization(ids, ids, w, w, w, g, g, m)
    float32[B, S, 4]; int32[B]; float32[B, S, 4]

    int32[B, S] ids, int32[1, S] at, float[2, 4] w, float[4] g
    EmbedLayerNormalization(ids, "", w, w, "", g, g, "", at)
    float32[B, S, 4]; int32[B]

    int32[B, S] ids, uint8[99, 4] w, uint8[4] g
    QEmbedLayerNormalization(ids, "", w, w, "", g, g, ids, s, s, "", s, s, z, z, "", z, z)
    float32[B, S, 4]; int32[B]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


SIMPLIFIED = """
    float[B, S, 4] x, float[S, 4] g
    SimplifiedLayerNormalization<axis = 1>(x, g)
    float32[B, S, 4]; float32[B, 1, 1]

    float[B, 4] x, float16[4] g
    SimplifiedLayerNormalization(x, g)
    float16[B, 4]; float32[B, 1]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(SIMPLIFIED))
def test_simplified(inputs, call, expected):
    check_node(inputs, call, expected, domain="")


ON_OTHER_PROVIDERS = """
    float[N, H, W, 8] x, float[8] g
    SkipGroupNorm<groups = 2, activation = 0>(x, g, g, x)
    float32[N, H, W, 8]; float32[N, H, W, 8]

    float16[B, S, 2, 16] x, float[8] g, int64[1] at, float[9, 4] c
    RMSNormRotary<input_width = 8, flatten_batch = 1, rotary_embedding_dim = 8>(x, g, at, c, c)
    bfloat16[1, B*S, 16]; float32[B, S, 2, 8]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)


def test_positions_limit_the_length_unless_the_batch_is_empty():
    inputs, call = "int32[B, S] ids, float[6, 4] w, float[4] g", 'EmbedLayerNormalization(ids, "", w, w, "", g, g)'
    analysis = check_node(inputs, call, "float32[B, S, 4]; int32[B]", sizes=[{"B": 2, "S": 6}, {"B": 0, "S": 9}])
    assert requirements(analysis) == ["S <= 6 or B == 0"]


FAULTS = """
    float[B, 3, 4] x, float[1, 1, 4] skip, float[4] g
    SkipLayerNormalization(x, skip, g)
    the last dims of the input and the skip differ, 3 and 1
"""


@pytest.mark.parametrize(("inputs", "call", "message"), cases(FAULTS))
def test_faults(inputs, call, message):
    assert message in node_problem(inputs, call)
