"""Makes a fixed input dim dynamic, and mends the constants that had it baked in. docs/unfreeze.md is its manual."""

from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.driver import unfreeze

__all__ = ["Change", "unfreeze"]
