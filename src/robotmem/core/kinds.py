"""The kinds of value that arguments and export lines hold, each with its check."""

import math
import operator
import re
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta, timezone
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, PlainValidator, ValidationInfo, WithJsonSchema

from robotmem.core import annotation, limits
from robotmem.core.documents import Document, checked_text, parse_document, parse_json, refusal
from robotmem.core.errors import ValidationError, too_many
from robotmem.core.filters import Field, Filter, parse_field, parse_filter
from robotmem.core.points import Metric, coordinates, parse_metric
from robotmem.core.series import DATA
from robotmem.core.tensors import from_tensor
from robotmem.core.times import instant, iso, local

_ROWS = "finite numbers in an array of rows or images"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def _place(info: ValidationInfo) -> tuple[str]:
    return (info.field_name or "value",)


def _python_scalar(given: object) -> object:
    if type(given) in (int, float):
        return given
    value = from_tensor(given, "number")
    is_scalar = isinstance(value, np.generic | np.ndarray) and value.ndim == 0
    return value.item() if is_scalar else value


def _text(value: object, info: ValidationInfo, *, longest: int = limits.TEXT_CHARACTERS) -> str:
    if isinstance(value, str) and len(value) > longest:
        raise too_many(str(info.field_name), longest, "characters", len(value))
    if not isinstance(value, str) or not value.strip():
        raise refusal(_place(info), "text that is not empty", value)
    return checked_text(value, _place(info))


_name = partial(_text, longest=limits.NAME_CHARACTERS)


def _query_text(value: object, info: ValidationInfo) -> str:
    """A query is never stored, so characters that cannot be are just gaps between words."""
    return _text(_UNSTORABLE.sub("?", value) if isinstance(value, str) else value, info)


_MOMENT = pydantic.TypeAdapter(datetime)
# With the year first, no spelling of a day is ambiguous.
_DAY = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")


def _moment(value: object, info: ValidationInfo) -> int:
    """A date means its first instant for `since` and its last for `until`."""
    with suppress(ValueError, OverflowError):
        moment = np.datetime_as_string(value) if isinstance(value, np.datetime64) else value
        if isinstance(moment, str) and (found := _DAY.match(text := moment.strip())):
            year, month, day = map(int, found.groups())
            moment = date(year, month, day)
            if rest := text[found.end() :]:
                moment = _MOMENT.validate_python(f"{moment}{rest}")
        if isinstance(moment, date) and not isinstance(moment, datetime):
            moment = datetime.combine(moment, time.max if info.field_name == "until" else time.min)
        if isinstance(moment, datetime):
            # `datetime.min` and `datetime.max` stand for no bound, and have no local time.
            is_edge = moment.tzinfo is None and moment.year in (MINYEAR, MAXYEAR)
            return instant(moment.replace(tzinfo=timezone.utc) if is_edge else moment)
    raise refusal(_place(info), 'a datetime, a date or text such as "2026-03-09T10:30Z"', value)


def printable(at: int, info: ValidationInfo) -> int:
    try:
        iso(at)
    except OverflowError:
        expected = "a year from 1 to 9999 in UTC"
        raise ValidationError(f"{info.field_name}: expected {expected}, found another.") from None
    return at


_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AMOUNT = r"(\d{1,18}(?:\.\d{1,9})?) ?"
_SPAN = re.compile(f"{_AMOUNT}([a-z]+)")
_SIZE = re.compile(f"{_AMOUNT}([kmgt]?)(i?)b?")


def _span(value: object) -> int | None:
    span = value.astype("m8[us]").item() if isinstance(value, np.timedelta64) else value
    if isinstance(span, str) and (found := _SPAN.fullmatch(span.strip().lower())):
        units = [name for name in _UNITS.values() if found[2] in (name, name[:-1])]
        if unit := _UNITS.get(found[2], units[0] if units else None):
            span = timedelta(**{unit: min(float(found[1]), 1e8)})
    if not isinstance(span, timedelta) or span <= timedelta(0):
        return None
    return min(span // timedelta(microseconds=1), 2**62)


def _half_life(value: object) -> int:
    if span := _span(value):
        return span
    expected = 'a timedelta above zero, or text such as "30min", "12h" or "4d"'
    raise refusal(("half_life",), expected, value)


class Age(NamedTuple):
    """A span back from now, an instant, or a time of day so many days ago."""

    span: int | None
    at: int = 0
    day: tuple[int, time] | None = None

    def before(self, now: int) -> int:
        if self.day:
            days_ago, hour = self.day
            return instant(datetime.combine(local(now).date() - timedelta(days_ago), hour))
        return self.at if self.span is None else now - self.span


def age(value: object, info: ValidationInfo) -> Age:
    if isinstance(value, str) and (day := value.strip().lower()) in ("today", "yesterday"):
        hour = time.max if info.field_name == "until" else time.min
        return Age(None, day=(0 if day == "today" else 1, hour))
    if (span := 0 if isinstance(value, timedelta) and not value else _span(value)) is not None:
        return Age(span)
    with suppress(ValidationError):
        return Age(None, _moment(value, info))
    if info.field_name == "older_than":
        raise refusal(_place(info), 'a timedelta, text such as "30d", or a time', value)
    expected = 'a datetime, a date, or text such as "2026-03-09T10:30Z", "7d" or "yesterday"'
    raise refusal(_place(info), expected, value)


def byte_count(value: object) -> object:
    if isinstance(value, str) and (found := _SIZE.fullmatch(value.strip().lower())):
        amount, prefix, is_binary = found.groups()
        return int(float(amount) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " "))
    return int(value) if isinstance(value, float) and math.isfinite(value) else value


