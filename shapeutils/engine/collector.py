"""Keeps Python's cycle collector out of an analysis."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def without_collector(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """An analysis keeps several objects a node and drops few cycles. Each collection would walk them all in vain."""

    @wraps(function)
    def paused(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        if not gc.isenabled():  # by the caller, or by a call in another thread that will enable it again
            return function(*args, **kwargs)
        gc.disable()
        try:
            return function(*args, **kwargs)
        finally:
            gc.enable()

    return paused
