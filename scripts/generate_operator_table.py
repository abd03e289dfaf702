"""Writes docs/operators.md, and the table that says which module to import for an operator's rules."""

import runpy
from importlib import import_module
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

from shapeutils.onnx.read.signatures import KNOWN_OPSETS, known_operators, signatures_of
from shapeutils.onnx.registry import all_built_in_rules
from shapeutils.onnx.rules.microsoft import LEFT_OUT

TARGET = Path(__file__).parent.parent / "docs" / "operators.md"
RULES = Path(__file__).parent.parent / "shapeutils" / "onnx" / "rules"
FAMILIES = RULES / "families.txt"

INTRODUCTION = """\
# ONNX operators

<!-- Written by scripts/generate_operator_table.py. Edit that, and run it. -->

These operators have a shape rule. A rule covers every version from the opset in its row to the newest of its domain.
`ai.onnx` also lists the operators that only ONNX Runtime registers in the default domain.

The `ai.onnx.ml` rules give ONNX Runtime's shapes, which converters build on, even where the spec's text suggests
another. A vector counts as a batch of one, `DictVectorizer` and `CastMap` give one row, and an `SVMClassifier` with
support vectors and no probabilities gives a score for each pair of classes.
"""


def title(domain):
    return domain or "ai.onnx"


def first_version(domain, op):
    """The first opset with both a schema and a rule."""
    return max(signatures_of(domain, op)[0].since, all_built_in_rules()[domain, op][0].since)


def table(heading, rows):
    return f"| {heading} | Operators |\n|---|---|\n" + "".join(
        f"| {key} | {', '.join(name for _, name in group)} |\n" for key, group in groupby(sorted(rows), lambda r: r[0])
    )


def text():
    parts = [INTRODUCTION]
    for domain, keys in groupby(sorted(all_built_in_rules()), lambda key: key[0]):
        rows = [(first_version(*key), key[1]) for key in keys]
        summary = f"{len(rows)} operator{'s' * (len(rows) > 1)}, up to opset {KNOWN_OPSETS[domain]}."
        parts += [f"## {title(domain)}\n\n{summary}\n", table("From opset", rows)]
    missing = set(known_operators()) - set(all_built_in_rules())
    if unexplained := missing ^ set(LEFT_OUT):
        raise ValueError(f"each operator needs either a rule or a reason in LEFT_OUT: {sorted(unexplained)}")
    rows = [(LEFT_OUT[domain, op], f"{title(domain)}.{op}") for domain, op in missing]
    parts += ["## Operators with no rule\n\nEach is reported in `Analysis.problems`, and inference goes on past it.\n"]
    return "\n".join([*parts, table("Reason", rows)])


def families():
    """A line for each module that registers rules: its name, and then its operators."""
    lines, seen = [], set()
    for path in sorted(RULES.rglob("[!_]*.py")):
        family = ".".join(path.relative_to(RULES).with_suffix("").parts)
        import_module(f"shapeutils.onnx.rules.{family}")  # so that the run below registers only its own rules
        with patch("shapeutils.onnx.registry._BUILT_IN.rules", {}) as own:
            runpy.run_path(str(path))
        if split := seen.intersection(own):
            raise ValueError(f"an operator's rules belong in one module, but {family} adds to those of {sorted(split)}")
        seen.update(own)
        lines += [" ".join([family, *[f"{domain}:{op}" for domain, op in sorted(own)]]) + "\n"] if own else []
    return "".join(lines)


if __name__ == "__main__":
    FAMILIES.write_text(families(), encoding="utf-8")
    TARGET.write_text(text(), encoding="utf-8")