def _listed(value: object) -> Any:
    return [value] if isinstance(value, str) else value


def _any_field(value: object, info: ValidationInfo) -> Field:
    return parse_field(_text(value, info), _place(info))


def _ordering(value: object, info: ValidationInfo) -> tuple[Field, bool]:
    """A path, and whether the greatest comes first."""
    text = _text(value, info)
    return parse_field(text.removeprefix("-"), _place(info)), text.startswith("-")


def _context_field(value: object, info: ValidationInfo) -> Field:
    field = _any_field(value, info)
    if field.in_session or field.column != "context":
        raise refusal(_place(info), "a dotted path in the memory's context", value)
    return field


def _is_in_data(value: object) -> bool:
    return isinstance(value, str) and value.partition(".")[0] == DATA


def _series_field(value: object, info: ValidationInfo) -> Field:
    if not _is_in_data(name := _text(value, info)):
        raise refusal(_place(info), 'the path of a series, such as "$data.observations"', value)
    return Field(name, False, "data", parse_field(name[1:], _place(info)).keys[1:])


def _searched_field(value: object, info: ValidationInfo) -> Field:
    return _series_field(value, info) if _is_in_data(value) else _context_field(value, info)


def _series_fields(value: object, info: ValidationInfo) -> Field | list[Field]:
    """One path, or a list of them."""
    if isinstance(value, list | tuple) and 0 < len(value) <= limits.PATHS:
        return [_series_field(each, info) for each in value]
    return _series_field(value, info)


class Stretch(NamedTuple):
    """Rows of the series at `path`, by default the actions. Without a `stop`, the whole episode."""

    id: int
    start: float = 0
    stop: float | None = None
    path: str | None = None


def stretches_or_label(value: Any, info: ValidationInfo) -> list[Stretch] | str:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value, "stretches")
    elif isinstance(value, str) and "." not in (label := value.removeprefix("$session.")):
        return _text(label, info)
    try:
        columns = [value["ids" if "ids" in value else "id"], value["starts"], value["stops"]]
        ids, starts, stops = (list(map(operator.index, each)) for each in columns)
        paths = np.broadcast_to(np.array(value.get("path"), object), len(ids))
        rows = list(zip(ids, starts, stops, paths, strict=True))
    except (TypeError, LookupError, ValueError):
        expected = "the result of match or audit, with ids, starts and stops, or a label's name"
        raise refusal(_place(info), expected, value) from None
    if wrong := [row[:3] for row in rows if not 0 <= row[1] <= row[2]]:
        raise refusal(_place(info), "starts from 0 up to their stops", wrong)
    return [Stretch(i, a, b, path and _series_path(path, info)) for i, a, b, path in rows]


def paths_by_name(value: object, info: ValidationInfo) -> dict[str, list[str]]:
    named = {name: _listed(paths) for name, paths in parse_document(value, "columns").items()}
    if not named or not all(name and isinstance(v, list) and v for name, v in named.items()):
        raise refusal(_place(info), "a path, or a list of paths, for each name", value)
    return {name: [_series_path(path, info) for path in paths] for name, paths in named.items()}


def _series_path(value: object, info: ValidationInfo) -> str:
    return ".".join(_series_field(value, info).keys)


def _is_over_series(info: ValidationInfo) -> bool:
    return "field" in info.data and info.data["field"].in_data


def _value_field(value: object, info: ValidationInfo) -> Field:
    if (in_data := _is_in_data(value)) and not _is_over_series(info):
        expected = "paths in the context, as the field is one (get reads a memory's data)"
        raise refusal(_place(info), expected, value)
    return _series_field(value, info) if in_data else _any_field(value, info)


def _horizon(value: int, info: ValidationInfo) -> int:
    if not _is_over_series(info):
        raise refusal(("horizon",), 'none, unless the field is a "$data." path', value)
    return value


def as_rows(value: Any) -> Any:
    """ROS's points are rows, be they a list of dicts or a dict with a series for each axis."""
    if isinstance(value := from_tensor(value, "targets"), dict):
        return np.asarray(coordinates(value)).T
    return np.asarray(list(map(coordinates, value)) if isinstance(value, list | tuple) else value)


def _rows(value: object, info: ValidationInfo, expected: str = _ROWS) -> Any:
    """What they mean is known only beside the series, so their shape and dtype stay."""
    name = _place(info)
    try:
        array = as_rows(from_tensor(value, *name))
    except (ValueError, TypeError, RuntimeError):
        raise refusal(name, expected, value) from None
    if array.dtype.kind not in "biuf" or 0 in array.shape[1:] or array.shape == (0,):
        raise refusal(name, expected, value)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValidationError(f"{name[0]}: expected finite numbers, found NaN or infinity.")
    return array


