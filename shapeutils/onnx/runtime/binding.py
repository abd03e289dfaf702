"""Checking real inputs before a run, and working out the outputs' shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.elements import broken_value, fixed_contents
from shapeutils.checking.inputs import Array, fixed_feeds
from shapeutils.checking.observed import broken_bound, evaluate, is_broken
from shapeutils.checking.sizes import checked_sizes, nearest_text, refuse_unknown, requirement_text
from shapeutils.checking.variants import assuming_only, switches, with_switches
from shapeutils.errors import BindingNameError, BindingShapeError, BindingTypeError
from shapeutils.onnx.dtypes import byte_size, to_numpy_dtype
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.conversion import convert, flat_buffers
from shapeutils.onnx.runtime.fitting import Fitter
from shapeutils.onnx.runtime.session import as_feed
from shapeutils.onnx.runtime.values import observe_inputs
from shapeutils.options import CommonOptions
from shapeutils.types import OptionalType, TensorType, ValueType, map_dims

_MAX_VARIANTS = 32


def bind(
    model: ModelSource,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    **options: Unpack[CommonOptions],
) -> Binding:
    """Checks values against a model's inputs and requirements, and against any outputs that the caller allocated.

    `sizes` fixes symbols beforehand, and `options` go to `analyze`.
    Raises BindingNameError, BindingTypeError or BindingShapeError.

    The model is a `ModelProto`, its bytes or a path, and the result pickles. Inputs that `values=` names are filled in
    unless they have a default, and other contents for them are refused. Optionals and inputs with a default may be left
    out.

    For a broken requirement, the error names its node and the nearest sizes that work. What a branch demands counts
    too, if a single boolean or integer input chooses that branch.

    Inputs that break an assumption, such as an empty tensor or a size too large for float32, are accepted. The output
    types rest only on those assumptions that the input sizes confirm, and so on none about a size that depends on data.

    - A tensor takes an array or an `OrtValue` of exactly its dtype, which is never cast. It is copied only where
      onnxruntime needs another form: bytes (in UTF-8) and numpy's `StringDType` become `str`, and an `ml_dtypes` array
      becomes an `OrtValue`.
    - A tensor also takes a Python scalar or nested lists, which are copied. Integers serve as floats, but not the
      reverse.
    - A tensor also takes a list of flat buffers (1-D arrays, `bytes`, `memoryview`), such as a plane for each colour
      channel, which are joined in order. Their total length settles one symbol. The others must come from other inputs
      or from `sizes`.
    - Sequence: A list or a tuple, with no `OrtValue` in it.
    - Map: A dict with `int` or `str` keys, and at least one entry. From Python, onnxruntime runs only maps to float32.
    - Optional: Its element, or `None`.

    `outputs` maps names to arrays that you allocated. Each must have the output's dtype and shape, and be writable and
    C-contiguous. `None`, `[]` and an array of shape `(0,)` leave an output empty, as leaving its name out does.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     twice (float[n] x) => (float[?] y) { y = Concat <axis = 0> (x, x) }
        ... ''')
        >>> print(bind(model, {"x": [1, 2, 3]}).output_types["y"])
        float32[6]
    """
    return Binding(_Model(*load_model(model), options), inputs, outputs, sizes)


class _Model:
    """A model with its analysis, and with those that unusual inputs have called for."""

    def __init__(self, proto: ModelProto, folder: Path | None, options: CommonOptions) -> None:
        facts = options.get("assume", ())
        self._options: CommonOptions = {**options, "assume": facts if isinstance(facts, str) else list(facts)}
        self.proto, self._folder = proto, folder
        self.analysis = prepare(proto, folder, **self._options).run()
        self._variants: dict[object, Analysis] = {}

    def __reduce__(self) -> tuple[type[_Model], tuple[object, ...]]:
        """A pickled analysis has lost its rules, so it could give no variants."""
        return _Model, (self.proto, self._folder, self._options)

    def analysis_for(self, sizes: Mapping[str, int], feeds: Mapping[str, Any]) -> Analysis:
        """One whose types and requirements hold for these inputs."""
        analysis = self._confirmed(self.analysis, sizes)
        if any(is_broken(fact, sizes) for fact in analysis.branch_requirements):
            seen = observe_inputs(self.proto, analysis.inputs, feeds, names := switches(analysis))
            if settings := {name: found[0] for name in names if name in seen and (found := seen[name].elements)}:
                chosen = self._variant(
                    (result_of(analysis), *settings.items()), partial(with_switches, analysis, settings)
                )
                # With its branches chosen, the model may call for assumptions that it had no use for before.
                return self._confirmed(chosen, sizes)
        return analysis

    def _confirmed(self, analysis: Analysis, sizes: Mapping[str, int]) -> Analysis:
        """Without the assumptions that these sizes break or leave open: an empty or a very large value is valid."""
        true = tuple([fact for fact in analysis.assumptions if fact.names <= sizes.keys() and fact.holds(sizes)])
        if len(true) == len(analysis.assumptions):
            return analysis
        return self._variant((result_of(analysis), true), partial(assuming_only, analysis, true))

    def _variant(self, key: object, make: Callable[[], Analysis]) -> Analysis:
        if key not in self._variants:
            if len(self._variants) >= _MAX_VARIANTS:
                self._variants.clear()
            self._variants[key] = make()
        return self._variants[key]


class Binding:
    """Inputs that fit a model. `bind` makes one."""

    feeds: dict[str, Any]
    """The inputs, as `InferenceSession.run` takes them."""
    sizes: dict[str, int]
    """The size of each symbol."""
    output_types: dict[str, ValueType]
    """Each output's type at these sizes. A dim that depends on tensor contents is still a `Dim`."""

    def __init__(
        self,
        model: _Model,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any] | None,
        sizes: Mapping[str, int] | None,
    ) -> None:
        self._model = model
        fitter = Fitter(checked_sizes(sizes, model.analysis))
        self._inputs = _bind_inputs(model.proto, model.analysis, inputs, fitter)
        self.feeds = _as_feeds(self._inputs)
        _check_given(model, self._inputs, fitter)
        analysis = model.analysis_for(fitter.sizes, self._inputs)
        _check_requirements(analysis, fitter)
        self._allocated = _bind_outputs(analysis, {} if outputs is None else outputs, fitter)
        self.sizes = fitter.sizes
        self.output_types = {
            name: map_dims(type_, lambda dim: evaluate(dim, self.sizes)) for name, type_ in analysis.outputs.items()
        }

    def rebind(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any] | None = None,
        *,
        sizes: Mapping[str, int] | None = None,
    ) -> Binding:
        """A new binding to the same model, which is not analysed again."""
        return Binding(self._model, inputs, outputs, sizes)

    def allocate_outputs(self) -> dict[str, Array]:
        """An array for each output that a run can write into: the caller's own, or else a new one.

        Left out are outputs whose size depends on tensor contents, strings, packed dtypes, sequences and maps.
        """
        arrays = {}
        for name, type_ in self.output_types.items():
            if name in self._allocated:
                arrays[name] = self._allocated[name]
            elif isinstance(type_, TensorType) and type_.shape is not None and _has_plain_memory(type_):
                shape = [dim for dim in type_.shape if isinstance(dim, int)]
                if len(shape) == len(type_.shape):
                    arrays[name] = np.zeros(shape, to_numpy_dtype(type_.dtype))
        return arrays

    def __getstate__(self) -> dict[str, Any]:
        """An OrtValue does not pickle, so the feeds are made again from the arrays."""
        return {name: field for name, field in vars(self).items() if name != "feeds"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, feeds=_as_feeds(state["_inputs"]))

    def __repr__(self) -> str:
        outputs = ", ".join(f"{name!r}: {type_}" for name, type_ in self.output_types.items())
        return f"Binding(sizes={self.sizes}, output_types={{{outputs}}})"


def refuse_missing(given: Mapping[str, Any], required: Mapping[str, ValueType]) -> None:
    missing = [name for name, type_ in required.items() if name not in given and not isinstance(type_, OptionalType)]
    if missing:
        raise BindingNameError("; ".join(f"input {name!r} is missing: expected {required[name]}" for name in missing))


def _bind_inputs(model: ModelProto, analysis: Analysis, inputs: Mapping[str, Any], fitter: Fitter) -> dict[str, Any]:
    types = analysis.inputs
    refuse_unknown(inputs, types, "input")
    inputs = {**fixed_feeds(analysis, to_numpy_dtype, analysis.defaults), **inputs}
    refuse_missing(inputs, {name: type_ for name, type_ in types.items() if name not in analysis.defaults})
    where = {name: f"input {name!r}" if name in inputs else f"the default of input {name!r}" for name in types}
    buffers = {name: flat_buffers(inputs[name], types[name], where[name]) for name in types if name in inputs}
    feeds = {name: parts or convert(inputs[name], types[name], where[name]) for name, parts in buffers.items()}
    for name, actual in observe_inputs(model, types, feeds).items():
        if not buffers.get(name):
            fitter.fit(actual, types[name], where[name])
    # Flat buffers have no shape of their own, so they come when the other inputs have given their sizes.
    for name, parts in buffers.items():
        if parts:
            feeds[name] = fitter.assemble(parts, types[name], where[name])
            fitter.fit(feeds[name], types[name], where[name])
    # A formula may have come before the inputs that give its symbols.
    for name, feed in feeds.items():
        if isinstance(feed, dict) and not feed:
            raise BindingShapeError(f"{where[name]}: expected at least one entry, since onnxruntime takes no empty map")
        fitter.fit(feed, types[name], where[name])
    return feeds


def _as_feeds(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Without onnxruntime there is no OrtValue, and no session that would need one."""
    with suppress(ModuleNotFoundError):
        return {name: as_feed(value) for name, value in inputs.items()}
    return dict(inputs)


def _check_given(model: _Model, feeds: Mapping[str, Any], fitter: Fitter) -> None:
    fixed = fixed_contents(model.analysis)
    if fixed and (reason := broken_value(fixed, observe_inputs(model.proto, model.analysis.inputs, feeds, fixed))):
        raise BindingShapeError(reason)
    fitter.solve(model.analysis.given)
    for fact in model.analysis.given:
        if is_broken(fact, fitter.sizes):
            raise BindingShapeError(
                f"the inputs break the given fact {fact}: {fitter.origins(fact.names)}"
                f"{nearest_text(model.analysis, fitter.sizes)}"
            )


def _check_requirements(analysis: Analysis, fitter: Fitter) -> None:
    for fact in analysis.requirements:
        if is_broken(fact, fitter.sizes):
            raise BindingShapeError(
                f"the inputs break the requirement {requirement_text(analysis, fact)}: {fitter.origins(fact.names)}"
                f"{nearest_text(analysis, fitter.sizes)}"
            )


def _bind_outputs(analysis: Analysis, outputs: Mapping[str, Any], fitter: Fitter) -> dict[str, Array]:
    refuse_unknown(outputs, analysis.outputs, "output")
    allocated = {}
    for name, value in outputs.items():
        type_, where = analysis.outputs[name], f"output {name!r}"
        if value is None or (isinstance(value, list | tuple) and not value):
            continue
        if isinstance(type_, TensorType) and not isinstance(value, np.ndarray):
            raise BindingTypeError(f"{where}: expected an array to write {type_} into, got a {type(value).__name__}")
        value = convert(value, type_, where)
        if isinstance(value, np.ndarray) and value.shape == (0,):
            continue
        fitter.fit(value, type_, where)
        if isinstance(value, np.ndarray):
            if not (value.flags.c_contiguous and value.flags.writeable):
                raise BindingTypeError(f"{where}: expected a writable, C-contiguous array")
            allocated[name] = value
    for unknown in analysis.unknowns if allocated else ():
        if unknown.name in fitter.sizes and (bound := broken_bound(unknown, fitter.sizes)):
            raise BindingShapeError(f"{fitter.origins([unknown.name])}, but it is {bound}")
    return allocated


def _has_plain_memory(type_: TensorType) -> bool:
    """Whether numpy and onnxruntime lay out the elements alike."""
    size = byte_size(type_.dtype, 8)
    return size is not None and size >= 8 and not type_.sparse
