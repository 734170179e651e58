"""A data set's episodes as records, which go in as those of another store would."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from robotmem.core import inputs, results
from robotmem.core.clocks import earliest_believed
from robotmem.core.documents import Document, parse_document
from robotmem.core.errors import RobotMemWarning, StorageError, ValidationError
from robotmem.core.labels import Given, labelled
from robotmem.core.payloads import decode_payload
from robotmem.core.progress import Progress
from robotmem.core.records import Dossier, Ending, Item, Memory, Session, Sighting, Version
from robotmem.formats import library
from robotmem.formats.episodes import Episode, Job, Note, Part
from robotmem.replication.editions import derived_uuid, holdings, part_uuid
from robotmem.replication.intake import Intake
from robotmem.runtime import Runtime

_MISSING_SHOWN = 3


def import_data(
    runtime: Runtime, name: str, path: Path, topics: Sequence[str] | None, progress: Progress
) -> results.ImportedData:
    read = library(name, "reading").read
    runtime.store.require_writable()
    records = _Records(runtime, name)
    job = Job(path, topics, progress, records.held, records.stored)
    intake = Intake(runtime)
    try:
        intake.take(item for episode in read(job) for item in records.of(episode))
    except (StorageError, ValidationError) as error:
        kept = "What came before it is kept, and importing again adds the rest."
        raise type(error)(f"{error} {kept if intake.news else 'Nothing was imported.'}") from error
    imported = intake.finish()
    # To end a session that it has just opened is no change.
    imported["sessions_changed"] = max(0, imported["sessions_changed"] - imported["sessions_added"])
    if missing := list(job.missing):
        more = f", and {len(missing) - _MISSING_SHOWN:,} more" * (len(missing) > _MISSING_SHOWN)
        warnings.warn(
            f"Missing from {path}: {', '.join(missing[:_MISSING_SHOWN])}{more}. The rest is "
            'imported. The result (--json) has all under "missing". A later import adds them.',
            RobotMemWarning,
            stacklevel=4,
        )
    return {**imported, "missing": missing}


class _Records:
    def __init__(self, runtime: Runtime, format_name: str) -> None:
        self._store, self._format = runtime.store, format_name
        self._collection = runtime.settings.collection
        self._now = runtime.now()
        rate = runtime.store.read(lambda reader: reader.rate(self._collection))
        self._rate = rate.changed(runtime.settings.decay_rate, runtime.now()).value

    def held(self, fingerprint: str) -> frozenset[str]:
        return frozenset(name for part in self._parts(fingerprint) for name in holdings(part) or ())

    def stored(self, fingerprint: str) -> Document:
        ids = [part.id for part in self._parts(fingerprint)]
        payload = self._store.read(lambda r: r.payloads.whole(ids[0])) if len(ids) == 1 else None
        return decode_payload(payload) if payload else {}

    def of(self, episode: Episode) -> Iterator[Item]:
        """The session ends last, so one that a kill has cut short is seen to be open."""
        context = parse_document({"format": self._format} | episode.labels, "labels")
        session_id = self._session_id(episode.fingerprint)
        session = Session(session_id, self._collection, context, episode.start)
        yield session
        types: Counter[str] = Counter()
        categories: Counter[str] = Counter()
        said: dict[tuple[str, str], Memory] = {}
        for position, entry in enumerate(episode.entries, 1):
            if isinstance(entry, Part):
                dossier = self._part(session, position, episode, entry, types["perception"])
            else:
                dossier = _note(session, position, entry, said)
            if not dossier.sightings:
                types[dossier.memory.type] += 1
                categories.update(filter(None, [dossier.memory.version.category]))
            # A source without believable dates ages from its import, for decay and for `prune`.
            if dossier.memory.accessed_at < earliest_believed(self._now):
                dossier = replace(dossier, memory=replace(dossier.memory, accessed_at=self._now))
            yield dossier
        summary = {"memory_count": types.total(), "by_type": types, "by_category": categories}
        result = {
            "summary": parse_document(summary, "summary"),
            "consolidated": {"merged_groups": 0, "superseded_count": 0, "compression_ratio": 0.0},
            "decayed_count": 0,
            "related": [],
        }
        score = None if (success := episode.facts["success"]) is None else float(success)
        yield replace(session, ending=Ending(episode.end, score, self._rate, result))

    def _part(
        self, session: Session, position: int, episode: Episode, part: Part, number: int
    ) -> Dossier:
        source: Document = {"format": self._format, "part": number}
        if episode.holds is not None:
            source["holds"] = sorted(episode.holds)
        seen = inputs.Perception.parse(
            description=episode.task,
            perception_type="procedural",
            data=part.data,
            metadata=episode.metadata | {"names": part.names, "source": source},
            context={"trajectory": episode.facts | {"first_step": part.first_step}},
        )
        version = labelled(seen.description, seen.context, Given(), is_fact=False)
        uuid = part_uuid(session.id, episode.holds or (), number)
        memory = _memory(uuid, session, position, version, part.at)
        memory = replace(memory, perception_type="procedural", metadata=seen.metadata)
        return Dossier(memory, (), (), seen.data, None, None)

    def _session_id(self, fingerprint: str) -> str:
        return derived_uuid(self._collection, self._format, fingerprint)

    def _parts(self, fingerprint: str) -> list[Memory]:
        found = self._store.read(lambda r: r.procedures_in(self._session_id(fingerprint)))
        return [memory for memory in found if holdings(memory) is not None]


def _note(
    session: Session, position: int, note: Note, said: dict[tuple[str, str], Memory]
) -> Dossier:
    """A message that was logged before is a sighting, as a lesson that is learned again is."""
    uuid, key = derived_uuid(session.id, note.name), (note.text, str(note.context))
    if first := said.get(key):
        again = Sighting(uuid, session.id, position, note.at)
        return Dossier(first, (), (again,), None, None, None)
    version = labelled(note.text, note.context, Given(), is_fact=True)
    said[key] = _memory(uuid, session, position, version, note.at)
    return Dossier(said[key], (), (), None, None, None)


def _memory(uuid: str, session: Session, position: int, version: Version, at: int) -> Memory:
    return Memory(uuid, session.collection, None, version, {}, session.id, position, at, at, at)
