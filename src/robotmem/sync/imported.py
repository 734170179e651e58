"""Imported episodes, which two stores may have with different cameras or topics.

Two imports are of one episode if their tables are equal, and so is each video that both have. The
tables give the episode's session its id. An episode with equal tables and other videos gets a
session whose id differs only in its last digits. A part's `metadata["source"]` says what it holds.

A part's UUID follows from what it held at first. So stores may know one part by several UUIDs, and
it is found by its content. They then settle on one of them, and each gains what the other holds.
For the same reason a purge leaves a tombstone that describes the content, by digests.

The readers of format 2 made mistakes. What they read is `unmended`, and gives way to a later
reading of the same table, camera or topic, whether that comes by an import or from another store.
"""

import hashlib
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from robotmem.core import sessions
from robotmem.core.documents import Document, canonical
from robotmem.core.errors import MissingExtraError, ValidationError
from robotmem.core.history import creation, events_toward, replayed
from robotmem.core.payloads import Payload, decode_payload, encode_payload, loaded
from robotmem.core.records import Dossier, Memory, Session
from robotmem.core.series import leaves, value_at
from robotmem.core.video import Video, frames_digest
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

# By camera, the digest of its video, after those of any shorter or misread ones that it replaces.
Videos: TypeAlias = dict[str, list[str]]

# The layout of an episode in one part. That of any other says how it was cut.
WHOLE = "whole"
# Stands for all of a part that is no camera or topic.
TABLE = ""
# How the digest of a video begins that ends before its episode does.
SHORT = "_"
# How that of a video ends as format 2 read it, so that it stands for no video of a later reader.
FORMER = "_2"
TOMBSTONE = re.compile(r"-([-\w]{36})/(\w+)/(\d{1,9})/((?:\w+(?:\+\w+)+,)*)", re.ASCII)
# The layout in a tombstone that covers all parts.
_ALL = "all"
_NAMESPACE = uuid.UUID("5b0c6f0e-6d0b-4c55-9a53-0f8e1f7a2c41")
_DERIVED = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-5[-0-9a-f]{21}")
# So many characters of a session's id depend on the tables alone.
_TABLES = 24


class Contents(NamedTuple):
    """What one part of an episode holds, or held. `holds` names its cameras or topics."""

    session_id: str
    layout: str
    part: int
    holds: frozenset[str]
    videos: Videos
    unmended: frozenset[str] = frozenset()

    @property
    def latest(self) -> dict[str, str]:
        return {camera: each[-1].removesuffix(FORMER) for camera, each in self.videos.items()}

    @property
    def short(self) -> set[str]:
        return {camera for camera, digest in self.latest.items() if digest.startswith(SHORT)}

    @property
    def uuid(self) -> str:
        if self.videos:
            return derived_uuid(self.session_id[:_TABLES], self.latest, self.part)
        return derived_uuid(self.session_id, sorted(self.holds), self.part)

    @property
    def source(self) -> Document:
        held = {"holds": sorted(self.holds), "unmended": sorted(self.unmended)}
        return {"layout": self.layout, "part": self.part, "videos": self.videos, **held}

    @property
    def own_session_id(self) -> str:
        """For where another episode with these tables has the first, after which it sorts."""
        return f"{self.session_id[:_TABLES]}ffff{_digest(self.latest)[:8]}"

    def differences(self, videos: Videos) -> list[str]:
        """The cameras that both have, and whose videos differ."""
        return [
            camera
            for camera, ours in self.videos.items()
            if (theirs := videos.get(camera)) and ours[-1] not in theirs and theirs[-1] not in ours
        ]

    def news_in(self, other: "Contents") -> set[str]:
        """What it has that this lacks, has too short, or has as format 2 read it."""
        longer = {c for c, each in other.videos.items() if each[-1] not in self.videos.get(c, each)}
        mended = self.unmended & (other.holds | {TABLE}) - other.unmended
        return longer | mended | (other.holds - self.holds)

    def grown_by(self, other: "Contents", news: set[str]) -> "Contents":
        known = {c: self.videos.get(c, []) + each for c, each in other.videos.items() if c in news}
        videos = self.videos | {camera: list(dict.fromkeys(each)) for camera, each in known.items()}
        unmended = (self.unmended - news) | (other.unmended & news)
        return self._replace(holds=self.holds | other.holds, videos=videos, unmended=unmended)

    def is_same(self, other: "Contents") -> bool:
        is_same_part = (self.layout, self.part) == (other.layout, other.part)
        return is_same_part and not self.differences(other.videos)


