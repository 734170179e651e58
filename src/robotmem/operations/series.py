"""What `nearest`, `estimate` and `match` share over a `$data.` path."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.core.payloads import outline, refusing_damage
from robotmem.core.series import DATA, Shape, is_image, paths_of
from robotmem.core.targets import as_images, as_rows
from robotmem.index.follower import Snapshot
from robotmem.index.series import ENDLESS, Shelf, Survey
from robotmem.operations.step_values import step_values
from robotmem.operations.unknown_paths import (
    doubtful_fields,
    unknown_paths,
    warn_of_rows,
    warn_of_spellings,
)
from robotmem.operations.values import context_values
from robotmem.runtime import Runtime
from robotmem.runtime.spellings import resembles
from robotmem.search.evidence import Floats, Ids
from robotmem.search.selection import Selection
from robotmem.search.steps import Places, Steps
from robotmem.storage.contract import TryAgain

_EXAMPLES = 10


@dataclass(frozen=True, slots=True)
class SeriesSearch:
    """The steps that a call may find, and its targets as rows like theirs."""

    runtime: Runtime
    shelf: Shelf
    snapshot: Snapshot
    selection: Selection
    field: Field
    targets: Floats
    is_visual: bool
    steps: Steps

    def saved(self, ids: Ids, steps: Places) -> Floats:
        width = self.targets.shape[1]
        return self.shelf.saved(self.snapshot.reader, self.field, width, ids, steps)

    def values(
        self,
        fields: Sequence[Field],
        ids: Ids,
        steps: Ids,
        horizon: int | None,
    ) -> tuple[dict[str, NDArray[Any]], list[Field]]:
        """As `context_values`. Only what is in the data has a horizon."""
        reader = self.snapshot.reader
        arrays, empty = context_values(
            self.snapshot, self.selection, [f for f in fields if not f.in_data], ids
        )
        for field in (field for field in fields if field.in_data):
            array = step_values(self.shelf, reader, field, ids, steps, horizon)
            if array is None:
                empty.append(field)
                array = np.full((*ids.shape, horizon) if horizon else ids.shape, np.nan)
            arrays[field.name] = array
        return {field.name: arrays[field.name] for field in fields}, empty

    def unknown_paths(self, empty: Sequence[Field] = ()) -> list[str]:
        """`empty` are the paths of values that no result has."""
        collection, has_steps = self.selection.collection, bool(len(self.steps.blocks))
        unknown = [] if has_steps or self._has_such_rows() else [self.field.name]
        unknown += [f.name for f in empty if f.in_data and not len(self._everywhere(f).ids)]
        others = [field for field in empty if not field.in_data]
        others += doubtful_fields(self.selection.filter, has_passed=has_steps)
        unknown += unknown_paths(self.runtime, self.snapshot, collection, others, {})
        return list(dict.fromkeys(unknown))

    def _has_such_rows(self) -> bool:
        survey, width = self._everywhere(self.field), self.targets.shape[1]
        if len(survey.with_rows_of(None if self.is_visual else width)):
            return True
        if (lengths := survey.lengths.take(survey.ids)).any():
            expected = "images" if self.is_visual else f"rows of length {width}"
            found = " and ".join(sorted(set(map(_told, survey.shapes)))[:_EXAMPLES])
            is_series = found and lengths.min() < ENDLESS
            warn_of_rows(self.field, expected, found if is_series else "no rows of numbers")
        return False

    def _everywhere(self, field: Field) -> Survey:
        """Of the whole collection. It warns if the path is nowhere, and a similar one is."""
        collection, payloads = self.selection.collection, self.snapshot.reader.payloads
        ids = self.snapshot.finder(Selection(collection)).with_data()
        survey = self.shelf.survey(self.snapshot.reader, field, ids)
        if not len(survey.ids):
            with refusing_damage():
                heads = payloads.heads(payloads.perceptions(collection, _EXAMPLES))
                paths = {".".join(keys) for _, head in heads for keys in paths_of(outline(head))}
            name = ".".join(field.keys)
            near = [path for path in sorted(paths) if path != name and _is_near(name, path)]
            warn_of_spellings(field, [f"{DATA}.{path}".rstrip(".") for path in near])
        return survey


@contextmanager
def searching(
    runtime: Runtime, asked: inputs.Searching, given: NDArray[Any], is_motion: bool = False
) -> Iterator[SeriesSearch]:
    """One snapshot. Use it under `repeatable`."""
    shelf, field = runtime.shelf(), asked.field

    with runtime.snapshot() as snapshot:
        shelf.follow(snapshot.reader)
        selection = runtime.selection(snapshot.reader, asked)
        survey = shelf.survey(snapshot.reader, field, snapshot.finder(selection).with_data())
        shapes = survey.shapes
        if not shapes:  # What a target means must not depend on the filter.
            everything = snapshot.finder(Selection(selection.collection)).with_data()
            shapes = shelf.survey(snapshot.reader, field, everything).shapes
        if (images := as_images(given, shapes, is_motion)) is None:
            targets = as_rows(given, shapes, is_motion).astype(np.float64)
            asked.metric.check(targets)
            steps = shelf.steps(snapshot.reader, field, targets.shape[1], survey)
            yield SeriesSearch(runtime, shelf, snapshot, selection, field, targets, False, steps)
            return

    # A model may need minutes, so this is between two snapshots.
    targets = _encoded(runtime, images)
    asked.metric.check(targets)
    width, ready = targets.shape[1], survey.with_rows_of(None)
    for memory_id in shelf.without_frames(field, width, ready).tolist():
        if (vectors := runtime.frames.vectors(field, memory_id, width)) is None:
            ready = ready[ready != memory_id]
        else:
            shelf.add_frames(field, memory_id, vectors)
    with runtime.snapshot() as snapshot:
        selection = runtime.selection(snapshot.reader, asked)
        ids = np.intersect1d(snapshot.finder(selection).with_data(), ready)
        if (frames := shelf.frames(snapshot.reader, field, width, ids)) is None:
            raise TryAgain("Another thread cleared the frames' vectors.", math.inf)
        yield SeriesSearch(runtime, shelf, snapshot, selection, field, targets, True, frames)


def _encoded(runtime: Runtime, images: NDArray[Any]) -> Floats:
    if not len(images):
        raise ValidationError("targets: expected at least one image, found none.")
    targets = runtime.frames.encode(images).astype(np.float64)
    if not np.isfinite(targets).all():
        raise ValidationError("frame_encoder: expected finite numbers for a target, found NaN.")
    return targets


def _told(shape: Shape) -> str:
    return "images" if is_image(shape) else f"rows of length {math.prod(shape)}"


def _is_near(name: str, path: str) -> bool:
    return resembles(name, path) or path.startswith(name)
