"""Tries optimisers on generated models, and lists the distinct faults of each, shrunk to a few nodes."""

from __future__ import annotations

import argparse
import logging
import os
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from benchmarks.fold import TOOLS
from benchmarks.measure import Failed, Worker, positive, print_header, print_rows
from shapeutils.onnx.walk import all_nodes
from shapeutils.testing._trial import Fault, Trial, drawn_models

CHAINS = """
    MatMul Add, Gemm Add, Gemm Mul, Gemm Relu, Transpose MatMul, Reshape MatMul Add, MatMul Add BatchNormalization,
    Gemm BatchNormalization, Conv BatchNormalization, ConvTranspose BatchNormalization, Conv Add, Conv Mul, Mul Conv,
    Pad Conv, Pad MaxPool, Pad AveragePool, Transpose Transpose, Reshape Reshape, Flatten Reshape, Slice Slice,
    Unsqueeze Unsqueeze, Squeeze Unsqueeze, Unsqueeze Squeeze, Concat Concat, Concat Slice, Split Concat, Cast Cast,
    Relu Clip, Clip Relu, Clip Clip, Min Max, Max Min, Add Add, Mul Add, Div Mul, Sub Pow, Expand Add, Expand Where,
    Not Where, Exp ReduceSum Log, Softmax Log, Softmax ArgMax, ReduceSum Unsqueeze, Dropout Identity, Gather Gather,
    Shape Gather Unsqueeze Concat Reshape, Shape Slice Concat Expand, Shape ConstantOfShape Cast, Greater If,
    QuantizeLinear DequantizeLinear
"""
"""What optimisers commonly fuse or remove."""
_CANNOT_LOAD = "onnxruntime cannot load the model"


def corpus(examples: int, seed: int) -> list[ModelProto]:
    """`examples` models for each chain, and half as many again without one."""
    from shapeutils.testing.strategies import models  # a worker has no need of Hypothesis

    chains = [chain.split() for chain in CHAINS.split(",")]
    # A seed of its own for each chain, or all would get the same opsets and ranks.
    seeds = range(seed * len(chains), (seed + 1) * len(chains))
    chained = [model for chain, own in zip(chains, seeds) for model in drawn_models(models(chain=chain), examples, own)]
    return chained + drawn_models(models(max_steps=2), len(chains) * examples // 2, seed)


def optimised(tool: str, model: ModelProto) -> ModelProto:
    """Runs in a worker. An error names the function that raised it, or that which raised its cause."""
    logging.disable(logging.CRITICAL)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    name, optimise = TOOLS[tool]
    try:
        return optimise(import_module(name), model)
    except Exception as raised:
        error: BaseException = raised
        while error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if tool in Path(frame.filename).parts] or frames
        raise Failed(f"{type(error).__name__} in {Path(own[-1].filename).stem}.{own[-1].name}: {error}") from None


class Symptom(NamedTuple):
    kind: str
    message: str
    """Without names and numbers; empty if the rewritten model runs."""


def symptom(fault: Fault) -> Symptom:
    if fault.comparison is None:
        return Symptom("raises", _plain(str(fault.error).removeprefix("Failed: ")))
    if fault.comparison.output is not None:
        return Symptom("other outputs", "")
    kind = "does not load" if fault.comparison.feeds is None else "fails to run"
    return Symptom(kind, _plain(fault.comparison.reason.partition(": ")[2].removeprefix(_CANNOT_LOAD)))


def _plain(message: str) -> str:
    """Its first words, less what varies with the model: anything that is quoted, in brackets or holds a digit."""
    message = re.sub(r"""'[^']*'|"[^"]*"|\([^)]*\)|\[[^\]]*\]|\{[^}]*\}|\S*[\d/]\S*""", " ", message)
    return " ".join(re.findall(r"[A-Za-z_][\w.]*", message)[:16])


def operators(model: ModelProto) -> frozenset[str]:
    """Those to blame. Shrinking makes a Constant an initializer, so one that is left is the cause, whoever reads it."""
    ops = frozenset(node.op_type for node in all_nodes(model.graph.node))
    return frozenset({"Constant"}) if "Constant" in ops else ops - {"Identity"} or ops


def node_count(model: ModelProto) -> int:
    return len([*all_nodes(model.graph.node)])


def distinct(faults: Iterable[Fault]) -> list[list[Fault]]:
    """Groups of faults that may have one cause, each with its smallest first.

    Two faults may have one cause if they give the same error, or if the tool raised on neither and the operators of one
    model are all among those of the other.
    """
    groups: list[list[Fault]] = []
    for fault in faults:
        alike = [group for group in groups if any(_are_alike(fault, other) for other in group)]
        groups = [group for group in groups if not any(group is other for other in alike)]
        groups.append([fault, *[other for group in alike for other in group]])
    return [sorted(group, key=lambda fault: node_count(fault.model)) for group in groups]


def _are_alike(first: Fault, second: Fault) -> bool:
    if symptom(first).message and symptom(first) == symptom(second):
        return True
    one, other = operators(first.model), operators(second.model)
    return first.error is None and second.error is None and (one <= other or other <= one)


@dataclass
class Result:
    trial: Trial
    failures: int = 0
    faults: list[Fault] = field(default_factory=list)
    """The failures that were shrunk."""


def tried(rewrite: Callable[[ModelProto], ModelProto], originals: Iterable[ModelProto], timeout: float) -> Result:
    """Runs the pass in a worker, and shrinks each failure, unless it repeats an error or is a hang."""
    with closing(Worker()) as worker:
        result = Result(Trial(lambda model: worker.call(rewrite, model, timeout=timeout)))
        for model in originals:
            if (fault := result.trial.fault_on(model)) is None:
                continue
            result.failures += 1
            found = symptom(fault)
            if not found.message or found not in map(symptom, result.faults):
                hangs = found.message.startswith("no answer")
                result.faults.append(fault if hangs else result.trial.smallest(fault, symptom))
    return result


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pass_faults", description=__doc__)
    installed = [tool for tool in TOOLS if find_spec(tool)]
    parser.add_argument("--tool", action="append", choices=installed, help="repeatable (default: all these)")
    parser.add_argument("--examples", type=positive, default=8, metavar="N", help="for each chain (default: 8)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="another seed gives other models")
    parser.add_argument("--timeout", type=positive, default=60, metavar="S", help="for each call (default: 60)")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="write each fault's models and message here")
    args = parser.parse_args(argv)
    originals, totals = corpus(args.examples, args.seed), []
    print_header("Tool", "Fault", "Symptom", "Nodes", "Operators", "Error")
    for tool in args.tool or installed:
        result = tried(partial(optimised, tool), originals, args.timeout)
        trial, groups = result.trial, distinct(result.faults)
        totals.append([tool, trial.tried, trial.changed, trial.compared, result.failures, len(groups)])
        for number, group in enumerate(groups, 1):
            (kind, message), model = symptom(group[0]), group[0].model
            print_rows([[tool, number, kind, node_count(model), ", ".join(sorted(operators(model))), message]])
            if args.out:
                args.out.mkdir(parents=True, exist_ok=True)
                (args.out / f"{tool}-{number}.txt").write_text("\n\n".join(map(str, group)), encoding="utf-8")
                (args.out / f"{tool}-{number}.onnx").write_bytes(model.SerializeToString())
    print()
    print_header("Tool", "Models", "Changed", "Judged", "Failures", "Distinct faults")
    print_rows(totals)


if __name__ == "__main__":
    main()
