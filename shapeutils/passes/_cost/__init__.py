"""What a model costs: multiply-adds, weights and the peak of live values."""

from shapeutils.passes._cost.driver import Cost, NodeCost, cost
from shapeutils.passes._cost.formulas import LongFormula

__all__ = ["Cost", "LongFormula", "NodeCost", "cost"]
