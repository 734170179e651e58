"""A caller says what a memory replaces, from what `learn` and `recall` show it."""

import asyncio

import pytest

from robotmem import NotFoundError, ValidationError

STRIPE, FIGMA = "I work at Stripe.", "I quit Stripe and joined Figma."


def ids(result):
    return [memory["id"] for memory in result["memories"]]


def marks(memory):
    return {m["id"]: m["_newer_id"] for m in memory.recall(n=99)["memories"] if "_newer_id" in m}


@pytest.fixture
def plain(open_memory):
    return open_memory()


def replace_stripe(memory):
    old = memory.learn(STRIPE)["memory_id"]
    return old, memory.learn(FIGMA, replaces=[old])["memory_id"]


def test_the_replacement_leads_even_if_the_query_names_the_old_value(store):
    old = store.learn("The door code is 1234")["memory_id"]
    new = store.learn("The door code is 9876", replaces=[old])["memory_id"]
    assert ids(store.recall("door code 1234")) == [new, old]
    newest = store.learn("Use your badge", replaces=[new], at="2001-01-01")["memory_id"]
    assert ids(store.recall("door code 1234", n=1)) == [newest]
    assert marks(store) == {old: newest, new: newest}
    assert store.get(newest)["replaces"] == [new]


def test_a_link_counts_against_a_guess(plain, clock):
    first = plain.learn("The lab door is open")["memory_id"]
    clock.advance(days=1)
    second = plain.learn("The lab door is closed")["memory_id"]
    plain.update(first, "The lab door is open", replaces=[second])
    assert marks(plain) == {second: first}


def test_a_link_survives_edits_and_can_be_undone(plain, clock):
    old, new = replace_stripe(plain)
    clock.advance(days=1)
    plain.update(new, "Figma employs me.", {"since": 2026}, tags=["job"])
    plain.update(old, "I work for Stripe, Inc.", {"team": "billing"})
    plain.learn("Figma employs me.", {"since": 2026}, confidence=0.99)
    assert marks(plain) == {old: new}
    plain.update(new, "Figma employs me.", replaces=[])
    assert marks(plain) == {}
    assert plain.check()["problems"] == []


def test_bad_links_are_refused_and_nothing_is_written(plain):
    old, new = replace_stripe(plain)
    last = plain.learn("I retired.", replaces=[new])["memory_id"]
    foreign = plain.learn("I work at home.", collection="bob")["memory_id"]
    for missing in (foreign, 99):
        with pytest.raises(NotFoundError, match=f"replaces: .* found {missing}, which it does not"):
            plain.learn("I keep bees.", replaces=[missing])
    with pytest.raises(ValidationError, match="cannot replace itself"):
        plain.update(old, STRIPE, replaces=[old])
    with pytest.raises(ValidationError, match="cannot replace itself"):
        plain.learn(STRIPE, replaces=[old])
    with pytest.raises(ValidationError, match="Undo that first"):
        plain.update(old, STRIPE, replaces=[last])
    assert (plain.recall()["total"], marks(plain)) == (3, {old: last, new: last})


def test_what_was_replaced_can_come_back(plain):
    old, new = replace_stripe(plain)
    assert plain.learn(STRIPE, replaces=[new])["memory_id"] == old
    assert marks(plain) == {new: old}


def test_a_new_value_of_a_key_is_not_replaced(plain):
    keyed = plain.learn(STRIPE, key="job")["memory_id"]
    new = plain.learn(FIGMA, replaces=[keyed])["memory_id"]
    assert marks(plain) == {keyed: new}
    plain.learn("I work at Acme.", key="job", replaces=[keyed, new])
    assert marks(plain) == {new: keyed}


def test_links_follow_forget_restore_and_purge(plain):
    old, new = replace_stripe(plain)
    plain.forget(new, "wrong")
    assert marks(plain) == {}
    plain.restore(new)
    last = plain.learn("I retired.", replaces=[new])["memory_id"]
    plain.forget(new, "past")
    assert marks(plain) == {old: last}
    plain.purge(new)
    assert (marks(plain), plain.get(last)["replaces"]) == ({}, [])
    assert plain.check()["problems"] == []


def test_prune_keeps_a_replacement_as_long_as_what_it_replaces(plain, clock):
    rule = plain.learn("Never use the lift", category="constraint")["memory_id"]
    lifted = plain.learn("Using the lift is fine", category="observation", replaces=[rule])
    replace_stripe(plain)
    clock.advance(days=30)
    plain.prune(older_than="7d")
    assert (plain.recall()["total"], marks(plain)) == (2, {rule: lifted["memory_id"]})


def texts_marked(memory):
    return {
        memory.get(old)["content"]: memory.get(new)["content"] for old, new in marks(memory).items()
    }


def test_a_link_is_exported(plain, open_memory, new_db, tmp_path):
    replace_stripe(plain)
    plain.export(tmp_path / "all.jsonl")
    other = open_memory(new_db())
    other.learn("This shifts the ids")
    other.import_(tmp_path / "all.jsonl")
    assert texts_marked(other) == {STRIPE: FIGMA}


