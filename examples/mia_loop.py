"""MIA's loop over five questions. The second of each structure reuses the first one's plan.

    python examples/mia_loop.py

With MIA_PLANNER_URL or MIA_PLANNER_MODE set, a language model writes the plans. Without them a
scripted planner stands in, so that the example runs anywhere. The memory is the real one.
"""

import os
import re
import tempfile
from pathlib import Path

from robotmem.mia import Assistant, FeedbackLog, Planner, TrajectoryMemory

POPULATION = {"Oslo": 717_000, "Bergen": 292_000, "Lyon": 520_000, "Nice": 353_000}
CAPITAL = {"法国": "巴黎", "挪威": "奥斯陆"}
NAME = re.compile("|".join([*POPULATION, *CAPITAL]))
QUESTIONS = [
    "Is Oslo bigger than Bergen?",
    "Is Lyon bigger than Nice?",
    "法国的首都是哪里？",
    "挪威的首都是哪里？",
    "How many people live in Bergen?",
]


class ScriptedPlanner:
    """Cautious with a new structure. Given a reference, it swaps the names and drops the checks."""

    def plan(self, question, reference=None):
        names = NAME.findall(question)
        if reference is None:
            steps = [f"Search for {name}" for name in names]
            steps += ["Search again to check", "Answer"]
        else:
            unused = iter(names)
            swapped = NAME.sub(lambda _: next(unused), reference)
            steps = [line[3:] for line in swapped.splitlines() if "to check" not in line]
        plan = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, start=1))
        return {
            "question": question,
            "plan": plan,
            "steps": steps,
            "reference_used": bool(reference),
        }


def execute(plan):
    """Your agent goes here. This one has only the two tables above to search."""
    facts = [{**POPULATION, **CAPITAL}[name] for name in NAME.findall(plan["question"])]
    answer = facts[0] if len(facts) == 1 else "yes" if facts[0] > facts[1] else "no"
    return {"answer": answer, "execution": plan["steps"], "success": True}


def ask_feedback(question, answer):
    print("  a new structure, so the user is asked for feedback")
    return "good"


def main():
    has_model = os.environ.get("MIA_PLANNER_URL") or os.environ.get("MIA_PLANNER_MODE")
    with tempfile.TemporaryDirectory() as folder:
        assistant = Assistant(
            TrajectoryMemory(Path(folder) / "memory.jsonl"),
            Planner() if has_model else ScriptedPlanner(),
            FeedbackLog(Path(folder) / "feedback.jsonl"),
        )
        for question in QUESTIONS:
            print(question)
            solution = assistant.solve(question, execute, ask_feedback)
            if solution["plan"]["reference_used"]:
                print("  reused the plan of:", solution["search"]["record"]["question"])
            print("  plan:", " > ".join(solution["plan"]["steps"]))
            print(f"  answer: {solution['answer']}; trajectory {solution['store']['action']}")


if __name__ == "__main__":
    main()
