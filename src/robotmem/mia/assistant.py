"""The whole loop: search, plan, execute, store, and ask for feedback on new questions."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypedDict

from robotmem.core.errors import ValidationError
from robotmem.mia import lines
from robotmem.mia.feedback import FeedbackLog, answer_in, answer_text, efficiency_of, verdict_of
from robotmem.mia.lines import Record
from robotmem.mia.planner import Plan, Planner
from robotmem.mia.structure import spelling_of
from robotmem.mia.trajectories import Accept, SearchResult, StoreResult, TrajectoryMemory

_OUTCOME_KEYS = {"answer", "result", "execution", "success", "efficiency"}


class Solution(TypedDict):
    answer: Any
    search: SearchResult
    plan: Plan
    store: StoreResult
    feedback: Record | None


class Plans(Protocol):
    """What the loop needs of a planner. One that takes `failures` is given them too."""

    def plan(self, question: str, reference: str | None = None) -> Plan: ...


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
        run, said = _Run(self, question, accept), None
        wants_feedback = run.take(execute(run.plan))
        try:
            if wants_feedback and ask_feedback is not None:
                said = _label(ask_feedback(question, run.answer))
        finally:
            # The work is done, so it is kept even if the user walks away from the prompt.
            solution = run.learn(said)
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

        run, said = await to_thread(_Run, self, question, accept), None
        wants_feedback = await to_thread(run.take, await _awaited(execute(run.plan)))
        try:
            if wants_feedback and ask_feedback is not None:
                said = _label(await _awaited(ask_feedback(question, run.answer)))
        finally:
            solution = await to_thread(run.learn, said)
        return solution


class _Run:
    """One question. It is planned at once, and then comes `take`, and last `learn`."""

    def __init__(self, assistant: Assistant, question: str, accept: Accept | None) -> None:
        self._memory, self._log, self._question = assistant.memory, assistant.feedback, question
        self._search = search = self._memory.search(question, accept=accept)
        reference = next((record["plan"] for record in search["references"]), None)
        plan, told = assistant.planner.plan, {}
        if search["failures"] and "failures" in inspect.signature(plan).parameters:
            told["failures"] = search["failures"]
        self.plan = plan(question, reference, **told)

    def take(self, returned: Any) -> bool:
        """Takes in what `execute` returned, and tells whether the user should be asked."""
        if inspect.iscoroutine(returned):
            returned.close()
            raise ValidationError("execute: expected an answer, found a coroutine. Use asolve.")
        if not isinstance(returned, Mapping) or _OUTCOME_KEYS.isdisjoint(returned):
            returned = {"answer": returned}
        question, self.answer = self._question, answer_in(returned)
        planned = {"question": question, "plan": self.plan["plan"], "steps": [*self.plan["steps"]]}
        # Checked now, so that the user is not asked about something that cannot be stored.
        self._record = lines.loads(lines.dumps({**planned, **returned, "question": question}))
        efficiency_of(self._record)
        spelling, verdicts = spelling_of(question), self._log.verdicts().parsed.values()
        said = [each for each in verdicts if each.spelling == spelling and each.good is not None]
        self._complaint = said[-1] if said and not said[-1].good else None
        return self._complaint is not None or not self._search["references"]

    def learn(self, label: str | None) -> Solution:
        record, question, search = self._record, self._question, self._search
        good = None if label is None else verdict_of(label)
        # The plan and the answer that were called bad are no better the second time.
        repeats = self._complaint and self._complaint.answer == answer_text(answer_in(record))
        has_failed = any(failure["plan"] == record["plan"] for failure in search["failures"])
        if good is False or (repeats and has_failed and not good):
            record["success"] = False
        store = self._memory.store(record)
        for reference in search["references"]:
            # Another process may have forgotten it since.
            with suppress(ValidationError):
                self._memory.report(reference["id"], efficiency_of(record).success, question)
        said = self._log.store(question, self.answer, label)["record"] if label else None
        return Solution(
            answer=self.answer, search=search, plan=self.plan, store=store, feedback=said
        )


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _label(said: object) -> str | None:
    return None if said is None or not str(said).strip() else lines.text("label", said).strip()
