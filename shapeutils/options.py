"""The options of inference, as typed keywords for the functions that pass them on."""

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
    """Considers only the runs that feed a small input these contents: `{"use_cache_branch": True}`.

    A scalar fills an input of one element.
    """
    assume: Iterable[str]
    """Facts about input sizes: `["total == past + seq", "height % 32 == 0", "1 <= batch <= 8"]`."""
    assume_nonempty: bool
    """By default, a size is taken not to be zero where an operator changes meaning at zero. False takes none to be."""
    constant_defaults: bool
    """True takes an initializer that is also an input for a constant."""
    trust_annotations: bool
    """True takes the file's annotations for facts where inference knows less and does not contradict them.

    Such values are listed in `Analysis.unverified`.
    """


class OptionsExceptSizes(CommonOptions, total=False):
    """For the functions whose own `sizes` are those of one run."""

    inputs: InputShapes | None
    """Overrides input shapes: `{"x": ["batch", 3, None, 224]}`. A string is a name, and None gets one.

    A `Dim` may be a formula over other input dims.
    """


class Options(OptionsExceptSizes, total=False):
    """The keywords of `analyze`. A function of yours can pass them on as `**options: Unpack[Options]`."""

    sizes: NamedSizes | None
    """Fixes or renames a named dim in all inputs: `{"batch": 1, "unk__7": "height"}`.

    In `bind` and `make_inputs` it gives the sizes of the one run instead.
    """