Part: TypeAlias = tuple[Memory, Contents]


def derived_uuid(*names: object) -> str:
    return str(uuid.uuid5(_NAMESPACE, canonical(list(names))))


def topics_layout(topics: Iterable[str]) -> str:
    """Where a long bag is cut depends on its topics, so its parts cannot take in others."""
    return _digest(sorted(topics))


def videos_in(data: Document, cameras: Iterable[str], seconds: float) -> Videos:
    def digest(video: Video) -> str:
        count = max(1, round(seconds * video.fps))
        return SHORT * (len(video) < count) + frames_digest(video, count)

    return {name: [digest(data[name])] for name in cameras if isinstance(data.get(name), Video)}


def file_digest(video: Video) -> str:
    """It needs no PyAV, but tells apart two files with the same frames."""
    return hashlib.sha256(video.data).hexdigest()[:16]


def is_imported(memory: Memory) -> bool:
    """A user's own metadata may have a `source` too, and a line of an export may hold anything."""
    source = memory.metadata.get("source")
    if not (isinstance(source, dict) and _DERIVED.fullmatch(memory.session_id or "")):
        return False
    part, videos = source.get("part"), source.get("videos", {})
    return (
        isinstance(part, int)
        and 0 <= part < 10**9
        and _are_texts([source.get("format"), source.get("layout", WHOLE)], r"\w+")
        and all(_are_texts(source.get(key, []), ".*") for key in ("holds", "unmended"))
        and isinstance(videos, dict)
        and all(each and _are_texts(each, r"\w+") for each in videos.values())
    )


def stored_parts(reader: Reader, session_id: str) -> list[Part]:
    """Of every episode that has the tables of this session's, whatever their status."""
    parts: list[Part] = []
    for memory in filter(is_imported, reversed(reader.procedures_under(session_id[:_TABLES]))):
        # The first of several parts is large, and of format 2 the second tells as much.
        if parts and (after := parts[-1][1]).part == 1 and _is_undescribed(memory):
            told = _contents(memory, lambda: None)
            if (told.part, told.holds) == (0, after.holds):
                parts.append((memory, told._replace(layout=after.layout)))
                continue
        parts.append((memory, _contents(memory, partial(reader.payloads.whole, memory.id))))
    return parts[::-1]


def purged_parts(reader: Reader, session_id: str) -> list[Contents]:
    """As `stored_parts`. Compare their videos with `unnamed` ones."""
    return list(filter(None, map(_described, reader.purged_under(f"-{session_id[:_TABLES]}"))))


def unnamed(videos: Videos) -> Videos:
    """A tombstone holds no word, not even a camera's name."""
    return {_digest(camera): digests for camera, digests in videos.items()}


def tombstones(reader: Reader, memories: Sequence[Memory]) -> list[str]:
    """For a user's purge of these memories, which are still there."""
    names, going = [], {memory.id for memory in memories}
    parts_of = cache(partial(stored_parts, reader))
    for memory in filter(is_imported, memories):
        parts = parts_of(memory.session_id or "")
        own = next(contents for each, contents in parts if each.id == memory.id)
        if all(each.id in going for each, _ in parts if each.session_id == own.session_id):
            own = own._replace(layout=_ALL, part=0)
        videos = "".join(f"{k}+{'+'.join(v)}," for k, v in sorted(unnamed(own.videos).items()))
        # The second finds the episode after its success was corrected in the source.
        for name in (own.session_id, str(memory.metadata["source"].get("motion"))):
            names.append(f"-{name}/{own.layout}/{own.part}/{videos}")
    return list(filter(TOMBSTONE.fullmatch, names))


def covered_by(writer: Writer, tombstone: str) -> list[str]:
    """The UUIDs of the parts that must go, now that this tombstone has come from another store."""
    if not (purged := _described(tombstone)):
        return []
    writer.lock(purged.session_id[:_TABLES])
    parts = stored_parts(writer, purged.session_id)
    for memory, contents in parts:
        if contents.session_id == purged.session_id and _is_other(purged, contents):
            writer.rewrite_imported(_in_own_session(writer, memory, contents))
    return [memory.uuid for memory, contents in parts if _covers(purged, contents)]


