"""The arguments of each call, checked before anything is written."""

import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, PlainValidator, WithJsonSchema
from typing_extensions import Self

from robotmem.core import kinds, limits
from robotmem.core.documents import abridged, parse_document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Filter, tests_in
from robotmem.core.payloads import encode_payload
from robotmem.core.points import EUCLIDEAN, coordinates, point_of
from robotmem.core.records import PerceptionType
from robotmem.core.things import detections_of, region_of

_TEXT = {"type": "string"}


class Input(pydantic.BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, /, **arguments: object) -> Self:
        try:
            return cls.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise explained(error) from None

    @classmethod
    def of(cls, scope: Mapping[str, object], but: Iterable[str] = ()) -> Self:
        """From the `locals()` of a method that has only begun, so no argument is listed again."""
        return cls.parse(**given(scope, but))


def given(scope: Mapping[str, object], but: Iterable[str] = ()) -> dict[str, object]:
    arguments = dict(scope)
    for name in ("self", *but):
        del arguments[name]
    return arguments


def explained(error: pydantic.ValidationError) -> ValidationError:
    """The first fault in `error`, in our words."""
    fault = error.errors()[0]
    if isinstance(cause := fault.get("ctx", {}).get("error"), ValidationError):
        return cause
    place = ".".join(map(str, fault["loc"]))
    if fault["type"].startswith("missing"):
        return ValidationError(f"{place}: expected a value, found none.")
    if fault["type"] == "extra_forbidden":
        return ValidationError(f"{place}: expected only known keys, found this one.")
    expected = re.sub(r"^\w+ should (be |have )?", "", fault["msg"]).replace("valid tuple", "list")
    if expected.startswith(("less", "greater")):
        expected = f"a number {expected}"
    return ValidationError(f"{place}: expected {expected}, found {abridged(fault['input'])}.")


class Settings(Input):
    collection: kinds.Name
    decay_rate: kinds.Fraction | None
    timeout: Annotated[float, pydantic.Field(strict=True, ge=0, le=86_400), kinds.Scalar]
    read_only: pydantic.StrictBool
    durable: pydantic.StrictBool
    index: pydantic.StrictBool


class Queue(Input):
    capacity: kinds.Positive


class Scope(Input):
    session_id: kinds.Name | None = None
    collection: kinds.Name | None = None


class Labels(Input):
    category: kinds.Category | None = None
    tags: kinds.Tags | None = None
    confidence: kinds.Fraction | None = None


class Timed(Input):
    at: Annotated[kinds.Moment, AfterValidator(kinds.printable)] | None = None


class Period(Input):
    since: kinds.Bound | None = None
    until: kinds.Bound | None = None

    def bounds(self, now: int) -> tuple[int | None, int | None]:
        return self.since and self.since.before(now), self.until and self.until.before(now)


class Opening(Timed):
    session_id: kinds.Name = pydantic.Field(default_factory=lambda: str(uuid.uuid4()))
    context: kinds.Json
    collection: kinds.Name | None = None


class Closing(Timed):
    session_id: kinds.Name
    # An episode's success flag is a natural score.
    outcome_score: Annotated[
        kinds.Fraction | None,
        BeforeValidator(lambda value: float(value) if isinstance(value, bool) else value),
        kinds.Scalar,
    ] = None


class Relabelling(Closing):
    context: kinds.OptionalJson = None
    labels: kinds.OptionalJson = None


class Lesson(Scope, Labels, Timed):
    replaces: kinds.Replaced | None = None
    insight: kinds.Text
    context: kinds.OptionalJson = None
    key: kinds.Name | None = None


class Perception(Scope, Timed):
    description: kinds.Text
    perception_type: Annotated[PerceptionType, kinds.AnyCase]
    metadata: kinds.Json
    context: kinds.Json
    data: Annotated[
        bytes | None,
        PlainValidator(encode_payload),
        pydantic.Field(repr=False),
        kinds.told_as_json({"type": "array", "items": {}}),
    ]


Entry: TypeAlias = Lesson | Perception


