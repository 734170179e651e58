import itertools
import warnings

import numpy as np
import pytest

from robotmem.core.errors import EmbeddingError, RobotMemWarning, ValidationError
from robotmem.embedding import OnnxEmbedder
from robotmem.mia import FEATURES, TrajectoryMemory
from tests.mia.samples import LIU, LYON, OSLO, YAO, trajectory, write

MATCHES = [
    (YAO, LIU),
    (OSLO, LYON),
    (OSLO, LYON.lower()),
    (OSLO.upper(), LYON.title()),
    ("Is gold heavier than lead?", "Is iron heavier than copper?"),
    ("What is the capital of France?", "what's the capital of turkey"),
    ("When was Albert Einstein born?", "when was taylor swift born"),
    ("What is the boiling point of water?", "What is the boiling point of ethanol?"),
    ("Can you tell me who founded Tesla?", "Who founded Amazon?"),
    ("How do I install Docker on Ubuntu?", "How do I install Python on Windows?"),
    ("苹果和香蕉哪个更甜？", "西瓜跟橙子哪一个比较甜"),
    ("UR5e的最大负载是多少", "Franka Panda的最大负载是多少？"),
    ("悉尼是不是澳大利亚的首都？", "多伦多是加拿大的首都吗"),
]
NEAR_MISSES = [
    ("珠穆朗玛峰有多少米高", "一杯咖啡多少钱"),
    ("How tall is Mount Everest?", "How much is a cup of coffee?"),
    ("What is the Capital of France?", "What is the Population of France?"),
    ("When was Einstein born?", "Where was Einstein born?"),
    ("Who is Einstein?", "What is Kubernetes?"),
    ("Who is the author of Hamlet?", "Who is the wife of the author of Hamlet?"),
    ("List the films directed by Kubrick", "How many films were directed by Kubrick?"),
    ("Which countries border France?", "Which countries do not border France?"),
    (OSLO, "Why is Oslo bigger than Bergen?"),
    ("How do I open the door?", "How do I close the door?"),
    ("Turn on the light", "Turn off the light"),
    ("Restart Docker", "Uninstall Docker"),
    ("Find the red cup and bring it to me", "Find the red cup and throw it away"),
    ("wie hoch ist der berg", "wer schrieb das buch"),
    ("Кто написал Гамлета?", "Где находится Париж?"),
    ("Oslo", "Bergen"),
    ("🙂", "🙁"),
    ("姚明的身高是多少", "姚明的体重是多少"),
    ("价格是多少", "温度是多少"),
    ("北京比上海大吗", "北京不比上海大吗"),
    ("如何在Ubuntu上安装Docker？", "如何在Ubuntu上卸载Docker？"),
    (YAO, "2008年奥运会举办那年，姚明得了多少分？"),
]


class Letters:
    """A model that counts letters, and notes what it was asked."""

    name = "letters"

    def __init__(self):
        self.texts, self.down = [], False

    def embed(self, texts):
        if self.down:
            raise EmbeddingError("No network.")
        self.texts += texts
        return np.array([[text.count(letter) for letter in "aeiourstn"] for text in texts])


@pytest.mark.parametrize("embedder", ["default", None])
@pytest.mark.parametrize(("stored", "asked"), MATCHES)
def test_a_question_finds_its_structure_across_entities(tmp_path, stored, asked, embedder):
    memory = TrajectoryMemory(tmp_path / "m.jsonl", embedder=embedder)
    write(memory.path, trajectory(stored))
    assert memory.search(asked)["record"]["question"] == stored


@pytest.mark.parametrize("embedder", ["default", None])
@pytest.mark.parametrize("pair", NEAR_MISSES)
def test_a_near_miss_does_not_replace_the_other(tmp_path, pair, embedder):
    for number, (first, second) in enumerate([pair, pair[::-1]]):
        memory = TrajectoryMemory(tmp_path / f"{number}.jsonl", embedder=embedder)
        write(memory.path, trajectory(first, searches=9))
        assert memory.store(trajectory(second, searches=1))["action"] == "stored"


@pytest.mark.parametrize("question", ["Tell me a joke", "讲个笑话", "?", YAO, "x" * 9_000])
def test_the_same_question_scores_one_even_without_features(memory, question):
    memory.store(trajectory(question))
    assert memory.search(question)["similarity"] == 1.0
    assert memory.search(f" {question.upper()} ")["similarity"] == 1.0


def test_the_very_question_comes_before_others_of_its_template(memory):
    write(memory.path, trajectory(OSLO, searches=5), trajectory(LYON, searches=1))
    assert memory.search(OSLO)["record"]["question"] == OSLO
    assert memory.search("Is Rome bigger than Milan?")["record"]["question"] == LYON


@pytest.mark.parametrize("asked", ["Is Rome older than Milan?", "How big is Rome?", "北京大吗"])
def test_similarity_weighs_its_parts_50_30_20(memory, asked):
    memory.store(trajectory(OSLO))
    result = memory.search(asked)
    parts = [result[f"{part}_similarity"] for part in ("structure", "template", "semantic")]
    assert result["similarity"] == pytest.approx(np.dot([0.5, 0.3, 0.2], parts), abs=2e-4)
    assert 0 < result["similarity"] < 1


