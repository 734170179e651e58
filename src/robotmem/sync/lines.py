"""The lines of an export file, whose fields docs/export-format.md describes."""

import base64
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, BinaryIO, Literal
from uuid import UUID

import pydantic
from pydantic import AfterValidator, PlainValidator, PositiveInt, ValidationInfo

from robotmem.core import inputs, kinds, limits, records
from robotmem.core.documents import Document, dumps, parse_document, parse_json, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.history import replayed
from robotmem.core.passages import was_embedded_otherwise
from robotmem.core.payloads import LazyPayload, Payload, chunks, verify_payload
from robotmem.core.records import Dossier, Ending, Event, Item, Memory, Model, Purged, Session
from robotmem.core.times import iso
from robotmem.core.vectors import MOST_NUMBERS, MOST_VECTORS
from robotmem.sync import imported

FORMAT = 3
HEADER = dumps({"kind": "robotmem-export", "format": FORMAT})
FOOTER = dumps({"kind": "end"})
_AFTER_DATA = b'"}\n'
_CHUNK_BYTES = 1 << 20
_TIMES = {"at", "dated", "created_at", "accessed_at", "started_at", "rate_set_at"}


def line_of(item: Item) -> Iterator[bytes]:
    """In parts, so that a large payload is never held whole."""
    if isinstance(item, Purged):
        yield _one_line({"kind": "purged", "uuid": item.uuid})
    elif isinstance(item, Session):
        ending = item.ending and _fields(_EndingFields, item.ending)
        given = {"ending": ending, "stamps": [item.context_stamp, item.score_stamp]}
        yield _one_line({"kind": "session"} | _fields(_SessionLine, item, **given))
    elif not item.payload:
        yield _one_line(_memory_fields(item, None))
    else:
        yield _one_line(_memory_fields(item, "")).removesuffix(_AFTER_DATA)
        yield from map(base64.b64encode, chunks(item.payload))
        yield _AFTER_DATA


def _one_line(fields: Document) -> bytes:
    """JSON allows these line breaks in a string, but editors and `splitlines` break at them."""
    text = dumps(fields)
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return f"{text}\n".encode()


def read(file: BinaryIO, name: object) -> Iterator[Item]:
    """The records of a file, each checked. A large payload stays in the file."""
    sessions: set[int] = set()
    is_open = was_opened = False
    number = 0
    for number, (line, data) in enumerate(_read_lines(file), 1):
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        try:
            if len(line) == limits.EXPORT_LINE_BYTES:
                raise ValidationError(f"expected under {len(line) >> 20} MiB, found more.")
            item = _item_of(line, data)
            if is_open == (item == "start"):
                expected = FOOTER if is_open else HEADER
                raise ValidationError(f"expected the line {expected} before this one.")
            _require_known_sessions(item, sessions)
        except ValidationError as error:
            raise ValidationError(f"{name}, line {number}: {error}") from None
        if isinstance(item, str):
            is_open, was_opened = item == "start", True
        else:
            yield item
    if not was_opened:
        raise ValidationError(f"{name}, line 1: expected {HEADER}, found no text.")
    if is_open:
        raise ValidationError(
            f"{name}, line {number + 1}: expected the line {FOOTER}, found the end of "
            "the file. It was cut short."
        )


def _require_known_sessions(item: Item | str, sessions: set[int]) -> None:
    if isinstance(item, Session):
        sessions.add(hash((item.id, item.collection)))
    elif isinstance(item, Dossier):
        for session_id in (item.memory.session_id, *(s.session_id for s in item.sightings)):
            if session_id and hash((session_id, item.memory.collection)) not in sessions:
                raise ValidationError(
                    "session_id: expected a session of the same collection from an earlier line, "
                    f"found {session_id!r}."
                )