class Frame(Scope, Timed):
    detections: Annotated[
        Any,
        PlainValidator(detections_of),
        WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "object"}}, _TEXT]}),
    ]
    looked_at: Annotated[
        Any, PlainValidator(region_of), kinds.told_as_json({"type": "array", "items": _TEXT})
    ] = None
    tolerance: kinds.Distance | None = pydantic.Field(None, allow_inf_nan=False)


class Reference(Input):
    memory_id: kinds.Id


class Fetch(Reference):
    keys: tuple[kinds.Text, ...] | None = None


class Forgetting(Reference):
    reason: kinds.Text


class Rewrite(Reference, Labels):
    replaces: kinds.Replaced | None = None
    new_content: kinds.Text
    context: kinds.OptionalJson


class Page(Input):
    n: kinds.Count
    offset: kinds.Offset
    collection: kinds.Name | None


class SessionPage(Page, Period):
    status: Literal["open", "ended"] | None
    context_filter: kinds.Filtering
    order_by: kinds.Order | None


class SpatialSort(Input):
    field: kinds.ContextField
    target: Annotated[
        tuple[kinds.Number, ...],
        pydantic.Field(min_length=1),
        BeforeValidator(lambda value: point_of(value) or coordinates(value)),
    ]
    max_distance: kinds.Distance | None = None
    metric: kinds.FittingMetric = EUCLIDEAN


class Narrowing(Scope, Period):
    context_filter: kinds.Filtering = None
    min_confidence: kinds.Fraction = 0.0


class Recall(Narrowing):
    query: kinds.Query
    n: kinds.Count | None = None
    min_similarity: kinds.Cosine | None = None
    relevant_only: bool = False
    spatial_sort: Annotated[
        SpatialSort | None,
        BeforeValidator(lambda v: v if v is None else parse_document(v, "spatial_sort") or None),
        kinds.told_as_json(),
    ] = None


class Summarizing(Narrowing):
    path: kinds.AnyField | None
    query: kinds.Query | None = None
    by: kinds.Fields | None
    half_life: kinds.HalfLife | None
    over: Annotated[Literal["sightings", "time"], kinds.AnyCase] = "sightings"

    def model_post_init(self, _: object) -> None:
        fields = filter(None, (self.path, *(self.by or ())))
        if self.over == "time" and (self.half_life or any(field.in_session for field in fields)):
            raise refusal(("over",), '"sightings" for a half_life or a session\'s path', self.over)


class Tabling(Narrowing):
    paths: kinds.Fields | None
    order_by: kinds.Order | None
    n: kinds.Positive | None


class Pruning(Input):
    max_bytes: Annotated[kinds.Positive | None, BeforeValidator(kinds.byte_count), kinds.ToldAsText]
    older_than: kinds.Bound | None
    keep: kinds.Filtering
    order_by: kinds.Order | None
    dry_run: pydantic.StrictBool


ExportFormat: TypeAlias = Literal["robotmem", "lerobot", "minari"]


class Exporting(Narrowing):
    format: Annotated[ExportFormat, kinds.AnyCase]
    fps: Annotated[kinds.Number, pydantic.Field(ge=1e-3, le=1e4)] | None
    stretches: Annotated[list[kinds.Stretch] | str, PlainValidator(kinds.stretches_or_label)] | None
    columns: Annotated[dict[str, list[str]], PlainValidator(kinds.paths_by_name)] | None


class Importing(Input):
    topics: Annotated[tuple[kinds.Text, ...], pydantic.Field(min_length=1), kinds.Several] | None


class Syncing(Input):
    direction: Annotated[Literal["both", "push", "pull"], kinds.AnyCase]
    payloads: pydantic.StrictBool
    fleet: pydantic.StrictBool


class Points(Narrowing):
    field: kinds.ContextField
    values: kinds.ValueFields
    dimension: kinds.Count


class Nearest(Narrowing):
    field: kinds.SearchedField
    values: kinds.ValueFields
    horizon: kinds.Horizon | None
    targets: kinds.Targets
    n: kinds.Count
    max_distance: kinds.Distance | None
    metric: kinds.FittingMetric