@pytest.mark.parametrize("known", [STRIPE, FIGMA])
def test_a_link_and_its_undoing_sync_also_between_twins(plain, open_memory, new_db, clock, known):
    other = open_memory(address := new_db())
    other.learn(known)
    clock.advance(days=1)
    _, new = replace_stripe(plain)
    plain.sync(address)
    assert texts_marked(plain) == texts_marked(other) == {STRIPE: FIGMA}
    plain.update(new, FIGMA, replaces=[])
    plain.sync(address)
    assert marks(plain) == marks(other) == {}


def test_two_stores_that_link_both_ways_agree(plain, open_memory, new_db, clock):
    other = open_memory(address := new_db())
    old = plain.learn(STRIPE)["memory_id"]
    clock.advance(days=1)
    new = plain.learn(FIGMA)["memory_id"]
    plain.sync(address)
    there = {m["content"]: m["id"] for m in other.recall()["memories"]}
    plain.update(new, FIGMA, replaces=[old])
    other.update(there[STRIPE], STRIPE, replaces=[there[FIGMA]])
    plain.sync(address)
    assert texts_marked(plain) == texts_marked(other) == {STRIPE: FIGMA}
    assert ids(plain.recall("work at Stripe")) == [new, old]


def test_the_recorder_and_aio_take_replaces(plain):
    old = plain.learn(STRIPE)["memory_id"]
    with plain.recorder() as recorder:
        recorder.learn(FIGMA, replaces=[old])
    assert texts_marked(plain) == {STRIPE: FIGMA}

    async def retire():
        await plain.aio.learn("I retired.", replaces=[marks(plain)[old]])

    asyncio.run(retire())
    assert set(texts_marked(plain).values()) == {"I retired."}


def test_learn_shows_earlier_memories_about_the_same_subject(open_memory, finder):
    memory = open_memory(embedder="default", **finder)
    memory.learn("I live in Seattle.", collection="bob")
    old = memory.learn("I live in Portland.", at="2020-03-01T10:00Z")["memory_id"]
    assert memory.learn("The gripper needs new pads.")["similar"] == []
    moved = memory.learn("We finally relocated to Denver last month.")
    seen = memory.get(old)["last_seen"]
    assert moved["similar"] == [{"id": old, "content": "I live in Portland.", "last_seen": seen}]
    first, second = memory.learn_many(
        [{"insight": "Our home is in Boise.", "replaces": [old]}, {"insight": "I live in Idaho."}]
    )
    assert old not in [each["id"] for each in first["similar"] + second["similar"]]
    assert second["similar"][0]["id"] == first["memory_id"]


def test_without_a_model_similar_goes_by_keywords(open_memory, finder):
    memory = open_memory(embedder=None, **finder)
    old = memory.learn(STRIPE)["memory_id"]
    memory.learn("Wet mugs slip")
    assert [each["id"] for each in memory.learn(FIGMA)["similar"]] == [old]


def test_a_recall_shows_what_came_later_within_its_filters(open_memory, finder, clock):
    memory = open_memory(embedder="default", **finder)
    old = memory.learn(STRIPE, {"told": "first"})["memory_id"]
    then = clock.now
    clock.advance(days=30)
    memory.learn_many({"insight": text} for text in ("Wet mugs slip", "The cat is called Tom"))
    new = memory.learn(FIGMA, confidence=0.5)["memory_id"]
    clock.advance(days=1)
    memory.update(old, STRIPE, {"told": "first", "edited": True})

    def ask(**options):
        return memory.recall("Where do I work?", **{"relevant_only": True} | options)

    earlier, later = ask()["memories"]
    assert (later["id"], later["_later_than"], later["_relevant"]) == (new, old, True)
    assert "_newer_id" not in earlier
    assert ids(ask(n=2, relevant_only=False)) == [old, new]
    for narrowing in [
        {"n": 1},
        {"until": then},
        {"context_filter": {"told": "first"}},
        {"min_confidence": 0.6},
        {"min_similarity": 0.3},
    ]:
        assert ids(ask(**narrowing)) == [old]


@pytest.mark.parametrize("order", [1, -1])
def test_a_fact_comes_with_the_one_that_completes_it(memory, order):
    texts = ["My sister is called Maya.", "The gripper needs pads.", "Maya is allergic to kiwi."]
    sister, _, kiwi = [memory.learn(text)["memory_id"] for text in texts[::order]][::order]
    assert {*ids(memory.recall("What can't my sister eat?", relevant_only=True))} == {sister, kiwi}


@pytest.mark.parametrize(
    ("edited", "stays_outdated"),
    [
        ("The chargng dock is in the kitchn", True),
        ("The charging dock is in the kitchen", True),
        ("The charging dock is in the garage", False),
    ],
)
def test_only_an_edit_that_says_something_else_makes_a_fact_current(
    plain, clock, edited, stays_outdated
):
    old = plain.learn("The chargng dock is in the kitchn")["memory_id"]
    clock.advance(days=1)
    new = plain.learn("The dock moved to the hall")["memory_id"]
    clock.advance(days=1)
    plain.update(old, edited, {"note": "checked"})
    assert marks(plain) == ({old: new} if stays_outdated else {new: old})


def test_get_shows_every_date_of_a_repeated_memory(plain):
    days = ["2020-03-01", "2020-03-15", "2020-03-29"]
    for day in days:
        learned = plain.learn("I have a dentist appointment tomorrow", at=f"{day}T12:00Z")
    assert [at[:10] for at in plain.get(learned["memory_id"])["seen_at"]] == days
