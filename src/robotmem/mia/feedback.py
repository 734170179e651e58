"""What users said of the answers."""

from typing import NamedTuple, TypedDict

from robotmem.mia import inputs, lines
from robotmem.mia.lines import Contents, ParsedFile, Record
from robotmem.mia.shelf import answer_text
from robotmem.mia.structure import spelling_of
from robotmem.mia.verdicts import verdict_of

GOOD, BAD = "good", "bad"


class Receipt(TypedDict):
    success: bool
    record: Record


class Feedbacks(TypedDict):
    feedbacks: list[Record]
    count: int
    total: int


class Verdict(NamedTuple):
    spelling: str  # of the question
    answer: str | None
    label: str
    good: bool | None
    timestamp: object

    @classmethod
    def parse(cls, line: str) -> "Verdict":
        record = lines.loads(line)
        spelling = spelling_of(inputs.question(record.get("question")))
        label, answer = inputs.text("label", record.get("label")), answer_text(record.get("result"))
        return cls(spelling, answer, label, verdict_of(label), record.get("timestamp"))


class FeedbackLog:
    """Feedback in a JSON Lines file, which any number of threads and processes may share.

    `path` is the file, else `$MIA_FEEDBACK_FILE`, else ./feedback/feedback.jsonl.
    """

    def __init__(self, path: inputs.PathArgument = None) -> None:
        self.path = inputs.file_path(path, "MIA_FEEDBACK_FILE", "./feedback/feedback.jsonl")
        self._file = ParsedFile(self.path, Verdict.parse)

    def __repr__(self) -> str:
        return f"FeedbackLog({str(self.path)!r})"

    def store(self, question: str, result: object, label: str) -> Receipt:
        """Record `label`, any text such as good or bad, as the verdict on `result`.

        `result` is the answer to `question`, and must fit JSON. Once this returns, it is on disk,
        and every `TrajectoryMemory` that reads this log counts it.
        """
        record = {"timestamp": lines.now(), "question": question, "result": result}
        line = lines.dumps({**record, "label": label_of(label)})
        Verdict.parse(line)
        with self._file.locked():
            self._file.append(line)
        return {"success": True, "record": lines.loads(line)}

    def list(self, n: int = 10) -> Feedbacks:
        """The last `n` entries, oldest first."""
        n = inputs.count("n", n)
        contents = self.verdicts()
        places = [*contents.parsed]
        last = [lines.loads(contents.lines[place]) for place in places[max(len(places) - n, 0) :]]
        return {"feedbacks": last, "count": len(last), "total": len(places)}

    def verdicts(self) -> Contents[Verdict]:
        return self._file.contents()


def label_of(value: object) -> str:
    """Any text is a label. `good` and `bad` have one spelling."""
    label = inputs.text("label", value).strip()
    return label.lower() if label.lower() in (GOOD, BAD) else label