def _read_lines(file: BinaryIO) -> Iterator[tuple[bytes, LazyPayload | None]]:
    """Each line, and its `data` if that was left out. A line ends at the limit, at the latest."""
    while line := file.readline(_CHUNK_BYTES):
        if len(line) < _CHUNK_BYTES or line.endswith(b"\n"):
            yield line, None
            continue
        start, (head, mark, chunk) = file.tell() - len(line), line.rpartition(b',"data":"')
        first, escapes_and_quotes = file.tell() - len(chunk), 0
        while chunk and file.tell() - start < limits.EXPORT_LINE_BYTES:
            escapes_and_quotes += chunk.count(b'"') + chunk.count(b"\\")
            chunk = b"" if chunk.endswith(b"\n") else file.readline(_CHUNK_BYTES)
        last = file.tell() - len(_AFTER_DATA)
        is_last_field = _between(file, last, file.tell()) == _AFTER_DATA and not chunk
        if mark and is_last_field and escapes_and_quotes == 1 and (last - first) % 4 == 0:
            yield head + b',"data":null}', _decoded(file, first, last)
        else:  # It is not laid out as `line_of` does it.
            file.seek(start)
            yield file.readline(limits.EXPORT_LINE_BYTES), None


def _decoded(file: BinaryIO, first: int, last: int) -> LazyPayload:
    def span(start: int, stop: int) -> memoryview:
        text = _between(file, first + start // 3 * 4, first + (stop + 2) // 3 * 4)
        found = memoryview(base64.b64decode(text, validate=True))[start % 3 :][: stop - start]
        if len(found) != stop - start:
            raise ValueError("base64 that ends too early")
        return found

    padding = _between(file, last - 2, last).count(b"=")
    return LazyPayload((last - first) // 4 * 3 - padding, span)


def _between(file: BinaryIO, start: int, stop: int) -> bytes:
    """It leaves the file where it stood."""
    position = file.tell()
    file.seek(start)
    data = file.read(stop - start)
    file.seek(position)
    return data


def _item_of(line: bytes, data: LazyPayload | None) -> Item | Literal["start", "end"]:
    """`data` takes the place of the line's own."""
    try:
        fields = parse_json(line.decode().strip(), "record")
    except UnicodeDecodeError:
        raise ValidationError("expected UTF-8, found another encoding. Save it as UTF-8.") from None
    if not isinstance(fields, dict):
        raise refusal(("record",), "a JSON object", fields)
    match kind := fields.pop("kind", None):
        case "robotmem-export":
            if fields.get("format") not in range(1, FORMAT + 1):
                expected = f"1 to {FORMAT} (a later one needs a later robotmem)"
                raise refusal(("format",), expected, fields.get("format"))
            return "start"
        case "end":
            return "end"
        case "purged":
            return Purged(_PurgedLine.parse(**fields).uuid)
        case "session":
            return _SessionLine.parse(**fields).session()
        case "memory":
            return _MemoryLine.parse(**fields | ({"data": data} if data else {})).dossier()
    raise refusal(("kind",), "robotmem-export, session, purged, memory or end", kind)


def _fields(line: type[inputs.Input], record: object, **given: object) -> Document:
    """The fields of `line`, each from `given` or else from the record's attribute of that name."""
    fields: Document = {}
    for name in line.model_fields:
        value: Any = given[name] if name in given else getattr(record, name)
        fields[name] = iso(value) if name in _TIMES and value is not None else value
    return fields


def _record(kind: Any, line: inputs.Input, **given: object) -> Any:
    """The other way: a record, each attribute from `given` or else from the field of that name."""
    return kind(**{name: value for name, value in line if name in kind.__slots__} | given)


def _event_fields(event: Event) -> Document:
    action, reason = records.shown(event.action, event.reason)
    version = _fields(_VersionFields, event.version)
    return _fields(_EventFields, event, **version, action=action, reason=reason)


def _memory_fields(dossier: Dossier, data: str | None) -> Document:
    memory = dossier.memory
    status, reason = records.shown(memory.status, memory.reason)
    embedding = None
    if dossier.model and dossier.vector:
        embedding = {
            "model": dossier.model.name,
            "dimension": dossier.model.dimension,
            "content_crc32": zlib.crc32(memory.version.content.encode()),
            "vector": base64.b64encode(dossier.vector).decode(),
        }
    return {"kind": "memory", "uuid": memory.uuid} | _fields(
        _MemoryLine,
        memory,
        **_fields(_VersionFields, memory.version),
        status=status,
        reason=reason,
        earlier_accesses=list(map(iso, dossier.earlier_accesses)),
        history=list(map(_event_fields, dossier.events)),
        sightings=[_fields(_SightingFields, each) for each in dossier.sightings],
        embedding=embedding,
        data=data,
    )


def _converter(convert: Callable[[Any], object], expected: str) -> Callable[..., Any]:
    def validate(value: object, info: ValidationInfo) -> object:
        with suppress(ValueError):
            if isinstance(value, str) and value:
                return convert(value)
        raise refusal((info.field_name or "value",), expected, value)

    return validate


_from_base64 = _converter(partial(base64.b64decode, validate=True), "base64 text")


def _readable(value: object, info: ValidationInfo) -> Payload:
    payload: Payload = value if isinstance(value, LazyPayload) else _from_base64(value, info)
    verify_payload(payload)
    return payload


def _tombstone(text: str) -> str:
    return text if imported.TOMBSTONE.fullmatch(text) else str(UUID(text))


_Moment = Annotated[kinds.Moment, AfterValidator(kinds.printable)]
_Uuid = Annotated[str, PlainValidator(_converter(lambda text: str(UUID(text)), "a UUID"))]
_Base64 = Annotated[bytes, PlainValidator(_from_base64)]
_Value = Annotated[str, pydantic.Field(pattern="^([1-7]?[0-9a-f]{0,15})$")]
_Stamp = tuple[kinds.Offset, kinds.Integer]
_Position = Annotated[int, pydantic.Field(strict=True, ge=0, lt=2**62)]


class _PurgedLine(inputs.Input):
    uuid: Annotated[str, PlainValidator(_converter(_tombstone, "a UUID"))]


class _Summary(inputs.Input):
    memory_count: int
    by_type: dict[kinds.Name, int]
    by_category: dict[kinds.Name, int]


class _Consolidated(inputs.Input):
    merged_groups: int
    superseded_count: int
    compression_ratio: kinds.Fraction


class _Related(inputs.Input):
    uuid: _Uuid
    confidence: kinds.Fraction
    times_seen: int
    score: kinds.Number = pydantic.Field(alias="_rrf_score")
    similarity: kinds.Number | None = pydantic.Field(alias="_similarity")


class _Result(inputs.Input):
    summary: _Summary
    consolidated: _Consolidated
    decayed_count: int
    related: list[_Related]


class _EndingFields(inputs.Input):
    at: _Moment
    outcome_score: kinds.Fraction | None
    decay_rate: kinds.Fraction
    result: _Result
    rate_set_at: _Moment | None = None


class _SessionLine(inputs.Input):
    id: kinds.Name
    collection: kinds.Name
    context: kinds.Json
    started_at: _Moment
    ending: _EndingFields | None
    stamps: tuple[_Stamp, _Stamp] = (0, 0), (0, 0)
    label_stamps: tuple[tuple[str, _Stamp], ...] = ()

    def session(self) -> Session:
        ending = None
        if end := self.ending:
            result = parse_document(end.result.model_dump(by_alias=True), "result")
            set_at = end.at if end.rate_set_at is None else end.rate_set_at
            ending = Ending(end.at, end.outcome_score, end.decay_rate, result, set_at)
        stamps = *self.stamps, self.label_stamps
        return Session(self.id, self.collection, self.context, self.started_at, ending, 0, *stamps)


class _VersionFields(inputs.Input):
    content: kinds.Text
    context: kinds.Json
    category: kinds.Category | None
    tags: tuple[kinds.Name, ...]
    confidence: kinds.Fraction
    chosen: tuple[kinds.Text, ...] | None = None
    value: _Value = ""
    replaces: tuple[_Uuid, ...] = ()


class _EventFields(_VersionFields):
    uuid: _Uuid
    action: records.Action | records.Noted
    at: _Moment
    reason: kinds.Text | None
    merged_into: _Uuid | None
    dated: _Moment | None = None

    def event(self) -> Event:
        if self.action == "forgotten" and self.reason is None:
            raise ValidationError('history: expected a reason on "forgotten", found none.')
        if self.action == "merged" and self.merged_into is None:
            raise ValidationError('history: expected merged_into on "merged", found none.')
        dated = self.dated if "dated" in self.model_fields_set else self.at
        action, reason = records.as_stored(self.action, self.reason)
        version = _record(records.Version, self)
        return Event(self.uuid, action, self.at, version, reason, self.merged_into, dated)


class _SightingFields(inputs.Input):
    uuid: _Uuid
    session_id: kinds.Name | None
    position: _Position
    at: _Moment
    value: _Value = ""


class _EmbeddingFields(inputs.Input):
    model: kinds.Text
    # Format 1 has none, and one vector for each text.
    dimension: PositiveInt | None = None
    content_crc32: int
    vector: _Base64

    def usable(self, text: str) -> tuple[bytes | None, Model | None]:
        """A text that was edited in the file is embedded again, as is one of an earlier way."""
        is_stale = self.dimension is None and was_embedded_otherwise(text, self.model)
        if is_stale or self.content_crc32 != zlib.crc32(text.encode()):
            return None, None
        size = len(self.vector)
        if self.dimension not in (None, size):
            count, rest = divmod(size, self.dimension or 1)
            if rest or not 0 < count <= MOST_VECTORS or size > MOST_NUMBERS:
                expected = f"up to {MOST_VECTORS} vectors of {self.dimension} bytes"
                raise ValidationError(f"embedding.vector: expected {expected}, found {size} bytes.")
        return self.vector, Model(self.model, self.dimension or size)


class _MemoryLine(_VersionFields):
    uuid: _Uuid
    collection: kinds.Name
    perception_type: records.PerceptionType | None
    key: kinds.Name | None = None
    metadata: kinds.Json
    status: records.Status
    reason: kinds.Text | None
    merged_into: _Uuid | None
    session_id: kinds.Name | None
    position: _Position
    created_at: _Moment
    accessed_at: _Moment
    earlier_accesses: tuple[_Moment, ...] = ()
    history: list[_EventFields]
    sightings: list[_SightingFields]
    embedding: _EmbeddingFields | None
    data: Annotated[Any, PlainValidator(_readable)] | None

    def dossier(self) -> Dossier:
        events = tuple(fields.event() for fields in self.history)
        version = _record(records.Version, self)
        first = {"status": "active", "reason": None, "merged_into": None, "version": version}
        first |= {"first_value": (events[0].version if events else version).value}
        memory = replayed(_record(Memory, self, updated_at=self.created_at, **first), events)
        stated = version, *records.as_stored(self.status, self.reason), self.merged_into
        if (memory.version, memory.status, memory.reason, memory.merged_into) != stated:
            raise ValidationError(
                "history: expected it to lead to the memory's content, context, labels and "
                "status, found that it does not. Import the line as it was, then update the memory."
            )
        if events and (events[0].action != "created" or memory.updated_at <= self.created_at):
            raise ValidationError('history: expected "created" and then later events.')
        if len({event.uuid for event in events}) < len(events):
            raise ValidationError("history: expected a UUID for each event, found one twice.")
        if bool(self.key) != bool(self.value) or (self.key and self.perception_type):
            raise ValidationError("key: expected one on just those facts that have a value.")
        if self.data and not self.perception_type:
            raise ValidationError("data: expected none on a fact, found some.")
        sightings = tuple(_record(records.Sighting, each) for each in self.sightings)
        vector, model = self.embedding.usable(self.content) if self.embedding else (None, None)
        return Dossier(memory, events, sightings, self.data, vector, model, self.earlier_accesses)
