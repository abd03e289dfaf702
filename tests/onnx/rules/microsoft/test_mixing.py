import pytest

from tests.onnx.rules.microsoft.nodes import cases, check_node

ON_THE_CPU = """
    float[T, 4] x, float[T, 2] p, float[2, 6, 4] up, float[2, 4, 6] down
    MoE<k = 1, activation_type = "relu">(x, p, up, "", down)
    float32[T, 4]

    float[1, T, 16] x, float[T, 2] p, uint8[2, 32, 8] up, float[2, 32] us, uint8[2, 16, 8] down, float[2, 16] ds
    QMoE<k = 1, activation_type = "swiglu", swiglu_fusion = 1>(x, p, up, us, "", down, ds)
    float32[1, T, 16]

    float[B, S, 4] x, float[4] b
    MoEGroupRouter<top_k = 1, n_group = 1, topk_group = 1>(x, b)
    float32[B*S, 4]

    float[T, 256] x, float[4] b, float[4, 256] w
    MoEGroupRouter<top_k = 1, n_group = 1, topk_group = 1>(x, b, w)
    ; float32[T, 4]; float32[T, 4]

    float[B, C, H] x, float[B, C] m
    HyperConnectionPreMix(x, m)
    float32[B, H]

    float[B, 8] x, float[B, 2] m
    HyperConnectionPreMix<num_branches = 2>(x, m)
    float32[B, 4]

    float[B, C, H] x, float[B, H] y, float[B, C] m
    HyperConnectionPostMix(x, y, m)
    float32[B, C, H]

    float[B, S, 2, 4] k, float[B, S, 4] v, float[2, 4] g
    EngramGate(k, k, v, g, g, g)
    float32[B, S, 2, 4]; float32[B, S, 2, 4]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


ON_OTHER_PROVIDERS = """
    float16[T, 8] x, float16[8] g, float16[8, 3] down, float16[3, 8] up, float16[8, 2] w
    HyperConnectionLowRankMix<num_branches = 2>(x, g, down, up, w)
    float16[T, 4]; float16[T, 2]; float16[T, 8]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)
