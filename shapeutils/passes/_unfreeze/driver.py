"""From the caller's wish to a checked model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from onnx import ModelProto
from typing_extensions import Unpack

from shapeutils import Options, ShapeError
from shapeutils.passes._fold import fold_sizes
from shapeutils.passes._models import ModelSource, editable_copy_and_folder, spelled
from shapeutils.passes._runs import Runner, sizes_text
from shapeutils.passes._unfreeze.attempts import Evidence, Mended, Search
from shapeutils.passes._unfreeze.building import build, prepare
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.evidence import FromPadding, FromReference, Reference
from shapeutils.passes._unfreeze.trial import run_checks
from shapeutils.passes._unfreeze.wishes import Wish, wishes


def unfreeze(
    model: ModelSource,
    *,
    batch: str | bool | None = None,
    reference: Reference | None = None,
    run: bool = True,
    formulas: bool = True,
    on_change: Callable[[Change], object] | None = None,
    on_check: Callable[[str], object] | None = None,
    **options: Unpack[Options],
) -> ModelProto:
    """An annotated copy whose inputs have the shapes in `inputs`, such as `{"x": ["batch", 3, 224, 224]}`.

    Without `inputs`, it frees the named dims that the graph pins. Where the file can be read in two ways and nothing
    says which, the result fails at the sizes where they differ. If no new size is left, or a check fails, it raises a
    `ShapeError` that names the node.

    `batch` names the dim whose rows are independent, and False says that there is none. `reference(feeds)` gives the
    true outputs at any size; a dict of one run's inputs and outputs does too. With `run`, the result is run and
    compared with the original, if onnxruntime and the weights are at hand. `on_change` is told of each change, and
    `on_check` of each check. `formulas` is as in `infer_shapes`, and the other options are those of `analyze`.
    """
    options["assume"] = [facts] if isinstance(facts := options.get("assume", ()), str) else [*facts]
    proto, folder = editable_copy_and_folder(model)
    prepared, refusals = prepare(proto, options), []
    for wish in wishes(proto, options):
        try:
            mended, checks = _granted(wish, folder, batch, reference, run=run)
            result = _finished(mended, wish)
        except ShapeError as refusal:
            refusals.append(refusal)
            continue
        _tell(on_change, [*prepared, *mended.changes])
        _tell(on_check, checks)
        return spelled(result, formulas=formulas)
    raise refusals[0]


def _tell(listener: Callable[[Any], object] | None, news: list[Any]) -> None:
    if listener:
        for item in news:
            listener(item)


def _granted(
    wish: Wish, folder: Path | None, batch: str | bool | None, reference: Reference | None, *, run: bool
) -> tuple[Mended, list[str]]:
    with ExitStack() as sessions:
        runner, why_not = None, "not run, as asked"
        try:
            runner = Runner(sessions, wish.frozen, folder, wish.before) if run else None
        except (ImportError, ShapeError) as error:
            why_not = f"not run: {error}"
        if reference is not None and runner is None:
            raise ShapeError(f"a reference is of use only in runs, but the model is {why_not}")
        refusals = []
        for each in wish.with_batches(batch, can_run=runner is not None):
            search = Search(partial(build, each, folder), [], None)
            if runner:
                true = None if reference is None else FromReference(each, runner, reference)
                evidence: list[Evidence] = [true] if true and true.samples else []
                search = Search(
                    search.build, [*evidence, FromPadding(each, runner)], partial(run_checks, each, runner, true)
                )
            try:
                mended, checks = search.result()
            except ShapeError as refusal:
                refusals.append(refusal)
            else:
                return mended, checks if runner else [why_not]
        raise refusals[0]


def _finished(mended: Mended, wish: Wish) -> ModelProto:
    if not wish.targets:
        return mended.model
    for requirement in mended.analysis.broken(wish.targets):
        subject = Change(requirement.node, requirement.op, f"it requires {requirement}")
        raise ShapeError(f"cannot unfreeze {subject}, so the model cannot run {sizes_text(wish.targets)}")
    return fold_sizes(mended.model, sizes=wish.targets, assume_nonempty=wish.options.get("assume_nonempty", True))
