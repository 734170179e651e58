"""The trajectories of one file, as they were when it was read."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from robotmem.mia import inputs, lines
from robotmem.mia.efficiency import Efficiency, efficiency_of
from robotmem.mia.lines import Contents, Record
from robotmem.mia.questions import QuestionReader
from robotmem.mia.similarity import Question, places_of


class Trajectory(NamedTuple):
    id: str
    line: str
    question: str
    plan: str
    efficiency: Efficiency
    verified: bool
    answer: str | None
    timestamp: object

    @classmethod
    def parse(cls, line: str) -> "Trajectory":
        record = lines.loads(line)
        question = inputs.question(record.get("question"))
        plan, timestamp = inputs.text("plan", record.get("plan")), record.get("timestamp")
        if (name := record.get("id")) is None:
            # A line that was written without an id has the same one whenever it is read.
            content = f"{question}\n{plan}\n{timestamp!r}".encode()
            name = hashlib.blake2b(content, digest_size=6).hexdigest()
        answer = answer_text(answer_in(record))
        verified = record.get("verified") is True
        return cls(
            str(name), line, question, plan, efficiency_of(record), verified, answer, timestamp
        )

    @property
    def record(self) -> Record:
        record = lines.loads(self.line)
        return record if record.get("id") is not None else {**record, "id": self.id}


def answer_in(record: Mapping[str, Any]) -> Any:
    return record.get("answer", record.get("result"))


def answer_text(answer: object) -> str | None:
    """Equal for 28 and "28", since an answer on the command line is always text."""
    if answer is None:
        return None
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return text.strip().casefold()


class Shelf:
    """Each view is made when it is first needed."""

    def __init__(self, contents: Contents[Trajectory], reader: QuestionReader) -> None:
        self.contents = contents
        self.trajectories = [*contents.parsed.values()]
        self._reader = reader

    @cached_property
    def questions(self) -> list[Question]:
        return self._reader.stored([trajectory.question for trajectory in self.trajectories])

    @cached_property
    def by_id(self) -> dict[str, Trajectory]:
        return {trajectory.id: trajectory for trajectory in self.trajectories}

    def of_family(self, family: Hashable) -> list[Trajectory]:
        return [self.trajectories[place] for place in self._families.get(family, ())]

    def of_spelling(self, spelling: str) -> list[Trajectory]:
        return [self.trajectories[place] for place in self._spellings.get(spelling, ())]

    @cached_property
    def _families(self) -> dict[Hashable, list[int]]:
        return places_of(question.family for question in self.questions)

    @cached_property
    def _spellings(self) -> dict[Hashable, list[int]]:
        return places_of(question.spelling for question in self.questions)
