"""The default models: four generated ones, and two published ones."""

from __future__ import annotations

import shutil
from pathlib import Path

import onnx
from onnx import ModelProto, TensorProto

from benchmarks.builder import Builder

PUBLISHED = {
    "all-MiniLM-L6-v2": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper-ljspeech-medium": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
_HEADS, _HEAD, _WIDTH = 4, 8, 32


def decoder(layers: int = 24) -> ModelProto:
    """Rotary attention with a KV cache, and the size arithmetic of PyTorch's TorchScript exporter."""
    g = Builder()
    ids = g.input("batch", "seq", dtype=TensorProto.INT64)
    caches = [[g.input("batch", _HEADS, "past", _HEAD) for _ in "kv"] for _ in range(layers)]
    past = g.size(caches[0][0], 2)
    total = g("Add", past, g.size(ids, 1))
    positions = g("Unsqueeze", g("Range", past, total, 1), [1])
    angles = g("Mul", g("Cast", positions, to=TensorProto.FLOAT), g.weight(_HEAD))
    target = g.shape(g.size(ids, 0), 1, -1, -1)
    target = g("Where", g("Equal", target, -1), 1, target)
    mask = g("Expand", g("Where", g("Greater", g("Range", 0, total, 1), positions), -1e9, 0.0), target)
    x, turn, presents = g("Gather", g.weight(100, _WIDTH), ids), (g("Cos", angles), g("Sin", angles)), []
    for cache in caches:
        attended, *present = _attention(g, _norm(g, x), cache, turn, mask)
        presents += present
        x = g("Add", x, attended)
        gate = g("MatMul", _norm(g, x), g.weight(_WIDTH, 2 * _WIDTH))
        x = g("Add", x, g("MatMul", g("Mul", gate, g("Sigmoid", gate)), g.weight(2 * _WIDTH, _WIDTH)))
    return g.model(g("MatMul", _norm(g, x), g.weight(_WIDTH, 100)), *presents)


def _norm(g: Builder, x: str) -> str:
    spread = g("Sqrt", g("Add", g("ReduceMean", g("Pow", x, 2.0), axes=[-1]), 1e-6))
    return g("Mul", g("Div", x, spread), g.weight(_WIDTH))


def _attention(g: Builder, x: str, cache: list[str], turn: tuple[str, str], mask: str) -> tuple[str, str, str]:
    batch, seq = g.size(x, 0), g.size(x, 1)

    def heads() -> str:
        split = g("Reshape", g("MatMul", x, g.weight(_WIDTH, _WIDTH)), g.shape(batch, seq, -1, _HEAD))
        return g("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(y: str) -> str:
        half = g("Unsqueeze", g("Div", g.size(y, 3), 2), [0])
        low, high = g("Slice", y, [0], half, [3]), g("Slice", y, half, [2**63 - 1], [3])
        return g("Add", g("Mul", y, turn[0]), g("Mul", g("Concat", g("Neg", high), low, axis=-1), turn[1]))

    keys, values = g("Concat", cache[0], rotated(heads()), axis=2), g("Concat", cache[1], heads(), axis=2)
    scores = g("Mul", g("MatMul", rotated(heads()), g("Transpose", keys, perm=[0, 1, 3, 2])), _HEAD**-0.5)
    mixed = g("Transpose", g("MatMul", g("Softmax", g("Add", scores, mask)), values), perm=[0, 2, 1, 3])
    return g("MatMul", g("Reshape", mixed, g.shape(batch, seq, -1)), g.weight(_WIDTH, _WIDTH)), keys, values


def conv(g: Builder, x: str, stride: int = 1, channels: int = 4, kernel: int = 3) -> str:
    weight = g.weight(4, channels, kernel, kernel)
    return g("Conv", x, weight, kernel_shape=[kernel] * 2, pads=[kernel // 2] * 4, strides=[stride] * 2)


def cnn() -> ModelProto:
    """A narrow ResNet-34 for images of any size."""
    g = Builder()
    x = g("Relu", conv(g, g.input("batch", 3, "height", "width"), 2, channels=3, kernel=7))
    x = g("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stride in [1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 1, 1, 2, 1, 1]:
        shortcut = x if stride == 1 else conv(g, x, stride, kernel=1)
        x = g("Relu", g("Add", conv(g, g("Relu", conv(g, x, stride))), shortcut))
    return g.model(g("Gemm", g("Flatten", g("GlobalAveragePool", x)), g.weight(4, 10)))


def unet() -> ModelProto:
    """Four levels. On the way up, each is resized to its skip connection."""
    g, skips = Builder(), []
    x = g.input("batch", 4, "height", "width")
    for _ in range(4):
        skips.append(g("Relu", conv(g, g("Relu", conv(g, x)))))
        x = conv(g, skips[-1], 2)
    for skip in reversed(skips):
        sizes = g("Concat", g("Slice", g("Shape", x), [0], [2]), g.shape(g.size(skip, 2), g.size(skip, 3)), axis=0)
        joined = g("Concat", g("Resize", x, "", "", sizes), skip, axis=1)
        x = g("Relu", conv(g, g("Relu", conv(g, joined, channels=8))))
    return g.model(x)


def loop_body(g: Builder) -> tuple[Builder, str, str, str]:
    """A Loop's body with one carry, and its trip number, condition and carry."""
    body = g.body()
    return body, body.input(dtype=TensorProto.INT64), body.input(dtype=TensorProto.BOOL), body.input(ranked=False)


def end_loop(g: Builder, body: Builder, trips: int | str, first: str, condition: str, carry: str) -> str:
    graph = body.finish(body("Identity", condition), carry, dtypes=[TensorProto.BOOL, TensorProto.FLOAT])
    return g("Loop", trips, True, first, body=graph)


def control_flow() -> ModelProto:
    """Four recurrent layers as Loops, each followed by an If. Only the last If's branches differ in shape."""
    g = Builder()
    x, flag = g.input("seq", "batch", 8), g.input(dtype=TensorProto.BOOL)
    for last in False, False, False, True:
        body, trip, condition, state = loop_body(g)
        state = body("Tanh", body("Add", body("Gather", x, trip), body("MatMul", state, g.weight(8, 8))))
        state = end_loop(g, body, g.size(x, 0), g("ConstantOfShape", g.shape(g.size(x, 1), 8)), condition, state)
        yes, no = g.body(), g.body()
        result = yes("Concat", x, yes("Unsqueeze", state, [0]), axis=0) if last else yes("Add", x, state)
        x = g("Relu", g("If", flag, then_branch=yes.finish(result), else_branch=no.finish(no("Neg", x))))
    return g.model(g("ReduceMean", x, axes=[0], keepdims=0))


GENERATED = [decoder, cnn, unet, control_flow]


def write_defaults(folder: Path, offline: bool) -> None:
    (folder / "generated").mkdir()
    for make in GENERATED:
        onnx.save(make(), folder / "generated" / f"{make.__name__}.onnx")
    if not offline:
        from huggingface_hub import hf_hub_download

        (folder / "published").mkdir()
        for name, (repository, file) in PUBLISHED.items():
            shutil.copyfile(hf_hub_download(repository, file), folder / "published" / f"{name}.onnx")