def receive(writer: Writer, incoming: Dossier) -> tuple[Dossier | None, bool]:
    """Readies an imported part for a merge by its UUID, or gives None if it is to stay out.

    The part that is the same, if there is one here, gains what `incoming` holds. The second value
    says whether that changed it.
    """
    memory = incoming.memory
    writer.lock((memory.session_id or "")[:_TABLES])
    namesake = writer.memory_by_uuid(memory.uuid)
    place = attrgetter("session_id", "metadata")
    if namesake and (place(namesake) == place(memory) or not is_imported(namesake)):
        return _under(writer, incoming, namesake), False
    theirs = _contents(memory, lambda: incoming.payload)
    parts = stored_parts(writer, theirs.session_id)
    same = [part for part in parts if part[1].is_same(theirs)]
    if namesake and _is_undescribed(namesake, memory):  # Without data, its layout is not known.
        same += [p for p in parts if p[0].id == namesake.id and not p[1].differences(theirs.videos)]
    if not same:
        return _admitted(writer, incoming, theirs, parts), False
    local, ours = min(same, key=lambda p: (p[0].uuid != memory.uuid, p[0].uuid))
    if joined := _joined(writer, local, ours, incoming, theirs):
        return _under(writer, incoming, joined), joined is not local
    apart = _admitted(writer, incoming, theirs, parts)
    return apart and replace(apart, memory=_in_own_session(writer, apart.memory, theirs)), False


def _joined(
    writer: Writer, local: Memory, ours: Contents, incoming: Dossier, theirs: Contents
) -> Memory | None:
    """`local` itself, if it is left as it is. None if the two are too large for one memory."""
    memory, payload = local, None
    if incoming.payload and not writer.payloads.exists(local.id):  # A pull left it behind.
        memory, ours = replace(local, metadata=incoming.memory.metadata), theirs
        payload = incoming.payload
    elif incoming.payload and (news := ours.news_in(theirs)):
        stored = decode_payload(writer.payloads.whole(local.id) or b"")
        brought = decode_payload(loaded(incoming.payload))
        news -= _of_another_source(ours, stored, theirs, brought)
        grown = ours.grown_by(theirs, news)
        metadata = _metadata(local.metadata, incoming.memory.metadata, news, grown.holds)
        changes = {
            key: value
            for key, value in brought.items()
            if (key if key in grown.holds else TABLE) in news
            and _described_as(value, theirs, key) != _described_as(stored.get(key), ours, key)
        }
        if changes or any(told and told != local.metadata.get(k) for k, told in metadata.items()):
            try:
                payload = encode_payload(stored | changes)
            except ValidationError:
                return None
            source = incoming.memory.metadata["source"] | local.metadata["source"] | grown.source
            memory, ours = replace(local, metadata=metadata | {"source": source}), grown
    name = min(local.uuid, incoming.memory.uuid, key=lambda each: (each != ours.uuid, each))
    if name != local.uuid and not (writer.is_purged(name) or writer.memory_by_uuid(name)):
        memory = replace(memory, uuid=name)
    if theirs.session_id > ours.session_id and writer.session(theirs.session_id):
        memory = replace(memory, session_id=theirs.session_id)
    if memory is not local:
        writer.rewrite_imported(memory, payload)
    return memory


def _of_another_source(
    ours: Contents, stored: Document, theirs: Contents, brought: Document
) -> frozenset[str]:
    """What must not be mended, as they may have it from another data set."""

    def numbers(data: Document) -> object:
        table = tuple(data.get(key) for key in stored if key not in ours.holds)
        return encode_payload([each for each in leaves(table) if getattr(each, "ndim", 3) < 3])

    # Format 2 misread no table but for its pictures, and no stamp. Where they differ, the episode
    # was renumbered or corrected, or the bag is cut elsewhere.
    stamps = [
        [value_at(data, [each, "stamps"]) for data in (stored, brought)] for each in ours.holds
    ]
    is_recut = any(len({len(each) for each in pair if each is not None}) > 1 for pair in stamps)
    if ours.unmended and (is_recut or numbers(stored) != numbers(brought)):
        return ours.unmended
    return frozenset(
        camera
        for camera in ours.unmended - ours.videos.keys()
        if isinstance(video := stored.get(camera), Video)
        and file_digest(video) not in theirs.videos.get(camera, ())
    )


