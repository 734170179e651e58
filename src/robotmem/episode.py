"""A session as a `with` block."""

from functools import partial
from typing import TYPE_CHECKING

from robotmem.core import results
from robotmem.core.errors import ValidationError

if TYPE_CHECKING:
    from robotmem.memory import RobotMemory


class Episode:
    """`learn` and `save_perception` record into the session. `recall` searches its collection.

    Set `outcome_score` before the block ends. Afterwards `result` is what `end_session` returned.
    """

    def __init__(self, memory: "RobotMemory", started: results.SessionStarted) -> None:
        self._memory = memory
        self.session_id = started["session_id"]
        self.collection = started["collection"]
        self.outcome_score: float | None = None
        self.result: results.SessionEnded | None = None
        self.learn = partial(memory.learn, session_id=self.session_id)
        self.save_perception = partial(memory.save_perception, session_id=self.session_id)
        self.recall = partial(memory.recall, collection=self.collection)

    def __repr__(self) -> str:
        return f"Episode({self.session_id!r})"

    def __enter__(self) -> "Episode":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.result = self._memory.end_session(self.session_id, self.outcome_score)
        except ValidationError:
            self.result = self._memory.end_session(self.session_id)  # A bad score leaves none open.
            raise
