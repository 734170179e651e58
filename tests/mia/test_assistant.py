import pytest

from robotmem.core.errors import ValidationError
from robotmem.mia import Assistant, PlannerError
from tests.mia.samples import LYON, OSLO, completion, questions, read


@pytest.fixture
def assistant(server, monkeypatch):
    monkeypatch.setenv("MIA_PLANNER_URL", server.url)
    return Assistant()


def searching(times):
    return lambda plan: {"answer": "yes", "execution": ["search"] * times}


def never(question, answer):
    pytest.fail("Feedback was asked for a known structure.")


def test_the_second_question_reuses_the_first_plan_and_asks_no_feedback(assistant, server):
    server.replies = [completion("1. Look up both populations")]
    first = assistant.solve(OSLO, searching(3), lambda question, answer: "so-so")
    second = assistant.solve(LYON, searching(2), never)
    assert (first["plan"]["reference_used"], second["plan"]["reference_used"]) == (False, True)
    assert "Look up both populations" in server.requests[1]["body"]["messages"][-1]["content"]
    assert (first["store"]["action"], second["store"]["action"]) == ("stored", "replaced")
    assert (second["answer"], second["feedback"]) == ("yes", None)
    assert read(assistant.feedback.path) == [first["feedback"]]
    assert (first["feedback"]["question"], first["feedback"]["result"]) == (OSLO, "yes")


@pytest.mark.parametrize("answer", ["yes", 42, None, {"city": "Oslo"}])
def test_the_executor_gets_the_plan_and_may_return_a_bare_answer(assistant, answer):
    plans = []
    solution = assistant.solve(OSLO, lambda plan: plans.append(plan) or answer)
    assert (solution["answer"], plans) == (answer, [solution["plan"]])
    assert read(assistant.memory.path)[0]["steps"] == ["Search", "Answer"]


def test_bad_feedback_makes_a_failure_that_is_not_copied_and_that_any_success_ousts(assistant):
    assistant.solve(OSLO, searching(1), lambda question, answer: "Bad")
    assert read(assistant.memory.path)[0]["success"] is False
    second = assistant.solve(LYON, searching(9))
    assert not second["plan"]["reference_used"]
    assert questions(assistant.memory.path) == [LYON]


@pytest.mark.parametrize("label", [None, ""])
def test_the_user_may_give_no_feedback(assistant, label):
    assert assistant.solve(OSLO, searching(1), lambda question, answer: label)["feedback"] is None
    assert not assistant.feedback.path.exists()


def fail(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("execute", "replies", "error"),
    [
        (fail, [], KeyboardInterrupt),
        (searching(1), [(401, {}, {})], PlannerError),
        (lambda plan: {"answer": "yes", "success": "maybe"}, [], ValidationError),
    ],
)
def test_a_failing_executor_or_planner_harms_nothing(assistant, server, execute, replies, error):
    assistant.solve(OSLO, searching(3))
    before, server.replies = assistant.memory.path.read_bytes(), [*replies]
    with pytest.raises(error):
        assistant.solve(LYON, execute)
    assert assistant.memory.path.read_bytes() == before
    assert not assistant.memory.archive_path.exists()


def test_the_work_is_kept_when_the_feedback_prompt_is_interrupted(assistant):
    with pytest.raises(KeyboardInterrupt):
        assistant.solve(OSLO, searching(1), fail)
    assert questions(assistant.memory.path) == [OSLO]
