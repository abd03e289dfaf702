"""No run of a random graph in onnxruntime may contradict what shapeutils states. tests/differential has the checks.

The long mode: `pytest tests/test_differential.py -s --graphs 50000 --all-faults`.
"""

import time
from collections import Counter
from contextlib import closing
from random import Random

from shapeutils.testing.strategies._recipes import random_recipe
from tests.differential.excuses import EXCUSES, overused
from tests.differential.worker import Worker

PROGRESS_EVERY = 1000
SIZE_OPS = ["Reshape", "Slice", "Expand", "If", "Loop", "Range", "Pad", "Concat", "Gather", "NonZero"]
CHECKED = [
    *(f"runs with {what}" for what in ("functions", "defaults", "external constants", "sizes=", "values=", "assume=")),
    "requirements of branches",
    "questions",
    "questions in subgraphs",
    "runs of the annotated model",
    "runs at a size that the options rule out",
    "runs of the folded model",
    "runs that break a requirement of the folded model",
    "verdicts of equal",
    "verdicts of differs",
    "sizes for float arithmetic",
]


def recipe_for(graph_seed, number):
    """One in ten is rich in the operators that compute with sizes."""
    random = Random(f"{graph_seed} {number}")
    return random_recipe(random, ops=None if number % 10 else random.sample(SIZE_OPS, 2))


def test_random_graphs(pytestconfig, tmp_path):
    total, graph_seed, first, go_on = map(pytestconfig.getoption, ("graphs", "graph_seed", "first_graph", "all_faults"))
    tally, graphs, groups, smallest, began = Counter(), Counter(), Counter(), {}, time.monotonic()
    with closing(Worker(tmp_path)) as worker:
        for done, number in enumerate(range(first, first + total), 1):
            recipe = recipe_for(graph_seed, number)
            counts, faults = worker.judge(recipe)
            tally += counts
            graphs.update(list(+counts))
            for excuse in [excuse for excuse in EXCUSES if counts[excuse.entry]]:
                print(f"graph {number}: {excuse.entry}")
            for fault in faults:
                print(f"graph {number}: {fault.group}")
                groups[fault.group] += 1
                if fault.group not in smallest or len(fault.text) < len(smallest[fault.group][1].text):
                    smallest[fault.group] = recipe, fault
            if groups and not go_on:
                break
            if done % PROGRESS_EVERY == 0:
                print(f"{done} graphs, {done / (time.monotonic() - began):.0f}/s, faults: {dict(groups)}")
        print(*(f"{count:9} in {graphs[what]:6} graphs: {what}" for what, count in sorted(tally.items())), sep="\n")
        for group, count in groups.most_common():
            recipe, fault = worker.shrink(*smallest[group])
            print(f"\n=== {group} ({count} graphs)\n{fault.text}\n# {recipe}")
    assert not [*groups]
    assert not overused(graphs)
    assert tally["graphs passed"] >= 0.9 * total
    assert total < 400 or not [what for what in CHECKED if not tally[what]]
