"""Plans are judged by what came of them."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from robotmem.core.errors import ValidationError
from robotmem.mia import Assistant, FeedbackLog, Planner, TrajectoryMemory
from robotmem.mia.cli import main
from robotmem.mia.feedback import efficiency_of, verdict_of
from tests.mia.samples import LYON, OSLO, YAO, completion, questions, read, trajectory, write

ROME = "Is Rome bigger than Milan?"
WORKS = {"answer": "yes", "execution": ["search"] * 2}


@pytest.fixture
def assistant(server, memory):
    return Assistant(memory, Planner(url=server.url), FeedbackLog("said.jsonl"))


def offered(memory, question=ROME, k=1):
    return [record["question"] for record in memory.search(question, k)["references"]]


def prompt(server):
    return server.requests[-1]["body"]["messages"][-1]["content"]


def test_a_plan_that_keeps_failing_gives_way_to_the_best_archived_one(memory):
    ids = [memory.store(trajectory(q, n))["id"] for q, n in [(ROME, 9), (LYON, 5), (OSLO, 1)]]
    changes = [memory.report(ids[2], success) for success in (False, True, False, False)]
    assert [change["offered"] for change in changes] == [True, True, True, False]
    assert changes[-1]["restored"] == ids[1]
    assert questions(memory.path) == [LYON]
    result = TrajectoryMemory(memory.path).search(OSLO)
    assert result["record"]["id"] == ids[1]
    assert [failure["id"] for failure in result["failures"]] == [ids[2]]


def test_old_failures_do_not_count_against_a_plan_that_mostly_works(memory):
    name = memory.store(trajectory())["id"]
    assert all(memory.report(name, turn % 4 > 0)["offered"] for turn in range(20))


def test_solve_stops_reusing_a_plan_that_fails_and_tells_the_planner(assistant, server):
    assistant.memory.store(trajectory(OSLO))
    used = [assistant.solve(LYON, lambda plan: {"success": False}) for _ in range(5)]
    assert [run["plan"]["reference_used"] for run in used] == [True] + [False] * 4
    assert offered(assistant.memory, OSLO) == [OSLO]
    assert "(Its run failed.)" in prompt(server)


def test_a_failure_counts_against_the_plan_for_that_request_alone(memory):
    own, *others = (f"Put the {thing} on the shelf" for thing in ("mug", "egg", "pan", "vase"))
    name = memory.store(trajectory(own, verified=True))["id"]
    assert not any(memory.report(name, False, other)["offered"] for other in others)
    assert offered(memory, own) == offered(memory, "Put the book on the shelf") == [own]
    result = memory.search("Please place the egg on the shelf.")
    assert (result["found"], result["failures"][0]["fault"]) == (
        False,
        "It failed for this request.",
    )
    assert [memory.report(name, False, own)["offered"] for _ in range(3)] == [True, True, False]


def test_a_failure_also_counts_for_a_paraphrase(memory):
    name = memory.store(trajectory("Cancel my Netflix subscription"))["id"]
    memory.report(name, False, "Cancel my Spotify subscription")
    assert offered(memory, "Cancel my Hulu subscription")
    assert not offered(memory, "How do I cancel my Spotify subscription?")


def test_a_request_keeps_its_plan_until_a_better_one_has_worked_for_it(memory):
    memory.store(trajectory(OSLO, searches=5))
    cheap = memory.store(trajectory(LYON, searches=1))
    assert (cheap["action"], offered(memory), offered(memory, OSLO)) == ("replaced", [LYON], [OSLO])
    memory.report(cheap["id"], True, OSLO)
    assert offered(memory, OSLO) == [LYON]


def test_a_failed_run_is_never_the_record(memory):
    memory.store(trajectory(OSLO, success=False))
    result = memory.search(OSLO)
    assert (result["found"], result["record"], len(result["failures"])) == (False, None, 1)


def test_the_caller_may_veto_a_match(assistant):
    memory = assistant.memory
    write(memory.path, trajectory(OSLO, 1), trajectory(LYON, 2))
    assert memory.search(ROME, accept=lambda r: r["question"] != OSLO)["record"]["question"] == LYON
    assert not assistant.solve(ROME, str, accept=lambda record: False)["plan"]["reference_used"]
    with pytest.raises(ValidationError, match="accept"):
        memory.search(ROME, accept=asyncio.sleep)


def test_only_a_verified_run_evicts_a_plan_that_was_called_good(assistant):
    assistant.solve(OSLO, lambda plan: WORKS, lambda question, answer: "good")
    guess = {"answer": "yes", "execution": [], "success": True}
    for question in (LYON, OSLO):
        assert assistant.solve(question, lambda plan: guess)["store"]["action"] == "discarded"
    checked = assistant.solve(ROME, lambda plan: {**guess, "verified": True})
    assert checked["store"]["action"] == "replaced"


def test_late_praise_brings_back_a_plan_that_a_guess_evicted(memory):
    memory.store(trajectory(OSLO, searches=3))
    memory.store({"question": LYON, "plan": "Guess", "execution": []})
    FeedbackLog().store(OSLO, "yes", "正确")
    assert offered(memory) == [OSLO]


def test_feedback_may_come_just_before_its_run_is_stored(memory):
    FeedbackLog().store(OSLO, "yes", "good")
    memory.store(trajectory(OSLO, searches=3))
    assert memory.store(trajectory(LYON, searches=0))["action"] == "discarded"


@pytest.mark.parametrize("label", ["bad", "不好", "差", "wrong", "bad."])
def test_a_later_complaint_is_a_failure(memory, label):
    memory.store(trajectory(LYON, searches=5))
    memory.store(trajectory(OSLO, searches=1))
    assert main(["feedback", "store", OSLO.lower(), "Yes", label]) == 0
    assert offered(memory) == [LYON]
    assert memory.search(OSLO)["failures"][0]["fault"] == f"The user said: {label}"
    FeedbackLog().store(OSLO, "Yes", "good")
    assert offered(memory) == [OSLO]


def test_a_complaint_is_about_the_run_that_gave_that_answer(memory):
    memory.store(trajectory(OSLO, searches=1, answer=True))
    memory.store(trajectory(OSLO, searches=2, answer=28))
    FeedbackLog().store(OSLO, "28", "wrong")
    result = memory.search(OSLO)
    assert (result["record"]["answer"], result["failures"][0]["answer"]) == (True, 28)


def test_later_complaints_about_reuses_count_against_the_reference(assistant):
    assistant.memory.store(trajectory(OSLO, searches=0))
    for question in (LYON, ROME, "Is Graz bigger than Linz?"):
        assert assistant.solve(question, lambda plan: WORKS)["plan"]["reference_used"]
        assistant.feedback.store(question, "yes", "wrong")
    assert (offered(assistant.memory), offered(assistant.memory, OSLO)) == ([], [OSLO])


def test_after_a_complaint_the_planner_is_told_and_the_user_is_asked(assistant, server):
    server.usual = completion("1. Toss a coin")
    assistant.solve(OSLO, lambda plan: WORKS, lambda question, answer: "bad")
    assistant.solve(OSLO, lambda plan: WORKS)
    assert "failed" in prompt(server)
    assert "Toss a coin" in prompt(server)
    assert offered(assistant.memory) == []
    again = assistant.solve(OSLO, lambda plan: {**WORKS, "answer": "no"}, lambda q, a: "good")
    assert (again["feedback"]["label"], offered(assistant.memory)) == ("good", [OSLO])


def test_a_planner_that_takes_no_failures_is_given_none(memory):
    class Plain:
        def plan(self, question, reference=None):
            return {"plan": "Ask", "steps": ["Ask"]}

    memory.store(trajectory(success=False))
    assert Assistant(memory, Plain()).solve(LYON, lambda plan: "yes")["answer"] == "yes"


@pytest.mark.parametrize(
    ("verdict", "labels"),
    [
        (True, "good|Great!|not bad|yes|no errors|👍|好|不错|很好|对的|没问题|ＯＫ"),
        (False, "BAD.|not good|isn't right|no|nice, but wrong|👎|不好|不太对|错了|很差|没用|不行"),
        (True, "完美|没答错|didnt fail|the right answer|能用"),
        (False, "没答对|没做好|没有回答正确|不能成功|好难用|正确答案是巴黎|不准|不能用|答非所问"),
        (False, "I don't think that's right|I don't think that is correct|didnt work|isnt right"),
        (False, "cannot be right|far from correct|the right answer is Paris|not what I asked"),
        (None, "好慢|so-so|no idea|还行|差不多|badge|好像是"),
    ],
)
def test_labels_are_read_in_the_words_that_people_use(verdict, labels):
    assert [label for label in labels.split("|") if verdict_of(label) is not verdict] == []


def test_search_gives_several_references_best_first(memory):
    records = (
        trajectory(OSLO, 3),
        trajectory(YAO),
        trajectory(LYON, 1),
        trajectory(LYON, 0, 0, False),
    )
    write(memory.path, *records)
    assert (offered(memory, k=5), offered(memory)) == ([LYON, OSLO], [LYON])
    with pytest.raises(ValidationError, match="k"):
        memory.search(ROME, k=0)


def test_a_forgotten_plan_never_returns_and_its_rival_does(memory):
    ids = [memory.store(trajectory(q, n))["id"] for q, n in [(LYON, 5), (OSLO, 1)]]
    assert memory.forget(ids[1])["restored"] == ids[0]
    assert offered(memory) == [LYON]
    assert memory.forget(ids[0])["restored"] is None
    assert read(memory.path) == read(memory.archive_path) == []


def test_a_forgotten_question_is_in_no_file(tmp_path):
    memory = TrajectoryMemory(tmp_path / "memory.jsonl", embedder=None)
    secret, _ = (memory.store(trajectory(question)) for question in (LYON, YAO))
    memory.search(OSLO)
    cache = tmp_path / "memory.jsonl.cache"
    assert b"lyon" in cache.read_bytes()
    kept = [line for line in cache.read_bytes().split(b"\n") if b"lyon" not in line]
    memory.forget(secret["id"])
    assert [file for file in tmp_path.iterdir() if b"lyon" in file.read_bytes().lower()] == []
    assert cache.read_bytes().split(b"\n") == kept


def test_what_was_said_of_a_forgotten_run_does_not_pass_to_another(memory):
    memory.store({"question": LYON, "plan": "look", **WORKS})
    memory.feedback.store(LYON, "yes", "good")
    lazy = memory.store({"question": LYON, "plan": "guess", "answer": "no", "execution": []})
    memory.feedback.store(LYON, "no", "wrong")
    memory.forget(lazy["id"])
    for reader in (memory, TrajectoryMemory(memory.path, feedback=memory.feedback)):
        assert reader.search(LYON)["record"]["plan"] == "look"
    memory.feedback.store(LYON, "Yes, it is", "wrong")
    assert not memory.search(LYON)["found"]


def test_a_line_without_an_id_has_one_that_lasts(memory):
    write(memory.path, trajectory(OSLO), trajectory(YAO))
    name = memory.search(LYON)["record"]["id"]
    TrajectoryMemory(memory.path).forget(name)
    assert read(memory.path) == [trajectory(YAO)]


def test_an_id_that_is_taken_is_not_used_twice(memory):
    assert memory.store(trajectory(OSLO, id="mine"))["id"] == "mine"
    assert memory.store(trajectory(YAO, id="mine"))["id"] != "mine"


def test_an_unknown_id_or_outcome_is_refused_and_nothing_is_written(memory, tmp_path):
    for call, cause in [
        (lambda: memory.forget("nope"), "id 'nope'"),
        (lambda: memory.report("nope", True), "id 'nope'"),
        (lambda: memory.report("nope", "false"), "success"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("own_planner")
def test_the_commands_report_forget_and_tell_the_planner(capsys, server):
    def mia(*arguments):
        assert main(arguments) == 0
        return json.loads(capsys.readouterr().out)

    name = mia("memory", "store", json.dumps(trajectory()))["id"]
    assert mia("memory", "search", LYON, "-k", "2")["references"][0]["id"] == name
    assert [mia("memory", "report", name, "failure")["offered"] for _ in range(3)][1:] == [
        True,
        False,
    ]
    mia("memory", "forget", name)
    assert mia("memory", "list")["total"] == 0
    mia("plan", LYON, "--url", server.url, "--reference=AA", "--reference=BB", "--failure=CC")
    assert all(text in prompt(server) for text in ("AA", "BB", "CC"))


def test_asolve_awaits_executors_side_by_side(assistant):
    async def both():
        started = {OSLO: asyncio.Event(), YAO: asyncio.Event()}

        async def execute(plan):
            started[plan["question"]].set()
            await asyncio.gather(*(event.wait() for event in started.values()))
            return WORKS

        async def ask(question, answer):
            return "good"

        return await asyncio.gather(*(assistant.asolve(q, execute, ask) for q in started))

    assert [run["feedback"]["label"] for run in asyncio.run(both())] == ["good", "good"]
    assert sorted(questions(assistant.memory.path)) == [YAO, OSLO]


def test_solve_refers_an_async_executor_to_asolve(assistant):
    with pytest.raises(ValidationError, match="asolve"):
        assistant.solve(OSLO, asyncio.sleep)


OPENAI = {"type": "function", "function": {"name": "web_search", "arguments": "{}"}}
OTHER = {"type": "function", "function": {"name": "add", "arguments": '{"query": 1}'}}
ANTHROPIC = {"type": "tool_use", "id": "a", "name": "web_search", "input": {}}
LANGCHAIN = {"type": "ai", "content": [ANTHROPIC], "tool_calls": [{"name": "search", "args": {}}]}


@pytest.mark.parametrize(
    ("execution", "searches"),
    [
        ([OPENAI] * 8 + [OTHER], 8),
        ([{"role": "assistant", "content": None, "tool_calls": [OPENAI, OTHER, OPENAI]}], 2),
        ([{"role": "tool", "name": "web_search", "tool_call_id": "a", "content": "…"}], 0),
        ([{"role": "user", "content": "search for it"}], 0),
        ([{"choices": [{"message": {"role": "assistant", "tool_calls": [OPENAI]}}]}], 1),
        ([{"type": "web_search_call"}, {"type": "function_call", "name": "lookup"}], 2),
        ([{"role": "assistant", "content": [{"type": "text", "text": "search"}, ANTHROPIC]}], 1),
        ([{"role": "assistant", "content": [{"type": "web_search_tool_result"}]}], 0),
        ([LANGCHAIN, {"type": "tool", "name": "search", "tool_call_id": "a", "content": ""}], 1),
        ([{"type": "ai", "data": LANGCHAIN}, {"lc": 1, "kwargs": LANGCHAIN}], 2),
        ([[{"tool": "search", "tool_input": "Oslo"}, "search results"]], 1),
        ([{"tools": [{"type": "web_search"}], "output": [{"type": "web_search_call"}] * 2}], 2),
        ([{"tools": [{"type": "web_search"}], "output": [{"type": "message", "content": []}]}], 0),
        ([{"role": "user", "content": [{"type": "search_result", "content": []}] * 3}], 0),
        ([{"role": "model", "parts": [{"function_call": {"name": "search"}}]}], None),
        ([{"name": "agent", "children": [{"name": "search"}]}], None),
        (["ｓｅａｒｃｈ", {"action": "ＳＥＡＲＣＨ"}], 2),
    ],
)
def test_searches_are_counted_in_the_traces_of_real_agents(execution, searches):
    assert efficiency_of({"execution": execution}).search_count == searches


@pytest.mark.parametrize("step", [{"spans": [{"op": "find"}]}, {"x": 1}, 7])
def test_a_trace_that_cannot_be_read_never_wins(memory, step):
    memory.store(trajectory(OSLO, searches=20, steps=30))
    assert (
        memory.store({"question": LYON, "plan": "?", "execution": [step]})["action"] == "discarded"
    )


def test_an_sdks_message_is_stored_as_its_data(memory):
    class Message(BaseModel):
        role: str = "assistant"
        tool_calls: list = [OPENAI]

    memory.store({"question": OSLO, "plan": "Search", "execution": [Message()]})
    assert efficiency_of(read(memory.path)[0]).search_count == 1