def motion_rows(value: object, info: ValidationInfo) -> Any:
    steps = len(motion) if (motion := _rows(value, info)).ndim else 0
    if not 1 <= steps <= limits.MOTION_STEPS:
        raise refusal(("motion",), f"1 to {limits.MOTION_STEPS:,} steps", steps)
    return motion


def _targets(value: object, info: ValidationInfo) -> Any:
    if _is_over_series(info):
        return _rows(value, info)
    expected = "one point, or finite numbers in an array of shape (targets, dimensions)"
    rows = _rows(value, info, expected)
    if rows.ndim > 2 or rows.dtype == bool:
        raise refusal(("targets",), expected, value)
    return np.atleast_2d(rows)


def _metric(value: object, info: ValidationInfo) -> Metric:
    metric = parse_metric(value)
    targets = info.data.get("targets", info.data.get("target"))
    if targets is not None and not _is_over_series(info):
        metric.check(targets)
    return metric


def told_as_json(*other_forms: object) -> WithJsonSchema:
    forms = [{"type": "object", "additionalProperties": True}, *other_forms, {"type": "string"}]
    return WithJsonSchema({"anyOf": forms})


# pydantic cannot see into our own validators, so `WithJsonSchema` tells the fronts what they take.
ToldAsText = WithJsonSchema({"type": "string"})
_Long = WithJsonSchema({"type": "string", "minLength": 1, "maxLength": limits.TEXT_CHARACTERS})
_Short = WithJsonSchema({"type": "string", "minLength": 1, "maxLength": limits.NAME_CHARACTERS})
AnyCase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
_BlankAsNone = BeforeValidator(lambda v: None if isinstance(v, str) and not v.strip() else v)
Scalar = BeforeValidator(_python_scalar)
Several = BeforeValidator(_listed)
Text = Annotated[str, PlainValidator(_text), _Long]
Name = Annotated[str, PlainValidator(_name), _Short]
Query = Annotated[str, PlainValidator(_query_text), _Long]
Number = Annotated[float, pydantic.Field(strict=True, allow_inf_nan=False), Scalar]
Distance = Annotated[float, pydantic.Field(strict=True, ge=0), Scalar]
Fraction = Annotated[float, pydantic.Field(strict=True, ge=0, le=1), Scalar]
Cosine = Annotated[float, pydantic.Field(strict=True, ge=-1, le=1), Scalar]
Count = Annotated[int, pydantic.Field(strict=True, ge=1, le=limits.RESULTS), Scalar]
Integer = Annotated[int, pydantic.Field(strict=True, gt=-(2**63), lt=2**63), Scalar]
Id = Annotated[Integer, WithJsonSchema({"type": "integer"})]
Replaced = Annotated[tuple[Id, ...], pydantic.Field(max_length=limits.REPLACED)]
Positive = Annotated[Integer, pydantic.Field(ge=1)]
Offset = Annotated[int, pydantic.Field(strict=True, ge=0, lt=2**63), Scalar]
Category = Annotated[annotation.Category, AnyCase]
Tags = Annotated[
    tuple[Name, ...],
    pydantic.Field(max_length=limits.TAGS),
    AfterValidator(lambda tags: tuple(dict.fromkeys(tags))),
]
Json = Annotated[
    Document, PlainValidator(lambda v, info: parse_document(v, *_place(info))), told_as_json()
]
OptionalJson = Annotated[Json | None, _BlankAsNone]
Bound = Annotated[Age, PlainValidator(age), ToldAsText]
Moment = Annotated[int, PlainValidator(_moment), ToldAsText]
ContextField = Annotated[Field, PlainValidator(_context_field)]
SearchedField = Annotated[Field, PlainValidator(_searched_field)]
SeriesField = Annotated[Field, PlainValidator(_series_field)]
SeriesFields = Annotated[Field | list[Field], PlainValidator(_series_fields), ToldAsText]
# These three are checked against the field `field`, which must come before them.
Targets = Annotated[Any, PlainValidator(_targets)]
ValueFields = Annotated[tuple[Annotated[Field, PlainValidator(_value_field)], ...], Several]
Horizon = Annotated[Count, AfterValidator(_horizon)]
# It is checked against the field `targets` or `target`, which must come before it.
FittingMetric = Annotated[Metric, PlainValidator(_metric)]
HalfLife = Annotated[int, PlainValidator(_half_life), ToldAsText]
Few = pydantic.Field(max_length=limits.PATHS)
AnyField = Annotated[Field, PlainValidator(_any_field), ToldAsText]
Fields = Annotated[tuple[AnyField, ...], Few, Several]
_Ordering = Annotated[tuple[Field, bool], PlainValidator(_ordering), ToldAsText]
Order = Annotated[tuple[_Ordering, ...], Few, Several]
Filtering = Annotated[Filter | None, PlainValidator(parse_filter), told_as_json()]
