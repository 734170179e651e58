"""`observe`: a frame goes to its collection's `Scene`, and what that changes goes to keys.

A change is a new value of the thing's key, and is written at once. All else waits for the handle's
next other call: the last sighting and the refined position, as an event that replaces the one
before it, and the tracks, as the memory's metadata, from which any handle carries on.
"""

import itertools
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pydantic

from robotmem.calls import learn
from robotmem.calls.changes import change_of
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.history import REFINED, next_event
from robotmem.core.records import Memory
from robotmem.core.things import CONFIRMED, DOUBTFUL, PREFIX, UNCONFIRMED, key_for, spot_of, text_of
from robotmem.core.times import MINUTE, latest_believed
from robotmem.process import no_fork
from robotmem.search.tracking import Group, Scene, Tally, Track
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader, State
from robotmem.store.sql.writer import Writer
from robotmem.sync.purging import Purge

# While frames come and nothing changes, other handles are at most so far behind.
_SAVING_SECONDS = 30.0
# How often a write gives way to another handle's news of the same things.
_ATTEMPTS = 5
# A recorder's name, and the number and the time of its entry.
_Queued = tuple[uuid.UUID, int, int] | None


class _Notes(pydantic.BaseModel, defer_build=True):
    """A thing's metadata. The first of a name also has the candidates and the scatter."""

    value: str
    reach: float
    track: Track
    usual: Tally
    candidates: list[Track] | None = None
    samples: list[tuple[float, float]] = []


def observe(runtime: Runtime, frame: inputs.Frame, queued: _Queued = None) -> results.Observed:
    if not runtime.store.writable:
        runtime.store.require_writable()
    collection = frame.collection or runtime.settings.collection
    if frame.session_id:
        collection = runtime.store.read(partial(learn.open_scope, runtime, frame))[0]
    if (watcher := runtime.watchers.get(collection)) is None:
        watcher = runtime.watchers.setdefault(collection, Watcher(runtime, collection))
        Runtime.watching.add(runtime)
    with no_fork, watcher.lock:
        return watcher.observe(frame, queued)


