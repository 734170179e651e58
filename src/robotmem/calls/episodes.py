"""Whole episodes as arrays, for what is fitted to them: a policy or a monitor."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.core import inputs
from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.core.payloads import Read, outline, refusing_damage
from robotmem.core.points import coordinates
from robotmem.core.series import DATA, Series, Shape, is_image, paths_of, value_at
from robotmem.core.tensors import from_tensor
from robotmem.search import Floats
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import State

_EXAMPLES = 10
# Squares of this can still be summed. Some sensors say "no reading" with the largest float.
_LARGEST = 1e100


class Column(NamedTuple):
    """One stored series. A path to a dict or tuple of series has a column for each."""

    # Which of the paths that were asked for leads to it, and the keys from there on.
    path: int
    keys: tuple[str, ...]
    name: str
    shape: Shape


class Episode(NamedTuple):
    """`id` is that of its first memory. Each array has one flat row of finite numbers a step."""

    id: int
    observations: Floats
    # None unless they were asked for. Otherwise there are as many as observations.
    actions: NDArray[Any] | None


class _Part(NamedTuple):
    """What one memory holds of an episode. The actions come last among `columns` and `series`."""

    session_id: str | None
    first_step: int
    columns: tuple[Column, ...]
    series: list[NDArray[Any]]


class Episodes:
    """The episodes that pass the narrowing arguments and have all the paths, oldest first.

    :param observed: One path, or several. An observation is then a list in their order.
    """

    def __init__(
        self, asked: inputs.Narrowing, observed: Field | Sequence[Field], acted: Field | None = None
    ) -> None:
        self._asked, self._acted = asked, acted
        self._is_listed = not isinstance(observed, Field)
        self._observed = [observed] if isinstance(observed, Field) else list(observed)
        self._fields = [*self._observed, *([acted] if acted else [])]
        self._state: State | None = None
        self._parts: dict[int, _Part] = {}
        self.all: list[Episode] = []
        self.columns: tuple[Column, ...] = ()
        self.action_shape: Shape = ()

    @repeatable
    def refresh(self, runtime: Runtime) -> bool:
        """Reads only the memories that are new, and tells whether `all` changed.

        It raises `ValidationError` if there is no episode, or one that cannot be used.
        """
        with selecting(runtime, self._asked) as selected:
            reader, shelf, ids = selected.reader, runtime.shelf(), selected.finder.with_data()
            shelf.follow(reader)
            having = ids
            for field in self._fields:
                having = shelf.survey(reader, field, having).ids
            if not len(having):
                raise self._none_found(selected, ids.tolist())
            state, wanted = reader.state(), sorted(having.tolist())
            known = self._parts if state == self._state else {}
            if wanted == list(known):
                return False
            known = known | self._read(selected, [i for i in wanted if i not in known])
        parts = {i: known[i] for i in wanted}
        columns = _shared_columns(parts)
        seen = len(columns) - bool(self._acted)
        self.all = [_episode(chain, parts, seen) for chain in _chains(parts)]
        self.columns, self.action_shape = columns[:seen], columns[-1].shape
        self._parts, self._state = parts, state
        return True

    def names(self) -> list[str]:
        """Of each number in a row of observations, such as "$data.joints[3]"."""
        return [
            f"{column.name}[{place}]" if column.shape else column.name
            for column in self.columns
            for place in range(math.prod(column.shape))
        ]

    def row(self, observation: Any) -> Floats:
        """A live observation as a row like those of `Episode.observations`."""
        count = len(self._observed)
        given = observation if self._is_listed else [observation]
        if not isinstance(given, list | tuple) or len(given) != count:
            expected = f"a list with a value for each of the {count} paths"
            raise refusal(("observation",), expected, observation)
        row = np.concatenate([_numbers(given[column.path], column) for column in self.columns])
        if not (is_finite := np.isfinite(row)).all():
            place = is_finite.argmin()
            raise ValidationError(
                f"observation: expected finite numbers, found {row[place]} "
                f"for {self.names()[place]}."
            )
        return row.clip(-_LARGEST, _LARGEST)

    def _read(self, selected: Selected, ids: list[int]) -> dict[int, _Part]:
        reader, parts = selected.reader, {}
        memories = {memory.id: memory for memory in reader.memories(ids)}
        for memory_id, head in reader.payloads.heads(ids):
            with refusing_damage(f"memory {memory_id}"):
                data, read = outline(head), reader.payloads.reading(memory_id, head)
                found = [
                    _column(place, field, keys, data, read, memory_id)
                    for place, field in enumerate(self._fields)
                    for keys in (_leaves(data, field) if place < len(self._observed) else [()])
                ]
            first = value_at(memories[memory_id].version.context, ("trajectory", "first_step"))
            parts[memory_id] = _Part(
                memories[memory_id].session_id,
                first if type(first) is int else 0,
                tuple(column for column, _ in found),
                [rows for _, rows in found],
            )
        return parts

    def _none_found(self, selected: Selected, ids: list[int]) -> ValidationError:
        with refusing_damage():
            heads = selected.reader.payloads.heads(sorted(ids)[-_EXAMPLES:])
            there = {".".join((DATA, *k)) for _, head in heads for k in paths_of(outline(head))}
        hint = ""
        if there:
            hint = f" Those that were selected have {', '.join(sorted(there)[:_EXAMPLES])}."
        elif unknown := selected.unknown_paths(has_passed=False):
            hint = f" No memory has the filter's {', '.join(unknown)}."
        wanted = " and ".join(field.name for field in self._fields)
        return ValidationError(f"Expected stored episodes with {wanted}, found none.{hint}")


def _leaves(data: Any, field: Field) -> list[tuple[str, ...]]:
    """The keys of each series under a path. A series itself has none."""
    value = value_at(data, field.keys)
    return [()] if Series(value).shapes else sorted(paths_of(value)) or [()]


def _column(
    place: int, field: Field, keys: tuple[str, ...], data: Any, read: Read, memory_id: int
) -> tuple[Column, NDArray[Any]]:
    name, series = ".".join((field.name, *keys)), Series(value_at(data, (*field.keys, *keys)))
    if len(series.shapes) != 1 or any(map(is_image, series.shapes)):
        shapes = " and ".join(map(str, sorted(series.shapes)[:_EXAMPLES]))
        kind = "images" if any(map(is_image, series.shapes)) else "rows"
        found = f"{kind} of shape {shapes}" if shapes else "no rows of numbers"
        raise ValidationError(
            f"{name}: expected rows of numbers of one shape, found {found} in memory {memory_id}."
        )
    (shape,) = series.shapes
    rows = series.points(read, np.arange(series.length), math.prod(shape))
    return Column(place, keys, name, shape), rows


def _shared_columns(parts: dict[int, _Part]) -> tuple[Column, ...]:
    examples = {part.columns: memory_id for memory_id, part in parts.items()}
    if len(examples) > 1:
        common = set.intersection(*map(set, examples))
        told = [
            (", ".join(f"{c.name} of shape {c.shape}" for c in own if c not in common) or "less")
            + f" in memory {memory_id}"
            for own, memory_id in list(examples.items())[:2]
        ]
        raise ValidationError(
            f"Expected the same rows in all episodes, found {' but '.join(told)}. "
            "Choose one kind with context_filter."
        )
    return next(iter(examples))


def _chains(parts: dict[int, _Part]) -> list[list[int]]:
    """The ids of each episode's parts. A part goes on where the one before it ends."""
    chains: list[list[int]] = []
    latest: dict[str | None, list[int]] = {}
    for memory_id, part in sorted(parts.items(), key=lambda item: item[1].first_step):
        chain = latest.get(part.session_id) if part.session_id else None
        shift = part.first_step - parts[chain[-1]].first_step if chain else 0
        # A part's last observation may also be the first of the next.
        if not (chain and shift and len(parts[chain[-1]].series[0]) - shift in (0, 1)):
            chains.append(chain := [])
        chain.append(memory_id)
        latest[part.session_id] = chain
    return sorted(chains)


