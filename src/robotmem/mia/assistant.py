"""The whole loop: search, plan, execute, store, and ask for feedback on new questions."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypedDict

from robotmem.core.errors import ValidationError
from robotmem.mia import lines
from robotmem.mia.feedback import FeedbackLog, label_of, verdict_of
from robotmem.mia.lines import Record
from robotmem.mia.planner import Plan, Planner
from robotmem.mia.records import answer_in, answer_text, efficiency_of
from robotmem.mia.structure import spelling_of
from robotmem.mia.trajectories import Accept, SearchResult, StoreResult, TrajectoryMemory


class Solution(TypedDict):
    answer: Any
    search: SearchResult
    plan: Plan
    store: StoreResult
    feedback: Record | None


class Plans(Protocol):
    """What the loop needs of a planner. One that takes `failures` is given them too."""

    def plan(self, question: str, reference: str | None = None) -> Plan: ...


class _Run(NamedTuple):
    search: SearchResult
    plan: Plan
    trajectory: Record
    answer: Any
    wants_feedback: bool
    repeats_failure: bool


class Assistant:
    """The loop over a `memory` of trajectories, a `planner`, and a log of `feedback`.

    Any object with `Planner.plan` can plan. Parts not given are made from the `MIA_*` variables.
    `feedback` becomes the log that `memory` reads.
    """

    def __init__(
        self,
        memory: TrajectoryMemory | None = None,
        planner: Plans | None = None,
        feedback: FeedbackLog | None = None,
    ) -> None:
        self.memory = TrajectoryMemory() if memory is None else memory
        self.planner: Plans = Planner() if planner is None else planner
        self.feedback = self.memory.feedback = feedback or self.memory.feedback

    def solve(
        self,
        question: str,
        execute: Callable[[Plan], object],
        ask_feedback: Callable[[str, Any], str | None] | None = None,
        *,
        accept: Accept | None = None,
    ) -> Solution:
        """Plan `question` from experience, have `execute(plan)` do the work, and learn from it.

        `execute` returns the answer, or a dict with `answer` and any of `execution`, `success`,
        `verified` and `efficiency`. If there was no plan to reuse, or the last answer to this
        question was called bad, `ask_feedback(question, answer)` returns a label, or `None` to give
        none. `accept` is that of `search`. If the planner or `execute` raises, nothing is written.
        """
        search, plan = self._plan(question, accept)
        run, said = self._run(question, search, plan, execute(plan)), None
        try:
            if run.wants_feedback and ask_feedback is not None:
                said = _label(ask_feedback(question, run.answer))
        finally:
            # The work is done, so it is kept even if the user walks away from the prompt.
            solution = self._learn(run, said)
        return solution

    async def asolve(
        self,
        question: str,
        execute: Callable[[Plan], object],
        ask_feedback: Callable[[str, Any], object] | None = None,
        *,
        accept: Accept | None = None,
    ) -> Solution:
        """`solve`, where `execute` and `ask_feedback` may be async. The rest runs in threads."""
        # Slow to import, and the commands have no use for it.
        from asyncio import to_thread

        search, plan = await to_thread(self._plan, question, accept)
        returned = await _awaited(execute(plan))
        run, said = await to_thread(self._run, question, search, plan, returned), None
        try:
            if run.wants_feedback and ask_feedback is not None:
                said = _label(await _awaited(ask_feedback(question, run.answer)))
        finally:
            solution = await to_thread(self._learn, run, said)
        return solution

    def _plan(self, question: str, accept: Accept | None) -> tuple[SearchResult, Plan]:
        search = self.memory.search(question, accept=accept)
        reference = next((record["plan"] for record in search["references"]), None)
        told = {}
        if search["failures"] and "failures" in inspect.signature(self.planner.plan).parameters:
            told["failures"] = search["failures"]
        return search, self.planner.plan(question, reference, **told)

    def _run(self, question: str, search: SearchResult, plan: Plan, returned: object) -> _Run:
        if inspect.iscoroutine(returned):
            returned.close()
            raise ValidationError("execute: expected an answer, found a coroutine. Use asolve.")
        outcome = _outcome_of(returned)
        planned = {"question": question, "plan": plan["plan"], "steps": [*plan["steps"]]}
        # Checked now, so that the user is not asked about something that cannot be stored.
        trajectory = lines.loads(lines.dumps({**planned, **outcome, "question": question}))
        efficiency_of(trajectory)
        spelling = spelling_of(question)
        said = [v for v in self.feedback.verdicts().parsed.values() if v.spelling == spelling]
        last = next((verdict for verdict in reversed(said) if verdict.good is not None), None)
        complaint = last if last and not last.good else None
        # The plan and the answer that were called bad are no better the second time.
        repeats = (
            complaint is not None
            and complaint.answer == answer_text(answer_in(trajectory))
            and any(failure["plan"] == trajectory["plan"] for failure in search["failures"])
        )
        wants_feedback = complaint is not None or not search["references"]
        return _Run(search, plan, trajectory, answer_in(outcome), wants_feedback, repeats)

    def _learn(self, run: _Run, label: str | None) -> Solution:
        trajectory, question = run.trajectory, run.trajectory["question"]
        good = None if label is None else verdict_of(label)
        if good is False or (run.repeats_failure and not good):
            trajectory = {**trajectory, "success": False}
        store = self.memory.store(trajectory)
        for reference in run.search["references"]:
            # Another process may have forgotten it since.
            with suppress(ValidationError):
                self.memory.report(reference["id"], efficiency_of(trajectory).success, question)
        feedback = self.feedback.store(question, run.answer, label)["record"] if label else None
        return {
            "answer": run.answer,
            "search": run.search,
            "plan": run.plan,
            "store": store,
            "feedback": feedback,
        }


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _label(said: object) -> str | None:
    return None if said is None or not str(said).strip() else label_of(said)


def _outcome_of(returned: object) -> Mapping[str, Any]:
    keys = {"answer", "result", "execution", "success", "efficiency"}
    if isinstance(returned, Mapping) and not keys.isdisjoint(returned):
        return returned
    return {"answer": returned}