def test_the_best_record_comes_as_nearest_when_nothing_is_found(memory):
    write(memory.path, trajectory(YAO), trajectory(OSLO))
    result = memory.search("Is Oslo in Norway?")
    assert (result["found"], result["record"]) == (False, None)
    assert result["nearest"]["question"] == OSLO


def many_questions():
    forms = ["What is the {} of Oslo?", "How many {}s has Oslo?", "Where is the {} of the city?"]
    nouns = ["mayor", "river", "anthem", "harbor", "budget", "climate", "school", "museum"]
    return [form.format(noun) for form, noun in itertools.product(forms, nouns)]


def test_pruning_finds_what_scoring_every_record_would(tmp_path, memory):
    write(memory.path, *map(trajectory, many_questions()))
    alone = [TrajectoryMemory(tmp_path / f"{number}.jsonl") for number in range(24)]
    for single, question in zip(alone, many_questions(), strict=True):
        write(single.path, trajectory(question))
    for asked in ["What is the weather of Rome?", "Which port is in Rome?", "Why is it wet?"]:
        best = max(single.search(asked)["similarity"] for single in alone)
        assert memory.search(asked)["similarity"] == pytest.approx(best, abs=1e-4)


def test_a_one_off_search_embeds_only_what_can_win_and_only_once(tmp_path):
    write(tmp_path / "m.jsonl", *map(trajectory, many_questions()))
    first, second = Letters(), Letters()
    for model in (first, second):
        TrajectoryMemory("m.jsonl", embedder=model, preload=False).search(
            "How many lakes has Rome?"
        )
    assert all(text.startswith("how many") for text in first.texts if "X" in text)
    assert "how many rivers has X" in first.texts
    assert not {*second.texts} & {*many_questions(), "how many rivers has X"}


def test_after_preloading_a_search_embeds_nothing_that_is_stored(tmp_path):
    write(tmp_path / "m.jsonl", *map(trajectory, many_questions()))
    model = Letters()
    memory = TrajectoryMemory("m.jsonl", embedder=model)
    memory.search("How many lakes has Rome?")
    model.texts.clear()
    memory.search("What is the flag of Rome?")
    texts = {text for text in model.texts if " " in text}
    assert texts == {"what is the flag of X", "What is the flag of Rome?"}


def test_a_model_whose_cosines_are_all_high_makes_no_false_paraphrase():
    class Crowded:
        name = "crowded"

        def embed(self, texts):
            return np.pad(OnnxEmbedder().embed(texts), ((0, 0), (0, 1)), constant_values=2)

    memory = TrajectoryMemory("m.jsonl", embedder=Crowded())
    memory.store(trajectory("Reset my password"))
    assert memory.search("I forgot my password and need a new one")["found"]
    assert not memory.search("Order some flowers for my mother")["found"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-40],
        lambda data: data.replace(b"A", b"B").replace(b"thing", b"truth"),
        lambda data: b"older rules" + data,
    ],
)
def test_a_damaged_cache_changes_no_result(memory, damage):
    write(memory.path, *map(trajectory, many_questions()))
    before = memory.search("What is the weather of Rome?")
    cache = memory.path.with_name("memory.jsonl.cache")
    cache.write_bytes(damage(cache.read_bytes()))
    assert TrajectoryMemory(memory.path).search("What is the weather of Rome?") == before


def test_a_cache_that_cannot_be_written_is_done_without(memory):
    memory.path.with_name("memory.jsonl.cache").mkdir()
    memory.store(trajectory(OSLO))
    assert memory.search(LYON)["found"]


def test_without_the_model_keywords_score_meaning_and_one_warning_says_so():
    model = Letters()
    memory = TrajectoryMemory("m.jsonl", embedder=model)
    model.down = True
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        memory.store(trajectory(OSLO))
        result = memory.search("Is Rome older than Milan?")
    assert [warning.category for warning in caught] == [RobotMemWarning]
    assert result == TrajectoryMemory("m.jsonl", embedder=None).search("Is Rome older than Milan?")
    model.down = False
    assert memory.search("Is Rome older than Milan?") != result


@pytest.mark.parametrize("table", [{}, FEATURES])
def test_an_added_feature_keeps_questions_apart(memory, table):
    memory.store(trajectory("Who founded Tesla?"))
    extended = TrajectoryMemory(memory.path, features={**table, "BANK": r"\bbank\b"})
    assert memory.search("Who founded Deutsche Bank?")["found"]
    assert extended.search("Who founded Deutsche Bank?")["structure_similarity"] == 0
    assert extended.search("Who founded Nokia?")["found"]


def test_the_hundredth_added_feature_counts_as_the_first_does(memory):
    memory.store(trajectory("Who founded Tesla?"))
    table = {f"F{number}": f"unused{number}" for number in range(99)} | {"BANK": "bank"}
    extended = TrajectoryMemory(memory.path, features=table)
    assert extended.search("Who founded Deutsche Bank?")["structure_similarity"] == 0


def test_a_model_that_raises_is_away_like_any_other():
    model = Letters()
    model.embed = lambda texts: 1 / 0
    with pytest.warns(RobotMemWarning, match="ZeroDivisionError.*keywords"):
        assert TrajectoryMemory("m.jsonl", embedder=model).store(trajectory())["action"] == "stored"


def test_a_broken_feature_is_refused_by_name():
    with pytest.raises(ValidationError, match=r"BANK.*regular expression"):
        TrajectoryMemory(features={"BANK": "("})
