import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from tests.onnx.rules.microsoft.nodes import cases, check_node

BLOCKED = "com.microsoft.nchwc"
needs_blocks = pytest.mark.skipif(
    all(kernel.domain != BLOCKED for kernel in get_all_opkernel_def()), reason="this processor has no blocked kernels"
)

ON_THE_CPU = """
    float[N, 2, H, W] x, float[3, 2, 3, 3] w
    FusedConv<activation = "Relu", strides = [2, 1], pads = [1, 1, 1, 1]>(x, w)
    float32[N, 3, (H + 1)//2, W]

    uint8[N, H, W, 2] x, uint8[3, 2, 3, 3] w
    QLinearConv<channels_last = 1>(x, s, z, w, s, z, s, z)
    uint8[N, H - 2, W - 2, 3]

    uint8[N, 2, L] x, uint8[3, 2, 3] w
    QLinearConv(x, s, z, w, s, z, s, z)
    uint8[N, 3, L - 2]

    uint8[N, H, W, 3] x
    NhwcMaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)
    uint8[N, (H + 1)//2, (W + 1)//2, 3]

    uint8[N, H, W, 3] x
    QLinearAveragePool<kernel_shape = [3, 3], strides=[2, 1], auto_pad="SAME_UPPER", channels_last=1>(x, s, z, s, z)
    uint8[N, (H + 1)//2, W, 3]

    uint8[N, 3, L] x
    QLinearAveragePool<kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1>(x, s, z, s, z)
    uint8[N, 3, L//3 + 1]

    uint8[N, C, H, W] x
    QLinearGlobalAveragePool(x, s, z, s, z)
    uint8[N, C, 1, 1]

    uint8[N, H, W, C] x
    QLinearGlobalAveragePool<channels_last = 1>(x, s, z, s, z)
    uint8[N, 1, 1, C]

    float[N, 2, H, W] x, int32[N, 2, H, W] m
    MaxpoolWithMask<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]>(x, m)
    float32[N, 2, H//2 + 1, W//2 + 1]

    float[N, 2, H, W] x, float[2, 3, 3, 3] w
    ConvTransposeWithDynamicPads<strides = [2, 2]>(x, w, pads)
    float32[N, 3, 2*H - 2, 2*W]

    float[N, C, H, W] x, float[N, A, B, 2] grid
    GridSample<mode = "bilinear">(x, grid)
    float32[N, C, A, B]

    float[N, L, C] x
    UnfoldTensor<dim = 1, size = 4, step = 2>(x)
    float32[N, L//2 - 1, C, 4]

    float[N, L] x
    UnfoldTensor<size = 2>(x)
    float32[N, L - 1, 2]

    float[2, C, H, W] x, float[R, 4] rois, int32[R] at
    CropAndResize(x, rois, at, pair)
    float32[R, C, 4, 5]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


CROP = """
    float[N, C, H, W] x
    Crop<border = [1, 2, 0, 1]>(x)
    float32[N, C, H - 3, W - 1]

    float[N, C, H, W] x
    Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)
    float32[N, C, 2, 3]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(CROP))
def test_crop(inputs, call, expected):
    check_node(inputs, call, expected, domain="", opset=9)


CHANNELS_IN_BLOCKS = """
    float[N, 32, H, W] x
    ReorderInput(x)
    float32[N, 32, H, W]

    float[N, H, W, 12] x
    ReorderInput<channels_last = 1>(x)
    float32[N, 16, H, W]

    float[N, 20, H, W] x
    ReorderInput(x)
    float32[N, ?, H, W]

    float[N, 16, H, W] x
    ReorderOutput<channels = 13, channels_last = 1>(x)
    float32[N, H, W, 13]

    float[N, 16, H, W] x, float[32, 16, 1, 1] w, float[M, 32, H, W] y
    Conv(x, w, "", y)
    float32[N, 32, H, W]

    float[N, 16, H, W] x
    MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)
    float32[N, 16, (H + 1)//2, (W + 1)//2]

    float[N, 16, H, W] x
    AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
    float32[N, 16, H, W]

    float[N, 16, H, W] x
    GlobalAveragePool(x)
    float32[N, 16, 1, 1]

    float[N, 16, H, W] x
    GlobalMaxPool(x)
    float32[N, 16, 1, 1]

    float[N, 16, H, W] x
    Upsample<scales = [1, 1, 2, 3]>(x)
    float32[N, 16, 2*H, 3*W]
"""


@needs_blocks
@pytest.mark.parametrize(("inputs", "call", "expected"), cases(CHANNELS_IN_BLOCKS))
def test_channels_in_blocks(inputs, call, expected):
    check_node(inputs, call, expected, domain=BLOCKED)


ON_OTHER_PROVIDERS = """
    float[N, H, W, 2] x, float[6, 3, 5, 2] w
    NhwcConv(x, w)
    float32[N, H - 2, W - 4, 6]

    float[N, H, W, 2] x, float[6, 2, 3, 5] w
    NhwcFusedConv(x, w)
    float32[N, H - 2, W - 4, 6]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)


INTERNAL_LAYOUT = """
    float[N, H, W, 2] x, float[2, 6, 2, 2] w
    ConvTranspose<strides = [2, 2]>(x, w)
    float32[N, 2*H, 2*W, 6]

    float[N, H, W, 8] x
    DepthToSpace<blocksize = 2>(x)
    float32[N, 2*H, 2*W, 2]

    float[N, L, C] x
    MaxPool<kernel_shape = [3]>(x)
    float32[N, L - 2, C]; int64[N, L - 2, C]

    float[N, H, W, C] x, float[N, A, B, 2] grid
    GridSample(x, grid)
    float32[N, A, B, C]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(INTERNAL_LAYOUT))
def test_internal_layout(inputs, call, expected):
    check_node(inputs, call, expected, domain="com.ms.internal.nhwc", run=False)
