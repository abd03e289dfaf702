"""Rewrite passes. Each returns an annotated copy of a model, and is written on public names alone."""

from shapeutils.passes._cost import Cost, LongFormula, NodeCost, cost
from shapeutils.passes._fold import Folding, fold_sizes, fold_sizes_with_report
from shapeutils.passes._unfreeze import Change, unfreeze

__all__ = [
    "Change",
    "Cost",
    "Folding",
    "LongFormula",
    "NodeCost",
    "cost",
    "fold_sizes",
    "fold_sizes_with_report",
    "unfreeze",
]
