"""Contexts, metadata and filters: JSON objects, given as text or as Python values."""

import json
import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, timezone
from typing import Any, TypeAlias

import numpy as np
from pydantic_core import from_json

from robotmem.core import limits
from robotmem.core.errors import ValidationError, too_many
from robotmem.core.tensors import from_tensor

Document: TypeAlias = dict[str, Any]
DocumentLike: TypeAlias = str | Mapping[str, Any] | None
Path: TypeAlias = tuple[str | int, ...]

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_dumps_sorted = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


class Narrow(float):
    """A float32 or float16 in a filter."""

    decimal: float


def printed(number: np.floating[Any]) -> float:
    """The shortest decimal that its own type rounds to `number`."""
    return float(np.format_float_scientific(number))


def loads(text: str) -> Any:
    """For JSON that we wrote. It takes a third of the standard library's time."""
    return from_json(text, cache_strings="keys")


def loads_each(texts: Iterable[str]) -> list[Any]:
    values: list[Any] = from_json(f"[{','.join(texts)}]", cache_strings="keys")
    return values


def parse_document(value: object, name: str, *, marks_narrow: bool = False) -> Document:
    """`value` as a new dict of plain JSON values. `name` is what errors call it."""
    if value is None:
        return {}
    if isinstance(value, str):
        if len(value) > 8 * limits.DOCUMENT_BYTES:
            raise _too_large(name)
        value = parse_json(value, name) if value.strip() else {}
    if not isinstance(value, Mapping):
        raise refusal((name,), "a JSON object or a dict", value)
    document: Document = _Copier(name, marks_narrow).plain(value, (name,))
    if len(dumps(document).encode()) > limits.DOCUMENT_BYTES:
        raise _too_large(name)
    return document


def parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise too_deep(name) from None
    except ValueError as error:
        raise ValidationError(
            f"{name}: expected valid JSON, found {reprlib.repr(text)}: {error}."
        ) from None


def canonical(value: Any) -> str:
    """One text for all equal values: key order is ignored, 1 is 1.0, and true is not 1."""
    return _dumps_sorted(_with_whole_floats_as_ints(value))


def of_type(kind: type, value: Any) -> Iterator[Any]:
    """The texts, or the numbers, at any depth of a JSON value."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from of_type(kind, item)


def checked_text(text: str, path: Path) -> str:
    """`text` as a plain `str`, if every backend can store it."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise refusal(path, "valid Unicode, without lone surrogates", text) from None
    if "\0" in text:
        raise refusal(path, "text without NUL characters", text)
    return str.__str__(text)


def refusal(path: Path, expected: str, found: object) -> ValidationError:
    place = str(path[0]) + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in path[1:])
    shown = f"{abridged(found)} ({type(found).__name__})"
    return ValidationError(f"{place}: expected {expected}, found {shown}.")


def abridged(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print thousands of digits.
        return "a number too long to show"


def too_deep(name: str) -> ValidationError:
    return too_many(name, limits.DOCUMENT_DEPTH, "levels of nesting")


def _too_large(name: str) -> ValidationError:
    advice = "Large data belongs in save_perception(data=...)."
    return too_many(name, limits.DOCUMENT_BYTES, "bytes of JSON", advice=advice)


class _Copier:
    """Counts as it copies, so that a huge or self-repeating value is refused early."""

    def __init__(self, name: str, marks_narrow: bool) -> None:
        self._name = name
        self._marks_narrow = marks_narrow
        self._bytes_left = limits.DOCUMENT_BYTES

    def plain(self, value: object, path: Path) -> Any:
        self._spend(len(value) + 2 if isinstance(value, str) else 1)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return checked_text(value, path)
        if isinstance(value, float):
            if not math.isfinite(value):
                raise refusal(path, "a finite number (use None for a missing one)", value)
            return value if type(value) is Narrow else float(value)
        if isinstance(value, int):
            if value.bit_length() > 1000:
                raise refusal(path, "an integer of at most 1,000 bits", value.bit_length())
            return int(value)
        if isinstance(value, date):
            return _iso_text(value, path)
        if isinstance(value := from_tensor(value, self._name), np.ndarray | np.generic):
            return self.plain(self._from_numpy(value, path), path)
        if len(path) > limits.DOCUMENT_DEPTH:
            raise too_deep(self._name)
        if isinstance(value, Mapping):
            return {self._key(k, path): self.plain(v, (*path, k)) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(item, (*path, i)) for i, item in enumerate(value)]
        raise refusal(path, "a JSON value, a numpy value, a tuple or a datetime", value)

    def _key(self, key: object, path: Path) -> str:
        if not isinstance(key, str):
            raise refusal(path, "keys that are strings", key)
        self._spend(len(key))
        return checked_text(key, path)

    def _from_numpy(self, value: Any, path: Path) -> object:
        if value.size > self._bytes_left:
            raise _too_large(self._name)
        if value.dtype.kind == "M":
            if np.isnat(value).any():
                raise refusal(path, "a time (use None for a missing one)", value)
            return np.datetime_as_string(value).tolist()
        if value.dtype.kind not in "biufUO" or value.dtype.char == "g":
            raise refusal(path, "numpy booleans, integers, floats or strings", value.dtype)
        if self._marks_narrow and value.dtype.char in "ef" and not np.ma.is_masked(value):
            if value.ndim:
                return list(np.asarray(value))
            number = Narrow(value)
            number.decimal = printed(value[()])
            return number
        return value.tolist()

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large(self._name)


def _iso_text(value: date, path: Path) -> str:
    """One text for one instant, so that a repeated lesson is known from any time zone."""
    if not isinstance(value, datetime) or value.tzinfo is None:
        return value.isoformat()
    try:
        return value.astimezone(timezone.utc).isoformat()
    except OverflowError:
        raise refusal(path, "a datetime within the years 1 to 9999 in UTC", value) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    document = dict(pairs)
    if len(document) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {key!r} appears twice")
    return document


def _with_whole_floats_as_ints(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {key: _with_whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_floats_as_ints(item) for item in value]
    return value
