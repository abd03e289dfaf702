"""Holds the passes and the requirements to their figures on the shared corpus.

python .ci/check_passes.py SHARED
"""

import gzip
import json
import re
import sys
from pathlib import Path

import onnx
from check_scores import run

from shapeutils import compare, compare_runs
from shapeutils.passes import fold_sizes

# The share of size nodes that folding may leave, in %, by the scorer's flags.
MOST_LEFT = {(): 12, ("--static",): 0.5}
LEAST_UNFROZEN = 36
LEAST_BATCHES, LEAST_LENGTHS = 39, 33
LEAST_FORESEEN = 95


def figure(pattern, report):
    return float(re.search(pattern, report, re.MULTILINE)[1])


def folding(shared):
    for flags, most in MOST_LEFT.items():
        left = figure(r"^all +\d+ +\d+ +\d+ +(\S+)", run(shared / "score_fold.py", *flags))
        if left > most:
            yield f"score_fold.py {' '.join(flags)} leaves {left} % of the size nodes, above {most}"
    for path in sorted(shared.glob("corpus/torch/*/model.onnx")):
        if not (comparison := compare(path, fold_sizes(path))).ok:
            yield f"{path.parent.name} is not proved equal to its folded form: {comparison}"


def values(shared):
    """No alarm on a model against itself, or against its folded form."""
    paths = [path for path in sorted(shared.glob("corpus/*/*/model.onnx")) if has_weights(path)]
    for path in paths:
        options = json.loads(gzip.decompress(path.with_name("truth.json.gz").read_bytes())).get("options", {})
        for name, other in ("itself", path), ("its folded form", fold_sizes(path, **options)):
            if not (comparison := compare_runs(path, other)).ok:
                yield f"{path.parent.name} against {name}: {comparison}"
    print(f"compare_runs: {len(paths)} models against themselves and their folded forms")


def has_weights(path):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return all(tensor.data_location != tensor.EXTERNAL for tensor in tensors)


def unfreezing(shared):
    right = figure(r"(\d+) right", run(shared / "score_unfreeze.py"))
    if right < LEAST_UNFROZEN:
        yield f"unfreeze gets {right:.0f} models right, below {LEAST_UNFROZEN}"
    pairs = run(shared / "score_pairs.py")
    if (batches := figure(r"^batch:.* (\d+) right", pairs)) < LEAST_BATCHES:
        yield f"unfreeze gets {batches:.0f} batches right, below {LEAST_BATCHES}"
    lengths = figure(r"^length.* (\d+) right", pairs) + figure(r"^length.* (\d+) narrow", pairs)
    if lengths < LEAST_LENGTHS:
        yield f"unfreeze gets {lengths:.0f} lengths and image sizes right or narrow, below {LEAST_LENGTHS}"


def requirements(shared):
    for seed in "012":
        foreseen = figure(r"^all +\d+ +\d+ +(\S+)", run(shared / "score_requirements.py", "--seed", seed))
        if foreseen < LEAST_FORESEEN:
            yield f"the requirements foresee {foreseen} % of the failures at seed {seed}, below {LEAST_FORESEEN}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    sys.exit("\n".join([*folding(folder), *values(folder), *unfreezing(folder), *requirements(folder)]) or 0)
