"""Changing records. The rules for when to are in `calls`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import TypeVar

from robotmem.core.decay import Rate
from robotmem.core.derived import Derived, derive
from robotmem.core.documents import Document, dumps
from robotmem.core.errors import StorageError
from robotmem.core.history import REFINED, applied, creation, next_event, restatements
from robotmem.core.labels import NO_LABELS, revised
from robotmem.core.payloads import Payload
from robotmem.core.records import Ending, Event, Memory, Model, Session, Sighting, Version
from robotmem.core.sessions import EPISODE_FLAG, flags_in, has_succeeded, with_flags
from robotmem.core.times import ACCESS_PERIOD
from robotmem.store.sql.connection import Connection, Cursor, Parameters
from robotmem.store.sql.parts import first_step, may_follow
from robotmem.store.sql.purger import Purger
from robotmem.store.sql.reader import Reader, State
from robotmem.store.sql.tables import VERSION, VERSION_COLUMNS, version_row

_Result = TypeVar("_Result")
_SESSION_KEY = "(SELECT key FROM sessions WHERE id = ?)"
_SEEN_AT = "last_seen = CASE WHEN last_seen < ?1 THEN ?1 ELSE last_seen END"


class Writer(Reader):
    """A row's `revision` moves with every change, and `edited` with all but accesses."""

    def __init__(self, db: Connection, state: State | None = None) -> None:
        super().__init__(db, state)
        if super().state().version != VERSION:
            raise StorageError(
                "Another version of robotmem has upgraded the store since it was opened. "
                "Nothing was written. Open it again."
            )
        self.is_pulling = False
        # Whether it has written what the store that it takes records from may lack.
        self.has_own_news = False
        # By session key: the positions that are reserved and not used yet, and how many were.
        self._positions: dict[int, tuple[Iterator[int], int]] = {}
        self.purger = Purger(db)
        # The memories that it has written, and that may be or have been parts of an episode.
        self._parts: set[int] = set()

    def run(self, work: "Callable[[Writer], _Result]") -> _Result:
        """Does a transaction's work, and then links the parts of the episodes that it changed."""
        result = work(self)
        if (changed := self._parts | self.purger.loosened) and (ids := self.parts.around(changed)):
            moved = self.parts.link(self.locked_memories(ids))
            # That is no news for another store, so no revision tells the caches of it.
            if unwritten := set(moved) - self._parts:
                self.feed.next_generation(unwritten)
        return result

    def state(self) -> State:
        """Another writer may give the store its first model. To change it, one must be alone."""
        if self._state and not self._state.model:
            self._state = None
        return super().state()

    def lock(self, *names: str) -> None:
        """Call it before reading what a write depends on. Some backends run writers at once."""
        self.db.lock(names)

    def locked_memories(self, ids: Sequence[int]) -> list[Memory]:
        """These memories, which no other writer can change until this transaction ends."""
        self.lock(*(memory.uuid for memory in self.memories(ids)))
        return self.memories(ids)

    def lock_claims(self, claim_keys: Iterable[int]) -> None:
        """No other writer can add a fact with one of these claims until this transaction ends."""
        self.lock(*(f"claim {key}" for key in claim_keys))

    def locked_rivals(self, derived: Derived) -> list[tuple[Memory, bytes | None]]:
        """No other writer can add to them, change or purge them until this transaction ends."""
        if derived.claim_key is None:
            return []
        self.lock_claims([derived.claim_key])
        locked: set[str] = set()
        while True:
            found = self.rivals(derived.claim_key, derived.cause_key)
            if not (fresh := {memory.uuid for memory, _ in found} - locked):
                return found
            self.lock(*fresh)
            locked.update(fresh)

    def claim_groups(self, session: Session) -> Iterator[tuple[list[int], set[int]]]:
        """No other session can see these facts until this transaction ends."""
        if ids := [i for group, _ in super().claim_groups(session) for i in group]:
            self.locked_memories(ids)
            yield from super().claim_groups(session)

    def add_session(self, session: Session) -> Session:
        """Without its ending and its later labels."""
        start = session.id, session.collection, session.context, session.started_at
        sql = f"""INSERT INTO sessions (id, collection, context, started_at, revision, pulled)
            VALUES (?, ?, ?, ?, ?, {self.is_pulling:d}) RETURNING key"""
        row = (*start[:2], dumps(session.context), session.started_at, self.db.revision())
        return Session(*start, key=self.db.value(sql, row))

    def end_session(self, session: Session, ending: Ending) -> None:
        values = {"ended_at": ending.at, "outcome_score": ending.outcome_score}
        rate = {"decay_rate": ending.decay_rate, "rate_set_at": ending.rate_set_at}
        self._update("sessions", "key", session.key, **values, **rate, result=dumps(ending.result))

    def relabel_session(self, session: Session) -> None:
        score = session.ending.outcome_score if session.ending else None
        stamps = dumps([session.context_stamp, session.score_stamp, *session.label_stamps])
        labels = {"context": dumps(session.context), "outcome_score": score, "stamps": stamps}
        self._update("sessions", "key", session.key, **labels)

    def follow_score(self, session: Session, before: Session | None = None) -> bool:
        """An episode has one outcome: the success flags of its memories follow its session's score.

        For a relabelled session, which is locked. It tells whether a memory changed. `before` is
        given if the score has only now changed. Each change is a consequence of the score, so all
        stores derive the same one, and it does not make a memory recent.
        """
        memories, success = self.locked_memories(self.seen_only_in(session)), has_succeeded(session)
        flags = [flags_in(memory.version.context) for memory in memories]
        told = {pair for own in flags for pair in own.items()}

        def follows(memory: Memory, path: str, flag: bool | None) -> bool:
            if path == EPISODE_FLAG:
                return True
            if {(path, True), (path, False)} <= told:  # They are about several trials.
                return False
            if memory.type == "fact":  # It may be about a failure on the way to a success.
                return before is not None and flag is not None and flag == has_succeeded(before)
            return before is not None or memory.last_seen <= session.score_stamp[1]

        has_changed = False
        for memory, own in zip(memories, flags, strict=True):
            old = memory.version
            new = {path: success for path, flag in own.items() if follows(memory, path, flag)}
            if success is None:  # The score was taken away, so the first flags hold again.
                events = self.histories.events(memory.id) if before and new else []
                new = flags_in(events[0].version.context) if events else {}
            if (context := with_flags(old.context, new)) != old.context:
                version = revised(old, old.content, context, NO_LABELS, memory.type == "fact")
                self.change(memory, next_event(memory, "updated", None, version=version))
                has_changed = True
        return has_changed

    def _update(self, table: str, column: str, key: int, /, **values: object) -> None:
        """Changes a row, which then no longer counts as pulled unless this is a pull too."""
        values["revision"] = self.db.revision()
        assignments = ", ".join(f"{name} = ?" for name in values)
        pulled = f"pulled = pulled * {self.is_pulling:d}"
        sql = f"UPDATE {table} SET {assignments}, {pulled} WHERE {column} = ?"
        self.db.rows(sql, (*values.values(), key))

    def set_rate(self, collection: str, rate: Rate) -> None:
        """Unless one that was set later is known."""
        self.db.rows(
            """INSERT INTO decays (collection, rate, rate_set_at) VALUES (?, ?, ?)
            ON CONFLICT (collection) DO UPDATE
            SET rate = excluded.rate, rate_set_at = excluded.rate_set_at
            WHERE (decays.rate_set_at, decays.rate) < (excluded.rate_set_at, excluded.rate)""",
            (collection, *rate),
        )

    def keep_rate(self, collection: str, chosen: float | None, now: int) -> Rate:
        """The collection's rate, which becomes `chosen` if there is one."""
        known = self.rate(collection)
        if (rate := known.changed(chosen, now)) != known:
            self.set_rate(collection, rate)
        return rate

    def next_position(self, session: Session) -> int:
        """A batch reserves ever more at a time: PostgreSQL slows with each rewrite of one row."""
        spare, count = self._positions.get(session.key, (iter(()), 0))
        if position := next(spare, 0):
            return position
        count += count // 4 + 1
        sql = "UPDATE sessions SET entries = entries + ? WHERE key = ? RETURNING entries"
        last = int(self.db.value(sql, (count, session.key)))
        self._positions[session.key] = iter(range(last - count + 2, last + 1)), count
        return last - count + 1

    def reserve_position(self, session_id: str, position: int) -> None:
        sql = "UPDATE sessions SET entries = ?1 WHERE id = ?2 AND entries < ?1"
        self.db.rows(sql, (position, session_id))

    def add_memory(
        self, memory: Memory, derived: Derived, vector: bytes | None, payload: Payload | None
    ) -> Memory:
        """Without its further sightings and events. It gets a new id, unless it has one."""
        times_seen = int(memory.first_value == memory.version.value)
        values = self._changeable(memory, derived) | {
            "uuid": memory.uuid,
            "collection": memory.collection,
            "perception_type": memory.perception_type,
            "metadata": dumps(memory.metadata),
            "position": memory.position,
            "created_at": memory.created_at,
            "accessed_at": memory.accessed_at,
            "last_seen": memory.created_at,
            "times_seen": times_seen,
            "pulled": int(self.is_pulling),
            "fact_key": memory.key,
            "first_value": memory.first_value,
        }
        values |= {"id": memory.id} if memory.id else {}
        memory_id = self.db.rows(
            f"""INSERT INTO memories ({", ".join(values)}, session_key, previous_id)
            VALUES ({"?, " * len(values)} {_SESSION_KEY},
                (SELECT max(id) FROM memories WHERE session_key = {_SESSION_KEY}))
            RETURNING id""",
            (*values.values(), memory.session_id, memory.session_id),
        )[0][0]
        self.db.rows("INSERT INTO vectors (memory_id, vector) VALUES (?, ?)", (memory_id, vector))
        self._link(memory_id, memory.version)
        if first_step(memory) is not None or may_follow(memory):
            self._parts.add(memory_id)
        if payload is not None:
            self.payloads.add(memory_id, payload)
        return replace(memory, id=memory_id, times_seen=times_seen, last_seen=memory.created_at)

    def save_memory(self, memory: Memory) -> None:
        self._update("memories", "id", memory.id, **self._changeable(memory, derive(memory)))
        self.db.rows("DELETE FROM replacements WHERE memory_id = ?", (memory.id,))
        self._link(memory.id, memory.version)
        if memory.perception_type:
            self._parts.add(memory.id)
        if memory.key:
            self.db.rows(
                """UPDATE memories AS m SET times_seen = CAST(first_value = value AS INTEGER)
                    + coalesce((SELECT sightings FROM tallies t
                        WHERE t.memory_id = m.id AND t.value = m.value), 0)
                WHERE id = ?""",
                (memory.id,),
            )

    def _link(self, memory_id: int, version: Version) -> None:
        for replaced in set(version.replaces):
            self.db.rows("INSERT INTO replacements VALUES (?, ?)", (memory_id, replaced))

    def _changeable(self, memory: Memory, derived: Derived) -> dict[str, object]:
        return {
            **dict(zip(VERSION_COLUMNS.split(", "), version_row(memory.version), strict=True)),
            **derived._asdict(),
            "updated_at": memory.updated_at,
            "status": memory.status,
            "part_of": 0 if may_follow(memory) else None,
            "reason": memory.reason,
            "merged_into": memory.merged_into,
            "revision": self.db.revision(),
            "edited": self.db.revision(),
        }

    def change(self, memory: Memory, event: Event) -> Memory:
        """A stored memory changes only so, by an event in its history."""
        start = [creation(memory)] if memory.updated_at == memory.created_at else []
        self.add_events(memory.id, [*start, event], memory.version)
        changed = applied(memory, event)
        self.save_memory(changed)
        return changed

    def set_metadata(self, memory: Memory, metadata: Document) -> None:
        """For a key, whose metadata is the library's own. It is no part of the history."""
        if metadata != memory.metadata:
            edited = self.db.revision()
            self._update("memories", "id", memory.id, metadata=dumps(metadata), edited=edited)

    def add_missing_payload(self, memory_id: int, payload: Payload) -> bool:
        if self.payloads.exists(memory_id):
            return False
        self.payloads.add(memory_id, payload)
        self._update("memories", "id", memory_id, edited=self.db.revision())
        self._parts.add(memory_id)
        return True

    def rewrite_imported(self, memory: Memory, payload: Payload | None = None) -> None:
        """Saves the UUID, session, metadata and data of an imported episode's part.

        This is the only way that a payload changes. A new generation drops every cache of it.
        """
        self.has_own_news = True
        self._parts.add(memory.id)
        self.db.rows(
            """UPDATE memories SET uuid = ?1, metadata = ?2, revision = ?3, edited = ?3,
            pulled = 0, session_key = (SELECT key FROM sessions WHERE id = ?4) WHERE id = ?5""",
            (memory.uuid, dumps(memory.metadata), self.db.revision(), memory.session_id, memory.id),
        )
        sql = "UPDATE events SET uuid = ? WHERE memory_id = ? AND action = 'created'"
        self.db.rows(sql, (memory.uuid, memory.id))
        if payload is not None:
            self.payloads.replace(memory.id, payload)
            self.feed.next_generation(())

    def set_vector(self, memory_id: int, vector: bytes | None) -> None:
        self.db.rows(
            """INSERT INTO vectors (memory_id, vector) VALUES (?, ?)
            ON CONFLICT (memory_id) DO UPDATE SET vector = excluded.vector""",
            (memory_id, vector),
        )
        self.db.rows("DELETE FROM staged_vectors WHERE memory_id = ?", (memory_id,))
        sql = "UPDATE memories SET revision = ?1, edited = ?1 WHERE id = ?2"
        self.db.rows(sql, (self.db.revision(), memory_id))

    def add_events(
        self, memory_id: int, events: Sequence[Event], before: Version | None = None
    ) -> None:
        """`events` are the whole history, or follow the version `before`."""
        columns = f"memory_id, uuid, action, at, reason, merged_into, dated, {VERSION_COLUMNS}"
        columns += ", revision"
        marks = ", ".join("?" for _ in columns.split(","))
        for e in events:
            step = e.uuid, e.action, e.at, e.reason, e.merged_into, e.dated, *version_row(e.version)
            sql = f"INSERT INTO events ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING"
            self.db.rows(sql, (memory_id, *step, self.db.revision()))
        if any(event.reason == REFINED for event in events):
            self.histories.drop_superseded(memory_id)
        if updates := restatements(events, before):
            self.db.rows(f"UPDATE memories SET {_SEEN_AT} WHERE id = ?2", (max(updates), memory_id))

    def add_sighting(self, memory_id: int, sighting: Sighting) -> bool:
        """False if the memory had it already."""
        revision = self.db.revision()
        uuid, session_id, position, at, value = astuple(sighting)
        added = self.db.rows(
            f"""INSERT INTO sightings
                (memory_id, uuid, position, at, value, revision, session_key, pulled)
            VALUES (?, ?, ?, ?, ?, ?, {_SESSION_KEY}, {self.is_pulling:d})
            ON CONFLICT DO NOTHING RETURNING 1""",
            (memory_id, uuid, position, at, value, revision, session_id),
        )
        if added:
            self.db.rows(
                f"""UPDATE memories SET {_SEEN_AT}, revision = ?3,
                times_seen = times_seen + CAST(value = ?4 AS INTEGER) WHERE id = ?2""",
                (at, memory_id, revision, value),
            )
        if added and value:
            self.db.rows(
                """INSERT INTO tallies VALUES (?, ?, 1)
                ON CONFLICT (memory_id, value) DO UPDATE SET sightings = tallies.sightings + 1""",
                (memory_id, value),
            )
        return bool(added)

    def set_turn(self, memory_id: int, turn: int) -> None:
        """It stays in this store, as the order of ids does."""
        self.db.rows("UPDATE memories SET turn = ? WHERE id = ?", (turn, memory_id))

    def touch(self, accesses: Mapping[int, int]) -> None:
        """Of a new access and the latest, the earlier is kept too if it is of another period."""
        bind = Parameters()
        kept = self.db.column(
            f"""INSERT INTO accesses (memory_id, period, at)
            SELECT id, at / {ACCESS_PERIOD}, at FROM (
                SELECT m.id,
                    CASE WHEN accessed_at < pair.value THEN accessed_at ELSE pair.value END AS at
                FROM {self.db.pairs(accesses, bind)} CROSS JOIN memories m WHERE m.id = pair.key
                AND accessed_at / {ACCESS_PERIOD} <> pair.value / {ACCESS_PERIOD}
            ) AS earlier WHERE TRUE
            ON CONFLICT (memory_id, period) DO UPDATE SET at = excluded.at
            WHERE accesses.at < excluded.at RETURNING memory_id""",
            bind,
        )
        bind = Parameters()
        self.db.rows(
            f"""UPDATE memories SET revision = {bind(self.db.revision())},
                accessed_at = CASE WHEN accessed_at < pair.value THEN pair.value
                    ELSE accessed_at END
            FROM {self.db.pairs(accesses, bind)} WHERE memories.id = pair.key
            AND (accessed_at < pair.value OR pair.key IN {bind(kept)})""",
            bind,
        )

    def save_accesses(self, accesses: Mapping[int, int]) -> dict[int, int]:
        """`touch` that waits for nobody, and returns those that it dealt with.

        Many robots read the same memories, so call it last: it then holds them only briefly.
        """
        if not accesses:
            return {}
        held = self.db.held_by_others(list(accesses))
        free = {memory_id: at for memory_id, at in accesses.items() if memory_id not in held}
        self.touch(free)
        return free

    def add_sync(self, token: str, cursor: Cursor | None) -> None:
        sql = "INSERT INTO syncs (token, cursor, revision) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self.db.rows(sql, (token, dumps(cursor), self.db.revision()))

    def note_sync(self) -> None:
        self.db.rows("UPDATE store SET has_synced = 1 WHERE has_synced = 0")

    def drop_syncs(self, tokens: Iterable[str]) -> None:
        self.db.run_many("DELETE FROM syncs WHERE token = ?", ((token,) for token in tokens))

    def set_model(self, model: Model) -> None:
        sql = "UPDATE store SET model = ?, dimension = ?, generation = generation + 1"
        self.db.rows(sql, (model.name, model.dimension))
        self._state = None

    def settle_model(self, model: Model) -> Model:
        """The store's model, which becomes `model` if it had none."""
        if not self.state().model:
            self.lock("model")
        if stored := self.state().model:
            return stored
        self.set_model(model)
        return model

    def stage_vectors(self, model: Model, staged: Iterable[tuple[int, str, bytes]] = ()) -> None:
        """Each with the id and the text that it is for, unless that is no longer the memory's.

        It keeps what an interrupted change to the same model staged, and nothing else.
        """
        # Else a writer could save a vector of the old model, or change a text as it is staged.
        self.db.lock_store()
        name = f"{model.dimension} {model.name}"
        if self.db.value("SELECT staged_model FROM store") != name:
            self.db.rows("DELETE FROM staged_vectors")
            self.db.rows("UPDATE store SET staged_model = ?", (name,))
        sql = """INSERT INTO staged_vectors (memory_id, vector)
            SELECT id, ?3 FROM memories WHERE id = ?1 AND content = ?2 ON CONFLICT DO NOTHING"""
        self.db.run_many(sql, staged)

    def adopt_staged(self, model: Model) -> None:
        """Memories written since they were staged are left without a vector."""
        self.stage_vectors(model)
        self.db.rows(
            """UPDATE vectors
            SET vector = (SELECT vector FROM staged_vectors WHERE memory_id = vectors.memory_id)"""
        )
        self.db.rows("DELETE FROM staged_vectors")
        self.db.rows("UPDATE store SET staged_model = NULL")
        self.set_model(model)
