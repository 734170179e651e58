"""Random sequences of all calls, against a small model, through the index and without it."""

import pickle
from collections import Counter
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from robotmem import NotFoundError, RobotMemory, ValidationError
from tests.contract.model import TEXTS, Entry, Episode, Model
from tests.contract.oracle import distance, matches
from tests.doubles import Clock, WordEmbedder, ids

pytestmark = pytest.mark.slow

COLLECTIONS = ["default", "厨房"]
texts = st.sampled_from(list(TEXTS))
contexts = st.sampled_from([{}, {}, {"force": 3, "at": [0, 1]}, {"force": 12.5, "at": [2, 2]}])
collections = st.sampled_from(COLLECTIONS[:1] * 2 + COLLECTIONS)
categories = st.sampled_from(["observation", "observation", "constraint"])
filters = st.sampled_from([{}, {"force": {"$lt": 5}}, {"force": {"$ne": 3}}, {"at": [2, 2]}])
picks = st.integers(0, 30)
# 0 has the index, 1 has none, and 2 has no model.
handles = st.integers(0, 2)

with_memories = precondition(lambda self: self.model.entries)
with_sessions = precondition(lambda self: self.model.episodes)


def picked(items, pick):
    return items[-1 - pick % len(items)]


class Machine(RuleBasedStateMachine):
    def __init__(self, new_db, new_file, reached):
        super().__init__()
        self.new_db, self.new_file, self.reached = new_db, new_file, reached
        self.model, self.clock, self.embedder = Model(), Clock(), WordEmbedder(dimension=32)
        self.exports, self.handles = [], []
        self.open(new_db())

    def open(self, db):
        self.teardown()
        self.db, options = db, {"clock": self.clock, "durable": False}
        self.handles = [
            RobotMemory(db, embedder=self.embedder, **options),
            RobotMemory(db, embedder=self.embedder, index=False, **options),
            RobotMemory(db, embedder=None, **options),
        ]

    def teardown(self):
        for memory in self.handles:
            memory.close()

    def scope(self, collection, pick):
        """An open session if there is one, mostly, and the arguments that put a write in it."""
        going_on = [episode for episode in self.model.episodes if not episode.ending]
        if going_on and pick % 4 < 3:
            episode = picked(going_on, pick)
            return episode, {"session_id": episode.id, "collection": episode.collection}
        return None, {"session_id": None, "collection": collection}

    def new_entry(self, memory_id, scope, content, context, category, confidence):
        collection, session_id, now = scope["collection"], scope["session_id"], self.clock()
        return Entry(memory_id, collection, content, context, category, session_id, now, confidence)

    def add(self, entry, episode):
        assert all(entry.id > other.id for other in self.model.entries)
        self.model.entries.append(entry)
        if episode:
            episode.entries.append(entry)

    def learned(self, result, episode, scope, text, context, category):
        new = self.new_entry(result["memory_id"], scope, text, context, category, 0.9)
        covering = [entry for entry in self.model.active(new.collection) if entry.covers(new)]
        if result["status"] == "created":
            assert text not in [entry.content for entry in covering]
            self.add(new, episode)
            return
        self.reached["duplicate"] += 1
        known = self.model.by_id(new.id)
        assert known in covering
        known.times_seen, known.accessed_at = known.times_seen + 1, self.clock()
        if known.category != category:
            known.category = category
            known.history.append("updated")
        if episode:
            episode.entries.append(known)

    @initialize(has_past=st.booleans())
    def begin(self, has_past):
        """A merge takes four particular calls, which chance seldom makes."""
        if has_past:
            self.start_session(0, "default")
            for text in list(TEXTS)[:2]:
                self.learn(0, text, {}, "observation", "default", 0)
            self.end_session(0, 0, 1.0)

    @rule(who=handles, collection=collections)
    def start_session(self, who, collection):
        started = self.handles[who].start_session({"task": "push"}, collection=collection)
        assert started["active_memories_count"] == len(self.model.active(collection))
        self.model.episodes.append(Episode(started["session_id"], collection))

    @rule(
        who=handles,
        text=texts,
        context=contexts,
        category=categories,
        collection=collections,
        pick=picks,
    )
    def learn(self, who, text, context, category, collection, pick):
        episode, scope = self.scope(collection, pick)
        result = self.handles[who].learn(text, context, category=category, confidence=0.9, **scope)
        self.learned(result, episode, scope, text, context, category)

    @rule(who=handles, lessons=st.lists(st.tuples(texts, contexts), max_size=4), pick=picks)
    def learn_many(self, who, lessons, pick):
        episode, scope = self.scope("default", pick)
        labels = {"category": "observation", "confidence": 0.9}
        items = [{"insight": t, "context": c} | labels | scope for t, c in lessons]
        with pytest.raises(NotFoundError):
            self.handles[who].learn_many([*items, {"insight": "x", "session_id": "unknown"}])
        for result, lesson in zip(self.handles[who].learn_many(items), lessons, strict=True):
            self.learned(result, episode, scope, *lesson, "observation")

    @rule(who=handles, text=texts, context=contexts, data=st.binary(max_size=4), pick=picks)
    def save_perception(self, who, text, context, data, pick):
        memory, (episode, scope) = self.handles[who], self.scope("default", pick)
        memory_id = memory.save_perception(text, data=data, context=context, **scope)["memory_id"]
        confidence = memory.get(memory_id)["original_confidence"]
        entry = self.new_entry(memory_id, scope, text, context, None, confidence)
        entry.data = data
        self.add(entry, episode)

    @with_sessions
    @rule(who=handles, pick=picks, score=st.sampled_from([None, 0.0, 1.0]))
    def end_session(self, who, pick, score):
        memory, episode = self.handles[who], picked(self.model.episodes, pick)
        if episode.ending and score not in (None, episode.ending["outcome_score"]):
            with pytest.raises(ValidationError, match="update_session"):
                memory.end_session(episode.id, score)
            return
        ended = memory.end_session(episode.id, score)
        del ended["related_memories"]
        with pytest.raises(ValidationError, match="has ended"):
            memory.learn("too late", session_id=episode.id)
        if episode.ending:
            assert ended == episode.ending
            return
        assert ended["summary"]["memory_count"] == len(set(self.model.replay(episode)))
        episode.ending, self.model.decayed_at[episode.collection] = ended, self.clock()
        # Which merges happen is the sameness rules' affair. Each must be a harmless one.
        active = self.model.active(episode.collection)
        merged = [(e, k) for e in active if (k := memory.get(e.id)["merged_into"])]
        assert len(merged) == ended["consolidated"]["superseded_count"]
        for entry, keeper_id in merged:
            keeper = self.model.by_id(keeper_id)
            assert keeper.covers(entry)
            assert entry.category != "constraint"
            assert {entry.id, keeper.id} <= set(self.model.replay(episode))
            entry.become("merged", "merged", keeper=keeper)
            self.reached["merge"] += 1

    @with_memories
    @rule(who=handles, pick=picks, text=texts, context=st.none() | contexts)
    def update(self, who, pick, text, context):
        memory, entry = self.handles[who], picked(self.model.entries, pick)
        if entry.status == "forgotten":
            with pytest.raises(ValidationError, match="Restore it first"):
                memory.update(entry.id, text, context)
            return
        updated = memory.update(entry.id, text, context, category=entry.category)
        assert updated["old_content"] == entry.content
        entry.content, entry.accessed_at = text, self.clock()
        entry.context = entry.context if context is None else context
        entry.become("updated", "active")
        self.model.release(entry)

    @with_memories
    @rule(who=handles, pick=picks, reason=st.sampled_from(["wrong", "过时"]))
    def forget(self, who, pick, reason):
        entry = picked(self.model.entries, pick)
        self.handles[who].forget(entry.id, reason)
        if entry.reason != reason:
            entry.become("forgotten", "forgotten", reason=reason)
            self.model.release(entry)

    @with_memories
    @rule(who=handles, pick=picks)
    def restore(self, who, pick):
        hidden = [entry for entry in self.model.entries if entry.status != "active"]
        entry = picked(hidden or self.model.entries, pick)
        self.handles[who].restore(entry.id)
        if hidden:
            entry.become("restored", "active")

    @with_memories
    @rule(who=handles, pick=picks)
    def purge(self, who, pick):
        entry = picked(self.model.entries, pick)
        self.handles[who].purge(entry.id)
        self.model.purge(entry)
        with pytest.raises(NotFoundError):
            self.handles[who].get(entry.id)

    @rule(days=st.sampled_from([0.001, 0.6, 30, 400]))
    def let_time_pass(self, days):
        self.clock.advance(days=days)

    def recall(self, *arguments, **options):
        """The entries that both ways of searching return alike."""
        indexed, plain = (memory.recall(*arguments, **options) for memory in self.handles[:2])
        assert ids(indexed) == ids(plain)
        for ours, theirs in zip(indexed["memories"], plain["memories"], strict=True):
            for key in (
                "_rrf_score",
                "_similarity",
                "_spatial_distance",
                "confidence",
                "_newer_id",
            ):
                assert ours.get(key) == pytest.approx(theirs.get(key), abs=1e-4)
        found = [self.model.by_id(memory_id) for memory_id in ids(indexed)]
        for entry, result in zip(found, indexed["memories"], strict=True):
            if self.is_sought(result, *arguments, **options) and "_newer_id" not in result:
                entry.accessed_at = self.clock()
        return found

    def is_sought(self, result, query="*", n=None, context_filter=None, spatial_sort=None, **_):
        return bool(context_filter or spatial_sort) if query == "*" else result["_relevant"]

    def passing(self, collection, context_filter):
        return [e for e in self.model.active(collection) if matches(e.context, context_filter)]

    @with_memories
    @rule(
        query=st.sampled_from(["*", "wet cup", "12.5N", "杯子", "nothing like it"]),
        n=st.sampled_from([1, 3, 50]),
        wanted=filters,
        least=st.sampled_from([0.0, 0.0, 0.6]),
        collection=collections,
    )
    def search(self, query, n, wanted, least, collection):
        passing = self.passing(collection, wanted)
        for memory in self.handles[:2]:
            assert memory.count(wanted, collection=collection) == len(passing)
        passing = [entry for entry in passing if self.model.confidence(entry) >= least]
        options = {"context_filter": wanted, "min_confidence": least, "collection": collection}
        found = self.recall(query, n, **options)
        assert len(found) == min(n, len(passing))
        assert all(entry in passing for entry in found)
        if query == "*":
            assert found == passing[::-1][:n]

    @with_memories
    @rule(wanted=filters, place=st.sampled_from([[0, 0], [3, 2]]))
    def search_by_place(self, wanted, place):
        located = [entry for entry in self.passing("default", wanted) if "at" in entry.context]
        nearest = sorted(distance(entry.context["at"], place) for entry in located)[:2]
        for memory in self.handles[:2]:
            found = memory.nearest("at", [place], 2, context_filter=wanted)["distances"][0]
            assert found[: len(nearest)] == pytest.approx(nearest)
            points = memory.points("at", 2, context_filter=wanted)
            assert sorted(points["ids"]) == sorted(entry.id for entry in located)
        sort = {"field": "at", "target": place}
        found = self.recall("*", 2, context_filter=wanted, spatial_sort=sort)
        assert [distance(entry.context["at"], place) for entry in found] == nearest

    @with_sessions
    @rule(pick=picks)
    def replay(self, pick):
        episode = picked(self.model.episodes, pick)
        assert [e.id for e in self.recall(session_id=episode.id)] == self.model.replay(episode)

    @rule(way=st.sampled_from(["reopen", "pickle", "compact", "repair", "reembed"]))
    def maintain(self, way):
        memory = self.handles[0]
        if way == "compact":
            memory.compact()
        elif way == "repair":
            assert memory.check(repair=True)["repaired"] == []
        elif way == "pickle":
            with pickle.loads(pickle.dumps(memory)) as copy:
                assert copy.collections() == memory.collections()
        else:
            if way == "reembed":
                self.embedder = WordEmbedder(f"{self.embedder.name}+", self.embedder.dimension + 8)
                memory.reembed(self.embedder)
            self.open(self.db)

    @with_memories
    @rule()
    def back_up(self):
        path = self.handles[0].backup(self.new_file())["path"]
        with RobotMemory(path, embedder=None, read_only=True) as copy:
            self.agrees(copy)

    @with_memories
    @rule(pick=picks)
    def export_and_import_an_earlier_export(self, pick):
        self.exports.append(self.handles[0].export(self.new_file())["path"])
        assert not any(self.handles[1].import_(picked(self.exports, pick)).values())

    @with_memories
    @rule()
    def move_to_a_new_store(self):
        old = self.handles[0]
        uuids = [old.get(entry.id)["uuid"] for entry in self.model.entries]
        path = old.export(self.new_file())["path"]
        self.open(self.new_db())
        new = self.handles[0]
        assert new.import_(path)["memories_added"] == len(uuids)
        new_ids = {new.get(n)["uuid"]: n for n in range(1, len(uuids) + 1)}
        for entry, uuid in zip(self.model.entries, uuids, strict=True):
            entry.id = new_ids[uuid]

    @invariant()
    def is_sound_and_as_the_model_says(self):
        # Vectors are filled in now, and not by a thread between two recalls that must agree.
        self.handles[0].wait_until_ready()
        assert self.handles[1].check() == {"ok": True, "problems": [], "repaired": []}
        self.agrees(self.handles[0])

    def agrees(self, memory):
        model = self.model
        for entry in model.entries:
            found = memory.get(entry.id)
            plain = "collection content context category session_id data status reason times_seen"
            assert {k: found[k] for k in plain.split()} == {
                k: getattr(entry, k) for k in plain.split()
            }
            assert found["merged_into"] == (entry.keeper and entry.keeper.id)
            assert found["confidence"] == pytest.approx(model.confidence(entry))
            assert found["has_embedding"]
            assert [event["action"] for event in memory.history(entry.id)] == entry.history
        statuses, stats = Counter(entry.status for entry in model.entries), memory.stats()
        assert [stats[key] for key in ("memories", "merged", "forgotten", "purged")] == [
            *(statuses[status] for status in ("active", "merged", "forgotten")),
            model.purged,
        ]
        for name in COLLECTIONS:
            listed = memory.sessions(collection=name)
            assert [(s["session_id"], s["status"], s["memory_count"]) for s in listed] == [
                (episode.id, "ended" if episode.ending else "open", len(set(model.replay(episode))))
                for episode in reversed(model.episodes)
                if episode.collection == name
            ]
            assert {found["id"] for found in memory.forgotten(collection=name)} == {
                e.id for e in model.entries if (e.status, e.collection) == ("forgotten", name)
            }


def test_any_sequence_of_calls_agrees_with_the_model_and_passes_check(new_db, tmp_path):
    numbers, reached = count(), Counter()
    examples = 8 if "://" in new_db() else 20  # Each needs new schemas, which are slow to make.
    run_state_machine_as_test(
        lambda: Machine(new_db, lambda: tmp_path / f"copy-{next(numbers)}", reached),
        settings=settings(max_examples=examples, stateful_step_count=40),
    )
    assert reached.keys() == {"duplicate", "merge"}