def _described_as(value: object, contents: Contents, key: str) -> object:
    """Equal for equal values, and for two files with the same frames."""
    if isinstance(value, Video):
        return contents.latest.get(key) or value.data, value.shape
    return encode_payload([value])


def _metadata(ours: Document, theirs: Document, news: set[str], holds: frozenset[str]) -> Document:
    """Dicts are by camera, topic or series. Each entry comes from the side whose data counts."""

    def entries(side: Document, key: str, of_news: bool) -> Document:
        told = side[key] if isinstance(side.get(key), dict) else {}
        owners = {k: next((h for h in holds if f"{k}.".startswith(f"{h}.")), TABLE) for k in told}
        return {k: told[k] for k, owner in owners.items() if (owner in news) == of_news}

    joined = ours | theirs if TABLE in news else dict(ours)
    for key in (key for key, value in joined.items() if isinstance(value, dict)):
        joined[key] = entries(ours, key, False) | entries(theirs, key, True)
    if "missing" in joined:
        lacking = dict.fromkeys([*ours.get("missing", ()), *theirs.get("missing", ())])
        joined["missing"] = [camera for camera in lacking if camera not in holds]
    return joined | {"source": ours["source"]}


def _under(writer: Writer, incoming: Dossier, local: Memory) -> Dossier:
    """As news of `local`. A memory is created once, so that event is the one of this store."""
    events = incoming.events
    if events and events[0].action == "created":
        events = (*(writer.histories.events(local.id) or [creation(local)])[:1], *events[1:])
    return replace(incoming, memory=replace(incoming.memory, uuid=local.uuid), events=events)


def _admitted(
    writer: Writer, incoming: Dossier, theirs: Contents, parts: list[Part]
) -> Dossier | None:
    """A part that is new here."""
    purged = purged_parts(writer, theirs.session_id)
    if any(_covers(each, theirs) for each in purged):
        return None
    # Format 2 named a part by its cameras alone, and its tombstones say no more.
    former = theirs._replace(videos={}).uuid
    if not (parts or purged) and former != incoming.memory.uuid and writer.is_purged(former):
        writer.purger.add([incoming.memory.uuid])
        return None
    for place, (local, ours) in enumerate(parts):
        if local.uuid == incoming.memory.uuid:  # Two stores have added different videos to it.
            if not (incoming.events or incoming.payload):
                return None
            incoming = _with_history(writer, incoming, local, theirs.uuid)
            if not writer.mentioned([ours.uuid]):
                parts[place] = replace(local, uuid=ours.uuid), ours
                writer.rewrite_imported(parts[place][0])
    beside = [part for part in parts if part[1].session_id == theirs.session_id]
    rivals = [part for part in beside if part[1].differences(theirs.videos)]
    is_taken = any(p.session_id == theirs.session_id and _is_other(p, theirs) for p in purged)
    if rivals and not is_taken:  # Two stores gave them one session. All decide alike who leaves.
        names = theirs.own_session_id, rivals[0][1].own_session_id
        their_rank, our_rank = ((bool(writer.session(name)), name) for name in names)
        is_taken = their_rank > our_rank
    if is_taken:
        return replace(incoming, memory=_in_own_session(writer, incoming.memory, theirs))
    for local, ours in rivals:
        writer.rewrite_imported(_in_own_session(writer, local, ours))
    if rivals:
        _label(writer, theirs.session_id, incoming.memory)
    earlier = [local for local, ours in beside if not rivals and ours.layout != theirs.layout]
    return _changed_like(writer, incoming, earlier)


def _with_history(writer: Writer, incoming: Dossier, local: Memory, name: str) -> Dossier:
    """Under a new UUID. It came without the events that it shares with `local`."""
    memory, news = replace(incoming.memory, uuid=name), incoming.events
    known = writer.histories.events(local.id) or [creation(local)]
    shared = [e for e in known if (e.at < news[0].at if news else e.at <= memory.updated_at)]
    events = [replace(e, uuid=name) if e.action == "created" else e for e in (*shared, *news)]
    return replace(incoming, memory=memory, events=tuple(events) if events[1:] else ())


