"""Importing data sets into a store, from the readers of `formats`.

An import makes records of a data set's episodes, which go in as those of another store would. It
adds, and never deletes. `sync.imported` says when two episodes are the same.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from robotmem import formats
from robotmem.calls.end_session import summary_of
from robotmem.calls.intake import Intake
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.documents import Document, parse_document
from robotmem.core.errors import StorageError, ValidationError, warn
from robotmem.core.labels import labelled
from robotmem.core.payloads import decode_payload
from robotmem.core.progress import Progress
from robotmem.core.records import Dossier, Ending, Item, Memory, Session, Sighting, Version
from robotmem.core.times import earliest_believed
from robotmem.core.video import frames_digest
from robotmem.formats.episodes import Episode, Job, Note, Part, in_parts, motion_of, part_steps
from robotmem.formats.videos import begin_alike, cut
from robotmem.store.contract import repeatable
from robotmem.store.episodes import column_order
from robotmem.store.sql.reader import Reader
from robotmem.sync import imported
from robotmem.sync.imported import FORMER, WHOLE, Contents, Videos, derived_uuid

_Parts = list[imported.Part]
_MOST_SHOWN = 3
_WARNINGS = {
    "missing": ("Missing from", "The rest is imported. A later import adds them."),
    "left_out": ("Left out of", "The rest is imported."),
    "not_applied": ("Not applied from", "An import does not change what is stored."),
}


def import_data(
    runtime: Runtime, name: str, path: Path, topics: Sequence[str] | None, progress: Progress
) -> results.ImportedData:
    read = formats.reader(name)
    runtime.store.require_writable()
    records = _Records(runtime, name)
    job = Job(path, topics, progress, records.held_topics, records.column_order)
    intake = Intake(runtime)
    try:
        intake.take(item for episode in read(job) for item in records.of(episode))
    except (StorageError, ValidationError) as error:
        kept = "What came before it is kept, and importing again adds the rest."
        raise type(error)(f"{error} {kept if intake.news else 'Nothing was imported.'}") from error
    counts = intake.finish()
    # To end a session that it has just opened is no change.
    counts["sessions_changed"] = max(0, counts["sessions_changed"] - counts["sessions_added"])
    told: Any = {"missing": list(job.missing), "left_out": list(job.left_out)}
    told["not_applied"] = records.not_applied
    for key, (heading, advice) in _WARNINGS.items():
        if texts := told[key]:
            more = [f"and {len(texts) - _MOST_SHOWN:,} more"] * (len(texts) > _MOST_SHOWN)
            shown = "; ".join(texts[:_MOST_SHOWN] + more)
            warn(f'{heading} {path}: {shown}. {advice} The result (--json) has all under "{key}".')
    return {**counts, **told}  # type: ignore[typeddict-item]


class _Records:
    """Makes the records of one import, an episode at a time, in view of what the store has."""

    _episode: Episode

    def __init__(self, runtime: Runtime, format_name: str) -> None:
        self._store, self._read, self._format = runtime.store, runtime.store.read, format_name
        self._collection, self._now = runtime.settings.collection, runtime.now()
        rate = self._read(lambda reader: reader.rate(self._collection))
        self._rate = rate.changed(runtime.settings.decay_rate, self._now).value
        self.not_applied: list[str] = []

    @repeatable
    def held_topics(self, fingerprint: str) -> dict[frozenset[str], bool]:
        found: dict[frozenset[str], bool] = {}
        with self._store.snapshot() as reader:
            session = reader.session(session_id := self._name(fingerprint))
            for part, held in imported.stored_parts(reader, session_id):
                is_whole = session and session.ending and held.layout == WHOLE
                if is_whole and reader.payloads.exists(part.id):
                    misread = held.holds & held.unmended
                    found |= {held.holds - misread: True, misread: False}
                else:
                    found[held.holds] = False
        return found

    def column_order(self, path: str, names: Sequence[str]) -> list[str]:
        return self._read(lambda reader: column_order(reader, self._collection, path, names))

    def of(self, episode: Episode) -> Iterator[Item]:
        """The session ends last, so one that a kill has cut short is seen to be open."""
        self._episode, data = episode, episode.data if isinstance(episode.data, dict) else {}
        parts = self._parts(session_id := self._name(episode.fingerprint))
        own = Contents(session_id, WHOLE, 0, episode.holds, self._videos(data, parts))
        motion = self._name(motion_of(episode, data, episode.holds)) if data else None
        own, same = self._recognised(own, parts)
        if not same and motion and episode.facts["success"] is not None:
            own, same = self._recognised(own, self._before_correction(motion))
        purged = self._read(partial(imported.purged_parts, session_id=own.session_id))
        if same:
            own = own._replace(session_id=same[0][1].session_id)
            if purged and not data and own.holds not in [c.holds for _, c in same]:
                return  # Further topics of a bag would bring back the stretch that was purged.
        elif self._read(partial(_was_purged, own, motion, bool(parts), purged)):
            return
        elif any(c.session_id == own.session_id for c in (*purged, *(c for _, c in parts))):
            own = own._replace(session_id=own.own_session_id)

        labels = parse_document({"format": self._format} | episode.labels, "labels")
        known = self._read(lambda reader: reader.session(own.session_id))
        session = known or Session(own.session_id, self._collection, labels, episode.start)
        if same:
            self._compare_success(session, same[0][0])
        if not known:
            yield session
        source: Document = {"format": self._format} | ({"motion": motion} if motion else {})
        source |= {"labels": labels} if own.videos else {}
        kinds = {}
        for dossier in self._dossiers(session, own, same, source):
            memory, kind = dossier.memory, dossier.memory.perception_type
            kinds[kind or memory.uuid] = kind, memory.version.category, 1  # All parts count once.
            # A source without believable dates ages from its import, for decay and for `prune`.
            if memory.accessed_at < earliest_believed(self._now):
                dossier = replace(dossier, memory=replace(memory, accessed_at=self._now))
            yield dossier
        if not session.ending:
            yield replace(session, ending=self._ending(episode, summary_of(kinds.values())))

    def _name(self, fingerprint: str) -> str:
        return derived_uuid(self._collection, self._format, fingerprint)

    def _parts(self, session_id: str) -> _Parts:
        return self._read(partial(imported.stored_parts, session_id=session_id))

    def _data(self, memory_id: int) -> Document:
        payload = self._read(lambda reader: reader.payloads.whole(memory_id))
        return decode_payload(payload) if payload else {}

    def _report(self, memory: Memory, text: str) -> None:
        name = self._episode.labels["episode"]
        self.not_applied.append(f"episode {name} (memory {memory.id}) {text}")

    def _videos(self, data: Document, parts: _Parts) -> Videos:
        """Each digest follows those by which a store may know what format 2 made of that video."""
        episode = self._episode
        former, seconds = data | episode.former_videos, (episode.end - episode.start) / 1e6
        videos = imported.videos_in(data, episode.holds, seconds)
        misread = videos | imported.videos_in(episode.former_videos, videos, seconds)
        misread = {camera: [digest + FORMER] for camera, (digest,) in misread.items()}
        for memory, theirs in parts:
            stored = self._data(memory.id) if theirs.unmended & videos.keys() else {}
            for camera in filter(stored.get, sorted(videos.keys() & theirs.unmended)):
                old, first = stored[camera], theirs.part and theirs.part * int(theirs.layout)
                new = cut(former[camera], first, first + len(old))
                if new and frames_digest(new, len(new)) == frames_digest(old, len(new)):
                    misread[camera].append(imported.file_digest(old))
                elif not theirs.videos:
                    self._report(memory, f"has other frames for {camera} here")
        return {camera: misread[camera] + own for camera, own in videos.items()}

    def _recognised(self, own: Contents, parts: _Parts) -> tuple[Contents, _Parts]:
        """What is to be imported of an episode, and those of `parts` that are of the same one."""

        def unlikeness(part: imported.Part) -> tuple[bool, bool]:
            dataset = part[0].metadata["source"].get("labels", {}).get("dataset")
            return bool(part[1].differences(own.videos)), dataset != self._episode.labels["dataset"]

        for memory, theirs in sorted(parts, key=unlikeness):
            if (videos := self._reconciled(own, memory, theirs)) is not None:
                holds = own.holds - (own.videos.keys() - videos.keys())
                same = [part for part in parts if part[1].session_id == theirs.session_id]
                return own._replace(holds=holds, videos=videos), same
        return own, []

    def _reconciled(self, own: Contents, memory: Memory, theirs: Contents) -> Videos | None:
        """The videos to import, where they differ from the stored ones only by a repair."""
        videos, cameras = dict(own.videos), theirs.differences(own.videos)
        if not cameras:
            return videos
        if theirs.layout != WHOLE or not {*cameras} <= own.short | theirs.short:
            return None
        stored, data = self._data(memory.id), self._episode.data
        if not isinstance(data, dict) or not stored:
            return None
        if any(len(stored[camera]) == len(data[camera]) for camera in cameras):
            return None
        if unlike := [c for c in cameras if not begin_alike(stored[c], data[c])]:
            session = self._read(lambda reader: reader.session(theirs.session_id))
            if not session or session.context.get("dataset") != self._episode.labels["dataset"]:
                return None
            text = f"has a video of another length with other frames for {', '.join(unlike)}"
            self._report(memory, text)
        for camera in cameras:
            if camera in unlike or len(data[camera]) < len(stored[camera]):
                del videos[camera]
            else:
                videos[camera] = theirs.videos[camera] + videos[camera]
        return videos

    def _before_correction(self, motion: str) -> _Parts:
        """Of the episodes that differ from this one only in their series of success."""
        sessions = [session_id for _, session_id in self._by_motion.get(motion, ())]
        episode, label = self._episode, self._episode.labels["episode"]
        for memory_id, session_id in self._by_motion.get((label, episode.end), ()):
            cameras = {name for _, contents in self._parts(session_id) for name in contents.holds}
            if self._name(motion_of(episode, self._data(memory_id), cameras)) == motion:
                sessions.append(session_id)
        parts = [part for session_id in sessions for part in self._parts(session_id)]
        return [part for part in parts if part[1].session_id in sessions]

    @cached_property
    @repeatable
    def _by_motion(self) -> dict[Any, list[tuple[int, str]]]:
        """Ids of first parts and sessions. Those of format 2 go by their number and length."""
        found = defaultdict(list)
        with self._store.snapshot() as reader:
            for memory in filter(imported.is_imported, reader.procedures_of(self._collection)):
                source, session_id = memory.metadata["source"], str(memory.session_id)
                if source["part"] or source["format"] != self._format:
                    continue
                key: Any = str(source.get("motion", ""))
                if not key and (session := reader.session(session_id)):
                    label, ending = session.context.get("episode"), session.ending
                    key = (label, ending and ending.at) if isinstance(label, int | str) else None
                found[key].append((memory.id, session_id))
        return found

    def _compare_success(self, session: Session, memory: Memory) -> None:
        """A source that says what it said before is no news, whatever a user has decided since."""
        events = self._read(lambda reader: reader.histories.events(memory.id))
        facts = (events[0].version if events else memory.version).context.get("trajectory", {})
        success, ending = self._episode.facts["success"], session.ending
        score, stored = ending and ending.outcome_score, facts.get("success")
        if success not in (None, score, stored):
            mend = f'update_session("{session.id}", {success:d}) would correct'
            text = f"has success={success} in the source and {stored} here, which {mend}"
            self._report(memory, text)

    def _dossiers(
        self, session: Session, own: Contents, same: _Parts, source: Document
    ) -> Iterator[Dossier]:
        episode = self._episode
        entries, steps, number = episode.data, episode.facts["steps"], 0
        if isinstance(entries, dict):
            layout = same[0][1].layout if same else None
            stored = steps if layout == WHOLE else int(layout or 0)
            if not (size := part_steps(entries, steps, stored)):
                return self._report(same[0][0], "has more video than its parts can take")
            own = own._replace(layout=WHOLE if size >= steps else str(size))
            entries = in_parts(entries, steps, size, episode.names)
        said: dict[tuple[str, str], Memory] = {}
        for position, entry in enumerate(entries, 1):
            if isinstance(entry, Note):
                yield from self._note(session, position, entry, said)
                continue
            if entry.ends_early and any(own.holds & theirs.unmended for _, theirs in same):
                text = "needs more parts for its depth images. Import it into another collection"
                return self._report(same[0][0], text)
            if entry.is_of_a_long_bag:
                own = own._replace(layout=imported.topics_layout(own.holds))
            own, number = own._replace(part=number), number + 1
            known = next((memory for memory, contents in same if contents.is_same(own)), None)
            # A part that an ended episode lacks was purged. Those of a bag go by their UUIDs.
            if known or not (same and session.ending and isinstance(episode.data, dict)):
                uuid = known.uuid if known else own.uuid
                yield _part(uuid, session, position, episode, entry, source | own.source)
        return None

    def _note(
        self, session: Session, position: int, note: Note, said: dict[tuple[str, str], Memory]
    ) -> Iterator[Dossier]:
        """A message that was logged before is a sighting, as a lesson that is learned again is."""
        uuid, key = derived_uuid(session.id, note.name), (note.text, str(note.context))
        if first := said.get(key):
            again = Sighting(uuid, session.id, position, note.at)
            yield Dossier(first, (), (again,), None, None, None)
            return
        copies = [derived_uuid(session.id, name) for name in note.copies]
        if not copies or not self._read(lambda reader: reader.purger.among(copies)):
            version = labelled(note.text, note.context, is_fact=True)
            said[key] = _memory(uuid, session, position, version, note.at)
            yield Dossier(said[key], (), (), None, None, None)

    def _ending(self, episode: Episode, summary: results.Summary) -> Ending:
        result = {
            "summary": summary,
            "consolidated": {"merged_groups": 0, "superseded_count": 0, "compression_ratio": 0.0},
            "decayed_count": 0,
            "related": [],
        }
        score = None if (success := episode.facts["success"]) is None else float(success)
        score = score if episode.score is None else episode.score
        return Ending(episode.end, score, self._rate, result)


def _was_purged(
    own: Contents, motion: str | None, has_others: bool, purged: list[Contents], reader: Reader
) -> bool:
    """Of an episode that the store has no part of. It may have others with equal tables."""
    unnamed = own._replace(videos=imported.unnamed(own.videos))
    for each in purged + (imported.purged_parts(reader, motion) if motion else []):
        # A repair makes a short video whole, and that is still the purged episode.
        if {*each.differences(unnamed.videos)} <= each.short ^ unnamed.short:
            return True
    if has_others or purged:
        return False
    # A tombstone of format 2 names the cameras or topics. For any others, an empty session tells.
    session = reader.session(own.session_id)
    is_emptied = session and session.ending and not reader.pruner.has_pruned()
    is_named = reader.is_purged(own._replace(videos={}).uuid)
    return is_named or bool(is_emptied and reader.survey.counts()["purged"])


def _part(
    uuid: str, session: Session, position: int, episode: Episode, part: Part, source: Document
) -> Dossier:
    seen = inputs.Perception.parse(
        description=episode.task,
        perception_type="procedural",
        data=part.data,
        metadata=episode.metadata | {"names": part.names, "source": source},
        context={"trajectory": episode.facts | {"first_step": part.first_step}},
    )
    version = labelled(seen.description, seen.context, is_fact=False)
    memory = _memory(uuid, session, position, version, part.at)
    memory = replace(memory, perception_type="procedural", metadata=seen.metadata)
    return Dossier(memory, (), (), seen.data, None, None)


def _memory(uuid: str, session: Session, position: int, version: Version, at: int) -> Memory:
    return Memory(uuid, session.collection, None, version, {}, session.id, position, at, at, at)