def _episode(chain: list[int], parts: dict[int, _Part], seen: int) -> Episode:
    """The first `seen` columns are observations."""
    own, memory_id = [parts[i] for i in chain], chain[0]
    sizes = [*np.diff([part.first_step for part in own]).tolist(), None]
    columns = own[0].columns
    series = [
        np.concatenate([part.series[place][:size] for part, size in zip(own, sizes, strict=True)])
        for place in range(len(columns))
    ]
    lengths = [len(rows) for rows in series]
    # The Gymnasium wrapper stores one more observation than actions, which is NaN if unknown.
    steps = min(lengths)
    if max(lengths) > steps + 1:
        found = ", ".join(f"{n} of {c.name}" for c, n in zip(columns, lengths, strict=True))
        raise ValidationError(
            f"Expected series with a row for each step, found {found} in memory {memory_id}."
        )
    if seen == len(columns) and any(np.isnan(rows[steps - 1]).all() for rows in series):
        steps -= 1
    for column, rows in zip(columns, series, strict=True):
        if not (is_finite := np.isfinite(rows[:steps]).all(axis=1)).all():
            raise ValidationError(
                f"{column.name}: expected finite numbers, found NaN or infinity at step "
                f"{is_finite.argmin()} of memory {memory_id}. Forget it, or filter it out."
            )
    observations = np.hstack([rows[:steps] for rows in series[:seen]], dtype=np.float64)
    actions = series[-1][:steps] if seen < len(series) else None
    if actions is not None and (size := float(np.abs(actions).max(initial=0))) > _LARGEST:
        raise ValidationError(
            f"{columns[-1].name}: expected numbers of at most {_LARGEST:g}, found {size:g} in "
            f"memory {memory_id}. Forget it, or filter it out."
        )
    return Episode(memory_id, observations.clip(-_LARGEST, _LARGEST), actions)


def _numbers(given: Any, column: Column) -> Floats:
    """Flat, from the part of an observation that stands for `column`. Axes of 1 do not matter."""
    value = value_at(dict(given) if isinstance(given, Mapping) else given, column.keys)
    try:
        array = np.asarray(coordinates(from_tensor(value, "observation")))
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise refusal(("observation",), f"numbers for {column.name}", given)
    shape = [size for size in array.shape if size != 1]
    if array.size != math.prod(column.shape) or (
        len(shape) > 1 and shape != [size for size in column.shape if size != 1]
    ):
        raise ValidationError(
            f"observation: expected shape {column.shape} for {column.name}, found {array.shape}."
        )
    return array.astype(np.float64).ravel()