def _in_own_session(writer: Writer, memory: Memory, contents: Contents) -> Memory:
    """That session begins as a copy of the one that `memory` is in."""
    session_id = contents.own_session_id
    erased = Session(session_id, memory.collection, {}, memory.created_at)
    shared = replace(writer.session(contents.session_id) or erased, id=session_id)
    if not (own := writer.session(session_id) or writer.add_session(shared)).ending:
        if shared.ending:
            writer.end_session(own, shared.ending)
        writer.relabel_session(replace(shared, key=own.key))
        _label(writer, session_id, memory)
    writer.has_own_news = True
    writer.reserve_position(session_id, memory.position)
    return replace(memory, session_id=session_id)


def _label(writer: Writer, session_id: str, memory: Memory) -> None:
    """Gives a session the labels of this part's source, unless a user has given it others."""
    session, labels = writer.session(session_id), memory.metadata["source"].get("labels")
    if session and isinstance(labels, dict) and not any(session.context_stamp):
        writer.relabel_session(sessions.joined(replace(session, context=labels), session))


def _changed_like(reader: Reader, incoming: Dossier, earlier: list[Memory]) -> Dossier:
    """Further topics that take parts of their own are forgotten or reworded as their bag is."""
    if incoming.events or not earlier or not (events := reader.histories.events(earlier[0].id)):
        return incoming
    goal = memory = incoming.memory
    if (content := earlier[0].version.content) != events[0].version.content:
        goal = replace(goal, version=replace(goal.version, content=content))
    if all(each.status == "forgotten" for each in earlier):
        goal = replace(goal, status="forgotten", reason=earlier[0].reason)
    if not (changes := events_toward(memory, goal)):
        return incoming
    changed, history = replayed(memory, changes), (creation(memory), *changes)
    return replace(incoming, memory=changed, events=history, vector=None, derived=None)


def _contents(memory: Memory, read: Callable[[], Payload | None]) -> Contents:
    source = memory.metadata["source"]
    holds, layout = frozenset(source.get("holds", ())), source.get("layout", WHOLE)
    unmended = frozenset(source.get("unmended", () if "layout" in source else {*holds, TABLE}))
    told = Contents(
        memory.session_id or "", layout, source["part"], holds, source.get("videos", {}), unmended
    )
    if "layout" in source:
        return told
    # Format 2 kept no layout and no digests. A video in several parts passes for any other.
    facts = memory.version.context.get("trajectory")
    facts = facts if isinstance(facts, dict) else {}
    is_bag = source["format"] == "rosbag"
    if told.part:
        steps = first // told.part if isinstance(first := facts.get("first_step"), int) else 0
        return told._replace(layout=topics_layout(told.holds) if is_bag else str(steps))
    if not (payload := read()) or not isinstance(data := decode_payload(loaded(payload)), dict):
        return told
    if is_bag:
        steps = sum(len(topic.get("_stamps", topic.get("stamps"))) for topic in data.values())
    else:
        table = {key: each for key, each in data.items() if key not in told.holds}
        series = leaves((data.get("actions"), table))
        steps = next((len(each) for each in series if getattr(each, "ndim", 0)), 0)
    if isinstance(total := facts.get("steps"), int) and 0 < steps < total:
        return told._replace(layout=topics_layout(told.holds) if is_bag else str(steps))
    try:
        seconds = steps / (memory.metadata.get("fps") or 1)
        videos = videos_in(data, told.holds, seconds)
        return told._replace(videos={c: [digest + FORMER] for c, (digest,) in videos.items()})
    except MissingExtraError:
        return told._replace(videos={c: [file_digest(data[c])] for c in told.holds})


def _is_undescribed(*memories: Memory) -> bool:
    return any("layout" not in memory.metadata["source"] for memory in memories)


def _described(tombstone: str) -> Contents | None:
    if not (found := TOMBSTONE.fullmatch(tombstone)):
        return None
    cameras = (each.split("+") for each in found[4].split(",")[:-1])
    videos = {camera: digests for camera, *digests in cameras}
    return Contents(found[1], found[2], int(found[3]), frozenset(), videos)


def _is_other(purged: Contents, contents: Contents) -> bool:
    return bool(purged.differences(unnamed(contents.videos)))


def _covers(purged: Contents, contents: Contents) -> bool:
    is_same_part = (purged.layout, purged.part) == (contents.layout, contents.part)
    return (purged.layout == _ALL or is_same_part) and not _is_other(purged, contents)


def _are_texts(value: object, pattern: str) -> bool:
    return isinstance(value, list) and all(
        isinstance(each, str) and re.fullmatch(pattern, each, re.ASCII | re.DOTALL)
        for each in value
    )


def _digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:16]
