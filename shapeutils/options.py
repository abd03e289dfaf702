"""The options of inference, as typed keywords for the functions that pass them on. docs/inference.md explains each."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from shapeutils.symbolic import Dim

if sys.version_info >= (3, 11):  # typing_extensions is slow to import
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

InputShapes: TypeAlias = Mapping[str, Sequence[int | str | Dim | None] | None]
NamedSizes: TypeAlias = Mapping[str, int | str | Dim]
InputValues: TypeAlias = Mapping[str, Any]


class CommonOptions(TypedDict, total=False):
    """For `bind`, whose own `inputs` and `sizes` are those of one run."""

    values: InputValues | None
    assume: Iterable[str]
    assume_nonempty: bool
    constant_defaults: bool
    trust_annotations: bool


class OptionsExceptSizes(CommonOptions, total=False):
    """For the functions whose own `sizes` are those of one run."""

    inputs: InputShapes | None


class Options(OptionsExceptSizes, total=False):
    """The keywords of `analyze`. A function of yours can pass them on as `**options: Unpack[Options]`."""

    sizes: NamedSizes | None
