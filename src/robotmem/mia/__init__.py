"""MIA: plans that improve with experience.

An agent looks up how it solved a question of the same structure, plans from that, keeps the more
efficient trajectory, and asks for feedback only on new questions.
"""

from typing import TYPE_CHECKING

from robotmem.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from robotmem.mia.assistant import Assistant as Assistant
    from robotmem.mia.feedback import FeedbackLog as FeedbackLog
    from robotmem.mia.planner import Planner as Planner
    from robotmem.mia.planner import PlannerError as PlannerError
    from robotmem.mia.structure import FEATURES as FEATURES
    from robotmem.mia.trajectories import TrajectoryMemory as TrajectoryMemory
else:  # So that the `mia` command is running before numpy is imported.
    __getattr__, __dir__, __all__ = on_first_use(__name__)
