"""The arguments of each call, checked before anything is written."""

import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import pydantic
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    WithJsonSchema,
)

from robotmem.core import limits
from robotmem.core.documents import abridged, parse_document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field, Filter, tests_in
from robotmem.core.kinds import (
    AnyField,
    Bound,
    Category,
    ContextField,
    Cosine,
    Count,
    Distance,
    Few,
    Fields,
    Filtering,
    FittingMetric,
    Fraction,
    HalfLife,
    Horizon,
    Integer,
    Json,
    Moment,
    Name,
    Number,
    Offset,
    Order,
    Scalar,
    SearchedField,
    Several,
    Stretch,
    Tags,
    Text,
    ValueField,
    blank_as_none,
    byte_count,
    listed,
    lower_case,
    motion_rows,
    paths_by_name,
    printable,
    query_text,
    series_field,
    session_status,
    stretches_or_label,
    target_rows,
    told_as_json,
    told_as_text,
)
from robotmem.core.payloads import encode_payload
from robotmem.core.points import EUCLIDEAN, coordinates, point_of
from robotmem.core.records import PerceptionType
from robotmem.core.things import detections_of, region_of

Self = TypeVar("Self", bound="Input")
_TEXT = {"type": "string"}


class Input(pydantic.BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls: type[Self], /, **arguments: object) -> Self:
        try:
            return cls.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise explained(error) from None

    @classmethod
    def of(cls: type[Self], scope: Mapping[str, object], but: Iterable[str] = ()) -> Self:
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
    collection: Name
    decay_rate: Fraction | None
    timeout: Annotated[float, pydantic.Field(strict=True, ge=0, le=86_400), Scalar]
    read_only: pydantic.StrictBool
    durable: pydantic.StrictBool
    index: pydantic.StrictBool


class Queue(Input):
    capacity: Annotated[Integer, pydantic.Field(ge=1)]


class Scope(Input):
    session_id: Name | None = None
    collection: Name | None = None


_Id: TypeAlias = Annotated[Integer, WithJsonSchema({"type": "integer"})]


class Labels(Input):
    category: Category | None = None
    tags: Tags | None = None
    confidence: Fraction | None = None


class Links(Input):
    replaces: Annotated[tuple[_Id, ...], pydantic.Field(max_length=limits.REPLACED)] | None = None


class Timed(Input):
    at: Annotated[Moment, AfterValidator(printable)] | None = None


class Period(Input):
    since: Bound | None = None
    until: Bound | None = None

    def bounds(self, now: int) -> tuple[int | None, int | None]:
        return self.since and self.since.before(now), self.until and self.until.before(now)


class Opening(Timed):
    session_id: Name = pydantic.Field(default_factory=lambda: str(uuid.uuid4()))
    context: Json
    collection: Name | None = None


class Closing(Timed):
    session_id: Name
    # An episode's success flag is a natural score.
    outcome_score: Annotated[
        Fraction | None,
        BeforeValidator(lambda value: float(value) if isinstance(value, bool) else value),
        Scalar,
    ] = None


class Relabelling(Closing):
    context: Annotated[Json | None, BeforeValidator(blank_as_none)] = None
    labels: Annotated[Json | None, BeforeValidator(blank_as_none)] = None


class Lesson(Scope, Labels, Links, Timed):
    insight: Text
    context: Annotated[Json | None, BeforeValidator(blank_as_none)] = None
    key: Name | None = None


class Perception(Scope, Timed):
    description: Text
    perception_type: Annotated[PerceptionType, BeforeValidator(lower_case)]
    metadata: Json
    context: Json
    data: Annotated[
        bytes | None,
        PlainValidator(encode_payload),
        pydantic.Field(repr=False),
        told_as_json({"type": "array", "items": {}}),
    ]


Entry: TypeAlias = Lesson | Perception


class Frame(Scope, Timed):
    detections: Annotated[
        Any,
        PlainValidator(detections_of),
        WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "object"}}, _TEXT]}),
    ]
    looked_at: Annotated[
        Any, PlainValidator(region_of), told_as_json({"type": "array", "items": _TEXT})
    ] = None
    tolerance: Annotated[Number, pydantic.Field(ge=0)] | None = None


class Reference(Input):
    memory_id: _Id


class Fetch(Reference):
    keys: tuple[Text, ...] | None = None


class Forgetting(Reference):
    reason: Text


class Rewrite(Reference, Labels, Links):
    new_content: Text
    context: Annotated[Json | None, BeforeValidator(blank_as_none)]


class Page(Input):
    n: Count
    offset: Offset
    collection: Name | None


class SessionPage(Page, Period):
    status: Annotated[Literal["open", "ended"] | None, BeforeValidator(session_status)]
    context_filter: Filtering
    order_by: Order | None


class SpatialSort(Input):
    field: ContextField
    target: Annotated[
        tuple[Number, ...],
        pydantic.Field(min_length=1),
        BeforeValidator(lambda value: point_of(value) or coordinates(value)),
    ]
    max_distance: Distance | None = None
    metric: FittingMetric = EUCLIDEAN


class Narrowing(Scope, Period):
    context_filter: Filtering = None
    min_confidence: Fraction = 0.0


_Query: TypeAlias = Annotated[str, PlainValidator(query_text), told_as_text(limits.TEXT_CHARACTERS)]


class Recall(Narrowing):
    query: _Query
    n: Count | None = None
    min_similarity: Cosine | None = None
    relevant_only: bool = False
    spatial_sort: Annotated[
        SpatialSort | None,
        BeforeValidator(lambda v: v if v is None else parse_document(v, "spatial_sort") or None),
        told_as_json(),
    ] = None