class Watcher:
    """One handle's scene of one collection, kept level with the store."""

    def __init__(self, runtime: Runtime, collection: str) -> None:
        self.lock = threading.RLock()
        self._runtime, self._collection, self._scene = runtime, collection, Scene()
        self._stored: dict[str, Memory] = {}
        self._state: State | None = None
        self._cursor: Cursor | None = None
        self._dimension = self._latest = 0
        self._saved_at = time.monotonic()
        # By recorder, the last entry that was taken in. One that is tried again counts once.
        self._taken: dict[uuid.UUID, int] = {}

    def observe(self, frame: inputs.Frame, queued: _Queued) -> results.Observed:
        now = queued[2] if queued else self._runtime.now()
        at, scene = now if frame.at is None else frame.at, self._scene
        self._runtime.store.read(partial(self._follow, max(now, at)))
        self._check_positions(frame)
        # Without `at` it is the latest word, whatever the clocks say.
        if self._latest > (now + MINUTE if frame.at is None else latest_believed(max(now, at))):
            scene.turn_back(at)
            self._latest = at
        self._latest = max(self._latest, at)
        doubted = []
        if not queued or self._taken.get(queued[0], -1) < queued[1]:
            self._taken.update([queued[:2]] if queued else [])
            scene.tolerance = frame.tolerance
            doubted = scene.look(frame.detections, frame.looked_at, at)
        is_due = time.monotonic() > self._saved_at + _SAVING_SECONDS
        has_news = scene.changed or scene.dropped or is_due
        changes = self._save(is_due, frame.session_id) if has_news else []
        return {"changes": changes, "unconfirmed": doubted}

    def save(self) -> None:
        """Frames that changed nothing may be lost, so this neither waits long nor fails."""
        if self._scene.unsaved and not no_fork.is_in_a_call():
            with no_fork, self.lock, suppress(StorageError):
                self._save(is_whole=True, timeout=min(1.0, self._runtime.settings.timeout))

    def _check_positions(self, frame: inputs.Frame) -> None:
        dimension = self._dimension
        for place, each in enumerate([*frame.detections, frame.looked_at or {}]):
            found = len(each.get("position", ()))
            if found not in (0, dimension := dimension or found):
                name = f"detections[{place}]" if place < len(frame.detections) else "looked_at"
                raise ValidationError(
                    f'{name}["position"]: expected {dimension} numbers, as the other things in '
                    f"{self._collection!r} have, found {found}."
                )
        if any("position" in each for each in frame.detections):
            self._dimension = dimension

    def _follow(self, now: int, reader: Reader) -> None:
        """Takes in what has been written since the last time, by this handle or any other."""
        cursor, state = reader.cursor(), reader.state()
        if (cursor, state) == (self._cursor, self._state):
            return
        since = self._cursor if state == self._state else None
        news = reader.keys(self._collection, PREFIX, since)
        active = {m.key: m for m in news if m.status == "active" and m.key}
        gone = {m.id for m in news}.union(reader.feed.changes(since).purged if since else ())
        for key, known in list(self._stored.items()) if gone or not since else ():
            if key not in active and (known.id in gone or not since):
                self._scene.remove(key)
                self._scene.dropped.discard(key)
                del self._stored[key]
                self._dimension = 0
        for key, memory in active.items():
            context = memory.version.context
            if type(context.get("name")) is str and "present" in context:
                self._take(key, memory, now)
        if not self._dimension:
            spots = (spot_of(memory.version.context) for memory in self._stored.values())
            self._dimension = next((len(position) for _, position in spots if position), 0)
        self._cursor, self._state = cursor, state

    def _take(self, key: str, memory: Memory, now: int) -> None:
        scene, context = self._scene, memory.version.context
        before, self._stored[key] = self._stored.get(key), memory
        group, notes = scene.group(context), None
        if before and scene.group(before.version.context) is not group:  # A person renamed it.
            scene.remove(key)
        with suppress(pydantic.ValidationError):
            notes = _Notes.model_validate(memory.metadata)
        own = notes.track if notes and notes.value == memory.version.value else None
        # Events of one instant are dated a little apart, and so may be a little ahead.
        seen = now if 0 < memory.last_seen - now < MINUTE else memory.last_seen
        theirs = Track.stored(key, context, seen, own)
        theirs.is_confirmed |= memory.updated_at != memory.created_at
        self._latest = max(self._latest, seen)
        if notes and notes.usual.looks > scene.tally.looks:
            scene.tally = notes.usual
        for sample in notes.samples if notes and not group.scatter.samples else ():
            scene.measure(group, *sample)
        if notes and notes.candidates is not None and (group not in scene.unsaved or not own):
            group.tracks = [track for track in group.tracks if track.key or track in scene.changed]
            group.tracks += notes.candidates
            scene.frames = max([scene.frames, *(each.times[-1][1] for each in notes.candidates)])
        told = [(each.version.value, each.version.content) for each in (before, memory) if each]
        scene.join(group, theirs, is_new_value=told[0] != told[-1])

    def _save(
        self, is_whole: bool, session_id: str | None = None, timeout: float | None = None
    ) -> list[results.Change]:
        """The groups that have changed, or with `is_whole` all that have any news."""
        runtime, scene, now = self._runtime, self._scene, max(self._runtime.now(), self._latest)
        for attempts_left in reversed(range(_ATTEMPTS)):
            runtime.store.read(partial(self._follow, now))
            groups = {scene.group(track.labels) for track in scene.changed}
            groups |= {scene.group(self._stored[key].version.context) for key in scene.dropped}
            groups |= scene.unsaved if is_whole else set()
            self._name_new(groups)
            # A stored one that has only been confirmed needs no new value.
            stored = {t.key for t in scene.changed if t.key in self._stored} - scene.dropped
            new = [t for t, (_, before) in scene.changed.items() if before or t.key not in stored]
            lessons = [self._lesson(track, session_id) for track in new]
            batch = learn.Batch(runtime, lessons, [scene.changed[track][0] for track in new], ())
            work = partial(self._write, groups, batch, is_forced=not attempts_left)
            if (changes := runtime.write(work, timeout)) is not None:
                break
        scene.stored.update((str(track.key), track) for track in new)
        scene.changed, scene.dropped, scene.unsaved = {}, set(), scene.unsaved - groups
        scene.retracted.clear()
        self._saved_at = time.monotonic() if is_whole else self._saved_at
        runtime.store.read(partial(self._follow, now))
        return changes or []

    def _name_new(self, groups: set[Group]) -> None:
        for group in groups:
            taken, numbers = {t.key for t in group.tracks} | self._scene.dropped, itertools.count(1)
            for track in group.tracks:
                while track.key is None and track in self._scene.changed:
                    id_ = str(track.labels["id"]) if group.has_id else None
                    key = key_for(track.labels["name"], id_, next(numbers))
                    track.key = key if id_ or not (key in taken or key in self._stored) else None

    def _lesson(self, track: Track, session_id: str | None) -> inputs.Lesson:
        unsure = DOUBTFUL if self._scene.tally.strays else UNCONFIRMED
        return inputs.Lesson.model_construct(
            insight=text_of(context := track.context()),
            context=context,
            key=track.key,
            category="observation",
            confidence=CONFIRMED if track.is_confirmed else unsure,
            collection=self._collection,
            session_id=session_id,
        )

    def _write(
        self, groups: set[Group], batch: learn.Batch, writer: Writer, is_forced: bool
    ) -> list[results.Change] | None:
        """None if another handle has been first."""
        scene, stored = self._scene, self._stored
        tracks = {t.key: t for group in groups for t in group.tracks if t.key}
        keys = tracks.keys() | scene.dropped
        writer.lock(f"things {self._collection}")
        held = writer.locked_memories([stored[key].id for key in keys if key in stored])
        news = writer.keys(self._collection, PREFIX, self._cursor)
        if not is_forced and any(memory.key in keys for memory in news):
            return None
        before = {m.key: m for m in held if m.status == "active"}
        for stray in [before.pop(key) for key in scene.dropped if key in before]:
            if writer.pruner.has_synced():  # Another store may have confirmed it meanwhile.
                Purge(writer).delete([stray.id], {})
            writer.purger.add([stray.uuid])
        for track, (_, last) in scene.changed.items():
            if last and (memory := before.get(track.key)):
                before[track.key] = _refine(writer, memory, track, *last, track in scene.retracted)
        ids = {result["memory_id"] for result in batch.write(writer)}
        changes = []
        for memory in writer.memories(sorted(ids.union(m.id for m in before.values()))):
            track, old = tracks[str(memory.key)], before.get(memory.key)
            if memory.id in ids:
                at = scene.changed[track][0]
                changes.append(change_of(memory, old.version if old else None, memory.version, at))
            _refine(writer, memory, track, track.context(), track.times[-1][0])
            writer.set_metadata(memory, self._notes(track, memory))
        return sorted(changes, key=lambda change: change["at"])

    def _notes(self, track: Track, memory: Memory) -> dict[str, Any]:
        group = self._scene.group(track.labels)
        notes = _Notes.model_construct(
            value=memory.version.value,
            reach=self._scene.reach(group),
            track=track,
            usual=self._scene.tally,
        )
        if track is next(each for each in group.tracks if each.key):
            notes.candidates = [each for each in group.tracks if not each.key]
            latest = list(group.scatter.samples)[-32:]
            notes.samples = [(float(f"{a:.3g}"), float(f"{b:.3g}")) for a, b in latest]
        return memory.metadata | notes.model_dump(mode="json")


def _refine(
    writer: Writer, memory: Memory, track: Track, context: Any, seen: int, is_false: bool = False
) -> Memory:
    """Says that its value still held at `seen`. One that may yet be dropped gets no event."""
    old = memory.version
    confidence = CONFIRMED if old.confidence in (DOUBTFUL, UNCONFIRMED) else old.confidence
    context = {**context, "since": old.context.get("since")}
    version = replace(old, context=context, confidence=DOUBTFUL if is_false else confidence)
    if not track.is_confirmed or (version == old and seen <= memory.last_seen):
        return memory
    writer.touch({memory.id: seen})
    event = next_event(memory, "updated", seen, version=version, reason=REFINED)
    return writer.change(memory, event)
