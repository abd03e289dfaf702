"""examples/torch_export.py against PyTorch itself, and against PyTorch's own exporter."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks.fold import size_nodes
from shapeutils import analyze, as_shape, compare_runs, make_inputs
from shapeutils.passes import fold_sizes

torch = pytest.importorskip("torch")
ort = pytest.importorskip("onnxruntime")
nn = torch.nn

convert = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "torch_export.py"))["convert"]


class Block(nn.Module):
    """Causal attention with a cache."""

    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)
        self.mlp = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

    def forward(self, x, past_k, past_v):
        batch, seq, width = x.shape
        q, k, v = (t.view(batch, seq, 4, -1).transpose(1, 2) for t in self.qkv(self.norm(x)).split(width, dim=-1))
        k, v = torch.cat([past_k, k], 2), torch.cat([past_v, v], 2)
        total = k.shape[2]
        is_later = torch.arange(total)[None, :] > torch.arange(total - seq, total)[:, None]
        scores = (q @ k.transpose(-1, -2) / 8**0.5).masked_fill(is_later, float("-inf"))
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, seq, width))
        return x + self.mlp(x), k, v


class Net(nn.Module):
    """Convolutions with SAME padding, and a head that the data choose."""

    def __init__(self):
        super().__init__()
        self.convs, self.head = nn.ModuleList([nn.Conv2d(3, 8, 3, 2), nn.Conv2d(8, 8, 5, 2)]), nn.Linear(8, 4)

    def forward(self, image):
        x = image
        for conv in self.convs:
            totals = [((size + 1) // 2 - 1) * 2 + conv.kernel_size[0] - size for size in (x.shape[3], x.shape[2])]
            x = conv(nn.functional.pad(x, [pad for total in totals for pad in (total // 2, total - total // 2)])).relu()
        heads = lambda x: self.head(x).tanh(), lambda x: self.head(x * 2)
        return x.flatten(2).transpose(1, 2), torch.cond(image.mean() > 0, *heads, (x.mean((2, 3)),))


CASES = {
    Block: {(2, 5, 32): (0, 1), (2, 4, 3, 8): (0, 2)},
    Net: {(2, 3, 21, 34): (0, 2, 3)},
}


@cache
def exported(kind):
    torch.manual_seed(0)
    shapes = [*CASES[kind], *[*CASES[kind]][1:]]  # the cache comes twice
    dynamic = [dict.fromkeys(CASES[kind][shape], torch.export.Dim.DYNAMIC) for shape in shapes]
    module = kind().eval()
    program = torch.export.export(module, tuple(map(torch.randn, shapes)), dynamic_shapes=dynamic)
    return module, program, convert(program)


@pytest.mark.parametrize("kind", CASES)
def test_it_gives_pytorchs_outputs_at_the_sizes_where_behaviour_turns(kind):
    module, _, model = exported(kind)
    onnx.checker.check_model(model, full_check=True)
    session, tried = ort.InferenceSession(model.SerializeToString()), compare_runs(model, model).tried
    assert len(tried) >= 6 and any(0 in sizes.values() for sizes in tried) == (kind is Block)
    for sizes, sign in [(sizes, sign) for sizes in tried for sign in (1, -1)]:
        feeds = {name: sign * array for name, array in make_inputs(model, sizes).items()}
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            expected = module(*map(torch.from_numpy, feeds.values()))
        for got, wanted in zip(session.run(None, feeds), expected, strict=True):
            np.testing.assert_allclose(got, wanted.numpy(), atol=1e-5, err_msg=str(sizes))


@pytest.mark.parametrize("kind", CASES)
def test_each_size_is_proved_to_be_pytorchs(kind):
    _, program, model = exported(kind)
    analysis = analyze(model)
    for name, node in zip(analysis.outputs, program.graph.output_node().args[0], strict=True):
        pairs = zip(analysis.shape(name), as_shape(node.meta["val"].shape), strict=True)
        assert all(analysis.proves(ours, "==", theirs) for ours, theirs in pairs)


@pytest.mark.parametrize("kind", CASES)
def test_it_leaves_no_more_size_nodes_than_pytorchs_export_after_folding(kind):
    _, program, model = exported(kind)
    theirs = fold_sizes(torch.onnx.export(program, verbose=False).model_proto)
    assert 0 < size_nodes(model.graph) <= size_nodes(theirs.graph)
