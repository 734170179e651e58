"""The whole loop: search, plan, execute, store, and ask for feedback on new questions."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypedDict

from robotmem.mia import lines
from robotmem.mia.efficiency import efficiency_of
from robotmem.mia.feedback import BAD, FeedbackLog, label_of
from robotmem.mia.lines import Record
from robotmem.mia.planner import Plan, Planner
from robotmem.mia.trajectories import SearchResult, StoreResult, TrajectoryMemory


class Solution(TypedDict):
    answer: Any
    search: SearchResult
    plan: Plan
    store: StoreResult
    feedback: Record | None


class Plans(Protocol):
    """What the loop needs of a planner."""

    def plan(self, question: str, reference: str | None = None) -> Plan: ...


class Assistant:
    """The loop over a `memory` of trajectories, a `planner`, and a log of `feedback`.

    Any object with `Planner.plan` can plan. Parts not given are made from the `MIA_*` variables.
    """

    def __init__(
        self,
        memory: TrajectoryMemory | None = None,
        planner: Plans | None = None,
        feedback: FeedbackLog | None = None,
    ) -> None:
        self.memory = TrajectoryMemory() if memory is None else memory
        self.planner: Plans = Planner() if planner is None else planner
        self.feedback = FeedbackLog() if feedback is None else feedback

    def solve(
        self,
        question: str,
        execute: Callable[[Plan], object],
        ask_feedback: Callable[[str, Any], str | None] | None = None,
    ) -> Solution:
        """Plan `question` from experience, have `execute(plan)` do the work, and learn from it.

        `execute` returns the answer, or a dict with `answer` and any of `execution`, `success` and
        `efficiency`. For a new question, `ask_feedback(question, answer)` returns a label, or
        `None` to give none. If the planner or `execute` raises, nothing is written.
        """
        search = self.memory.search(question)
        known = search["record"]
        # A plan that failed is no model for the next.
        reference = known["plan"] if known and efficiency_of(known).success else None
        plan = self.planner.plan(question, reference)
        planned = {"question": question, "plan": plan["plan"], "steps": [*plan["steps"]]}
        outcome = _outcome_of(execute(plan))
        answer = outcome.get("answer", outcome.get("result"))
        trajectory = {**planned, **outcome, "question": question}
        # Checked now, so that the user is not asked about something that cannot be stored.
        efficiency_of(lines.loads(lines.dumps(trajectory)))
        label = None
        try:
            if known is None and ask_feedback is not None:
                said = ask_feedback(question, answer)
                label = None if said is None or not str(said).strip() else label_of(said)
        finally:
            # The work is done, so it is kept even if the user walks away from the prompt.
            store = self.memory.store(
                {**trajectory, "success": False} if label == BAD else trajectory
            )
        feedback = self.feedback.store(question, answer, label)["record"] if label else None
        return {
            "answer": answer,
            "search": search,
            "plan": plan,
            "store": store,
            "feedback": feedback,
        }


_OUTCOME_KEYS = frozenset({"answer", "result", "execution", "success", "efficiency"})


def _outcome_of(returned: object) -> Mapping[str, Any]:
    if isinstance(returned, Mapping) and not _OUTCOME_KEYS.isdisjoint(returned):
        return returned
    return {"answer": returned}