class Summarizing(Narrowing):
    path: AnyField | None
    query: _Query | None = None
    by: Fields | None
    half_life: HalfLife | None
    over: Annotated[Literal["sightings", "time"], BeforeValidator(lower_case)] = "sightings"

    @pydantic.model_validator(mode="after")
    def _has_times(self) -> "Summarizing":
        fields = filter(None, (self.path, *(self.by or ())))
        if self.over == "time" and (self.half_life or any(field.in_session for field in fields)):
            raise refusal(("over",), '"sightings" for a half_life or a session\'s path', self.over)
        return self


class Tabling(Narrowing):
    paths: Fields | None
    order_by: Order | None
    n: Annotated[Integer, pydantic.Field(ge=1)] | None


class Pruning(Input):
    max_bytes: Annotated[
        Annotated[Integer, pydantic.Field(ge=1)] | None,
        BeforeValidator(byte_count),
        WithJsonSchema({"type": "string"}),
    ]
    older_than: Bound | None
    keep: Filtering
    order_by: Order | None
    dry_run: pydantic.StrictBool


ExportFormat: TypeAlias = Literal["robotmem", "lerobot", "minari"]


class Exporting(Narrowing):
    format: Annotated[ExportFormat, BeforeValidator(lower_case)]
    fps: Annotated[Number, pydantic.Field(ge=1e-3, le=1e4)] | None
    stretches: Annotated[list[Stretch] | str, PlainValidator(stretches_or_label)] | None
    columns: Annotated[dict[str, list[str]], PlainValidator(paths_by_name)] | None


class Importing(Input):
    topics: (
        Annotated[tuple[Text, ...], pydantic.Field(min_length=1), BeforeValidator(listed)] | None
    )


class Syncing(Input):
    direction: Annotated[Literal["both", "push", "pull"], BeforeValidator(lower_case)]
    payloads: pydantic.StrictBool
    fleet: pydantic.StrictBool


class Located(Narrowing):
    field: ContextField
    values: Annotated[tuple[ValueField, ...], Several]


class Points(Located):
    dimension: Count


class Nearest(Located):
    field: SearchedField
    horizon: Horizon | None
    targets: Annotated[Any, PlainValidator(target_rows)]
    n: Count
    max_distance: Distance | None
    metric: FittingMetric


class Estimating(Narrowing):
    field: SearchedField
    targets: Annotated[Any, PlainValidator(target_rows)]
    values: Annotated[tuple[ValueField, ...], Few, Several, pydantic.Field(min_length=1)]
    horizon: Annotated[Horizon, pydantic.Field(le=limits.ESTIMATE_HORIZON)] | None
    half_life: HalfLife | None
    metric: FittingMetric


class Match(Narrowing):
    field: Annotated[Field, PlainValidator(series_field)]
    motion: Annotated[Any, PlainValidator(motion_rows)]
    n: Count
    max_distance: Distance | None
    metric: FittingMetric


def series_fields(value: object, info: pydantic.ValidationInfo) -> Field | list[Field]:
    """One path, or a list of them."""
    if isinstance(value, list | tuple) and 0 < len(value) <= limits.PATHS:
        return [series_field(each, info) for each in value]
    return series_field(value, info)


class Imitating(Narrowing):
    observations: Annotated[Field | list[Field], PlainValidator(series_fields)]
    actions: Annotated[Field, PlainValidator(series_field)]
    metric: Literal["plain", "scaled", "whitened", "learned"] | None
    movement: Annotated[Number, pydantic.Field(ge=0, le=100)] | None
    neighbours: Annotated[Integer, pydantic.Field(ge=1, le=1000)] | None
    damping: Fraction | None
    horizon: Annotated[Integer, pydantic.Field(ge=1, le=limits.ESTIMATE_HORIZON)] | None
    chunk: Annotated[Integer, pydantic.Field(ge=1, le=limits.ESTIMATE_HORIZON)] | None

    @pydantic.model_validator(mode="after")
    def _plays_what_it_plans(self) -> "Imitating":
        if self.chunk and self.horizon and self.chunk > self.horizon:
            raise refusal(("chunk",), f"at most the horizon, {self.horizon}", self.chunk)
        return self


class Monitoring(Narrowing):
    observations: Annotated[Field | list[Field], PlainValidator(series_fields)]
    false_alarms: Annotated[Number, pydantic.Field(ge=1e-6, lt=1)]


class Auditing(Narrowing):
    path: Annotated[
        Field | list[Field], PlainValidator(series_fields), WithJsonSchema({"type": "string"})
    ]


Searching: TypeAlias = Nearest | Estimating | Match


def memory_id(value: object) -> int:
    return Reference.parse(memory_id=value).memory_id


def _memory_ids(value: Any) -> list[int]:
    """One id or several, without repeats."""
    if isinstance(value, bytes):
        raise refusal(("memory_ids",), "an id or a list of ids", value)
    try:
        many = list(value)
    except TypeError:
        many = [value]
    return list(dict.fromkeys(map(memory_id, many)))


class Purging(Input):
    memory_ids: Annotated[list[int], PlainValidator(_memory_ids)] | None = None
    collection: Name | None = None
    context_filter: Filtering = None

    @pydantic.model_validator(mode="after")
    def _names_what_goes(self) -> "Purging":
        if (self.memory_ids is None) == (self.collection is None and self.context_filter is None):
            found = "none of them" if self.memory_ids is None else "both"
            raise ValidationError(
                f"Expected either memory_ids, or a collection or a context_filter, found {found}. "
                "Nothing was purged."
            )
        return self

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