class Estimating(Narrowing):
    field: kinds.SearchedField
    targets: kinds.Targets
    values: Annotated[kinds.ValueFields, kinds.Few, pydantic.Field(min_length=1)]
    horizon: Annotated[kinds.Horizon, pydantic.Field(le=limits.ESTIMATE_HORIZON)] | None
    half_life: kinds.HalfLife | None
    metric: kinds.FittingMetric


class Match(Narrowing):
    field: kinds.SeriesField
    motion: Annotated[Any, PlainValidator(kinds.motion_rows)]
    n: kinds.Count
    max_distance: kinds.Distance | None
    metric: kinds.FittingMetric


class Imitating(Narrowing):
    observations: kinds.SeriesFields
    actions: kinds.SeriesField
    metric: Literal["plain", "scaled", "whitened", "learned"] | None
    movement: Annotated[kinds.Number, pydantic.Field(ge=0, le=100)] | None
    neighbours: Annotated[kinds.Integer, pydantic.Field(ge=1, le=1000)] | None
    damping: kinds.Fraction | None
    horizon: Annotated[kinds.Integer, pydantic.Field(ge=1, le=limits.ESTIMATE_HORIZON)] | None
    chunk: Annotated[kinds.Integer, pydantic.Field(ge=1, le=limits.ESTIMATE_HORIZON)] | None

    def model_post_init(self, _: object) -> None:
        if self.chunk and self.horizon and self.chunk > self.horizon:
            raise refusal(("chunk",), f"at most the horizon, {self.horizon}", self.chunk)


class Monitoring(Narrowing):
    observations: kinds.SeriesFields
    false_alarms: Annotated[kinds.Number, pydantic.Field(ge=1e-6, lt=1)]


class Auditing(Narrowing):
    path: kinds.SeriesFields


Searching: TypeAlias = Nearest | Estimating | Match


def memory_id(value: object) -> int:
    return Reference.parse(memory_id=value).memory_id


def _memory_ids(value: Any) -> list[int]:
    """One id or several, without repeats."""
    if isinstance(value, bytes):
        raise refusal(("memory_ids",), "an id or a list of ids", value)
    return list(dict.fromkeys(map(memory_id, value if np.iterable(value) else [value])))


class Purging(Input):
    memory_ids: Annotated[list[int], PlainValidator(_memory_ids)] | None = None
    collection: kinds.Name | None = None
    context_filter: kinds.Filtering = None

    def model_post_init(self, _: object) -> None:
        if (self.memory_ids is None) == (self.collection is None and self.context_filter is None):
            found = "none of them" if self.memory_ids is None else "both"
            raise ValidationError(
                f"Expected either memory_ids, or a collection or a context_filter, found {found}. "
                "Nothing was purged."
            )

    @pydantic.field_validator("context_filter", mode="wrap")
    @classmethod
    def _is_no_slip(cls, given: object, parse: Callable[[object], Filter | None]) -> Filter | None:
        """A variable that was left empty must not erase everyone."""
        wanted = parse(given)
        if given is not None and wanted is None:
            raise refusal(("context_filter",), "a filter with a condition", given)
        for field in (test.field for test in tests_in(wanted) if test.field.gaps_are_null):
            raise ValidationError(
                f'context_filter["{field.name}"]: expected a value, found null, which also matches '
                'every memory without that path. If you mean those, use {"$exists": false}.'
            )
        return wanted


def lessons(items: object) -> list[Lesson]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise refusal(("items",), "a list of dicts of learn's arguments", items)
    parsed = []
    for place, item in enumerate(items):
        if not isinstance(item, Mapping):
            raise refusal(("items", place), "a dict of learn's arguments", item)
        try:
            parsed.append(Lesson.parse(**{str(key): value for key, value in item.items()}))
        except ValidationError as error:
            raise ValidationError(f"items[{place}]: {error}") from None
    return parsed
