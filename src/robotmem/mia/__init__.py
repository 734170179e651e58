"""MIA: plans that improve with experience.

An agent looks up how it solved a question of the same structure, plans from that, keeps the more
efficient trajectory, and asks for feedback only on new questions.
"""

from typing import TYPE_CHECKING

from robotmem.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from robotmem.mia.assistant import Assistant
    from robotmem.mia.feedback import FeedbackLog
    from robotmem.mia.planner import Planner, PlannerError
    from robotmem.mia.structure import FEATURES
    from robotmem.mia.trajectories import TrajectoryMemory

__all__ = ["FEATURES", "Assistant", "FeedbackLog", "Planner", "PlannerError", "TrajectoryMemory"]

_HOMES = {
    "FEATURES": "structure",
    "Assistant": "assistant",
    "FeedbackLog": "feedback",
    "Planner": "planner",
    "PlannerError": "planner",
    "TrajectoryMemory": "trajectories",
}

# So that the `mia` command is running before numpy is imported.
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
