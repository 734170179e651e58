"""A recall with typos, among crowds, and of things that the store knows nothing about."""

import pytest

from tests.contract.test_languages import CHINESE, ENGLISH, ROUND, learn, texts

REMEDY = "Wipe the charger's contacts and approach more slowly"
QUESTION = "what to do when docking at the charger fails"


@pytest.fixture
def memory(open_memory, finder):
    return open_memory(embedder="default", **finder)


@pytest.fixture(params=[("default", True), (None, True), (None, False)], ids=str)
def either(request, open_memory):
    return open_memory(embedder=request.param[0], index=request.param[1])


def failures(count):
    return [f"Docking at the charger failed on attempt {number}" for number in range(count)]


def matched(memory, query, **options):
    found = memory.recall(query, **options)["memories"]
    return {each["content"] for each in found if each["_explanation"]["matched_terms"]}


def test_a_word_that_the_store_lacks_stands_for_its_near_spellings(either):
    wanted = {
        "convayor": "The conveyor jams at night",
        "elevater": "Take the elevator to the third floor",
        "alergic to penuts": "Mrs Lee is allergic to peanuts",
        "girpper": "The gripper needs new pads",
        "Конвеер": "Конвейер остановился",
    }
    learn(either, [*wanted.values(), *ENGLISH])
    for query, text in wanted.items():
        best = either.recall(query)["memories"][0]
        assert (best["content"], best["_relevant"]) == (text, True)


def test_a_typo_stands_for_each_word_that_is_as_near(either):
    learn(either, ["The batter is mixed", "The butter is cold", *ENGLISH[:3]])
    assert matched(either, "bxtter") == {"The batter is mixed", "The butter is cold"}


def test_an_exact_match_wins_over_a_near_spelling(either):
    learn(either, ["The conveyor jams", "Label says convayor", "The conveyor is off"])
    assert texts(either, "convayor")[0] == "Label says convayor"


def test_a_typo_is_forgiven_where_the_store_has_other_words_for_it(memory):
    learn(memory, CHINESE)
    similarity = memory.recall("peanut allergy")["memories"][0]["_similarity"]
    assert memory.recall("penaut allergy")["memories"][0]["_similarity"] == similarity


def test_a_rare_word_is_not_taken_for_a_common_one(memory):
    memory.learn("夹爪坏了")
    similarities = [memory.recall(q)["memories"][0]["_similarity"] for q in ("gripper", "ripper")]
    assert similarities[0] > similarities[1]


def test_a_real_word_is_no_typo(memory):
    learn(memory, ["The house is cold", "A rat ran across the floor"])
    assert texts(memory, "mouse")[0] == "A rat ran across the floor"


def test_a_word_of_another_collection_does_not_correct_a_query(memory):
    memory.learn("The lift is slow")
    before = memory.recall("elevater")["memories"][0]["_similarity"]
    memory.learn("The elevator is slow", collection="other")
    assert memory.recall("elevater")["memories"][0]["_similarity"] == before


def test_a_long_identifier_is_found_by_its_start_and_a_short_one_only_whole(either):
    wanted = "Rolled back to 7c41e9b02fd3"
    others = ["Firmware 7c41e8a11b90 is on arm 2", "Firmware updated", "E4012", "Part E402100"]
    learn(either, [wanted, *others])
    assert texts(either, "firmware 7c41e9b")[0] == wanted
    assert matched(either, "E4021") == matched(either, "E40210") == set()
    either.forget(1, "wrong")
    assert matched(either, "7c41e9b") == set()


@pytest.mark.any_store
@pytest.mark.parametrize("count", [12, 120])
@pytest.mark.parametrize("n", [2, 5, 13])
def test_a_crowd_leaves_a_place_for_the_remedy(memory, count, n):
    learn(memory, [REMEDY, *failures(count)])
    found = memory.recall(QUESTION, n)["memories"]
    assert len(found) == n
    assert REMEDY in [each["content"] for each in found[:5]]
    scores = [each["_rrf_score"] for each in found]
    assert scores == sorted(scores, reverse=True)


def test_two_crowds_leave_a_place_too(memory):
    retries = [f"Charger docking failure {number}, retrying" for number in range(12)]
    learn(memory, [REMEDY, *failures(12), *retries])
    assert REMEDY in texts(memory, QUESTION)


def test_one_text_in_many_contexts_is_a_crowd(either):
    remedy = "When docking fails, clean the contacts"
    either.learn(remedy)
    either.learn_many(
        {"insight": "Docking at the charger failed", "context": {"run": run}} for run in range(40)
    )
    assert remedy in texts(either, "docking at the charger failed")


def test_a_crowd_never_gives_way_to_an_irrelevant_memory(memory):
    learn(memory, [*failures(12), *ENGLISH[:1], *ENGLISH[6:8], *ENGLISH[10:]])
    assert set(texts(memory, QUESTION)) < set(failures(12))


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("dirty lens", ["相机镜头上有灰尘"]),
        ("他不能吃什么坚果", ["用户对花生过敏"]),
        ("where are the spare fuses?", ["Spare fuses are in the drawer"]),
        ("how do I apply for a visa?", []),
        ("如何申请签证", []),
    ],
)
def test_relevant_only_leaves_out_what_is_not_relevant(memory, query, wanted):
    learn(memory, [*CHINESE, *ENGLISH, *ROUND])
    found = memory.recall(query)["memories"]
    assert len(found) == 5
    assert [each["content"] for each in found if each["_relevant"]] == wanted
    assert texts(memory, query, relevant_only=True) == wanted


def test_without_a_model_one_word_of_a_long_question_is_not_relevant(open_memory):
    learn(memory := open_memory(embedder=None), ENGLISH)
    assert texts(memory, "which painter decorated the famous chapel floor in Rome?")
    assert not texts(
        memory, "which painter decorated the famous chapel floor in Rome?", relevant_only=True
    )


def test_a_memory_without_a_vector_is_relevant_by_its_words(open_memory):
    learn(open_memory(embedder="default"), ENGLISH)
    open_memory(embedder=None).learn("相机镜头上有灰尘")
    memory = open_memory(embedder="default", read_only=True)
    assert texts(memory, "相机镜头脏了", relevant_only=True)[0] == "相机镜头上有灰尘"


def test_a_list_is_all_relevant(memory):
    learn(memory, ENGLISH[:2])
    assert [m["_relevant"] for m in memory.recall(relevant_only=True)["memories"]] == [True] * 2


@pytest.mark.parametrize("query", ["E4021", "error E4021"])
def test_another_code_is_not_relevant(memory, query):
    learn(memory, ["Error E4012 means overheating", "The lidar needs cleaning weekly"])
    assert memory.recall(query, relevant_only=True)["total"] == 0
    assert memory.recall(query.replace("21", "12"), relevant_only=True)["total"] == 1
