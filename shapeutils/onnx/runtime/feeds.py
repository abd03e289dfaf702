"""The feeds that a caller gives, as dicts or in files."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.archives import read_feeds
from shapeutils.checking.inputs import fixed_feeds
from shapeutils.checking.runs import feed_sets
from shapeutils.checking.sizes import refuse_unknown
from shapeutils.onnx.dtypes import to_numpy_dtype
from shapeutils.onnx.runtime.binding import refuse_missing
from shapeutils.onnx.runtime.conversion import convert


def given_feeds(feeds: object, analysis: Analysis) -> list[dict[str, Any]]:
    """Those of each run, with the inputs that `values=` fixes. A fault in a file is an error: no run could use it."""
    fixed = fixed_feeds(analysis, to_numpy_dtype, analysis.defaults)
    return [{**fixed, **given} for given in feed_sets(feeds, partial(_read, analysis, fixed))]


def checked_feeds(feeds: object, analysis: Analysis) -> list[dict[str, Any]]:
    """`given_feeds`, where a fault in a dict is an error too."""
    return [_checked(each, {}, analysis, "") for each in given_feeds(feeds, analysis)]


def _read(analysis: Analysis, fixed: Mapping[str, Any], path: str) -> dict[str, Any]:
    feeds = read_feeds(path, sorted(analysis.inputs, key=analysis.defaults.__contains__), analysis.outputs)
    return _checked(feeds, fixed, analysis, f"{path}: ")


def _checked(feeds: Mapping[str, Any], fixed: Mapping[str, Any], analysis: Analysis, source: str) -> dict[str, Any]:
    types = analysis.inputs
    refuse_unknown(feeds, types, "input")
    refuse_missing({**fixed, **feeds}, {name: types[name] for name in types if name not in analysis.defaults})
    return {name: convert(value, types[name], f"{source}input {name!r}") for name, value in feeds.items()}
