"""What users said of the answers."""

from typing import TypedDict

from robotmem.mia import inputs, lines
from robotmem.mia.lines import LinesFile, Record

GOOD, BAD = "good", "bad"


class Receipt(TypedDict):
    success: bool
    record: Record


class Feedbacks(TypedDict):
    feedbacks: list[Record]
    count: int
    total: int


class FeedbackLog:
    """Feedback in a JSON Lines file, which any number of threads and processes may share.

    `path` is the file, else `$MIA_FEEDBACK_FILE`, else ./feedback/feedback.jsonl.
    """

    def __init__(self, path: inputs.PathArgument = None) -> None:
        self.path = inputs.file_path(path, "MIA_FEEDBACK_FILE", "./feedback/feedback.jsonl")
        self._file = LinesFile(self.path)

    def __repr__(self) -> str:
        return f"FeedbackLog({str(self.path)!r})"

    def store(self, question: str, result: object, label: str) -> Receipt:
        """Record `label`, any text such as good or bad, as the verdict on `result`.

        `result` is the answer to `question`, and must fit JSON. Once this returns, it is on disk.
        """
        record = {"timestamp": lines.now(), "question": question, "result": result}
        line = lines.dumps({**record, "label": label_of(label)})
        checked = _parse(line)
        with self._file.locked():
            self._file.append(line)
        return {"success": True, "record": checked}

    def list(self, n: int = 10) -> Feedbacks:
        """The last `n` entries, oldest first."""
        n = inputs.count("n", n)
        records = [*self._file.parse(self._file.split(self._file.read()), _parse).values()]
        last = records[max(len(records) - n, 0) :]
        return {"feedbacks": last, "count": len(last), "total": len(records)}


def label_of(value: object) -> str:
    """Any text is a label. `good` and `bad` have one spelling."""
    label = inputs.text("label", value).strip()
    return label.lower() if label.lower() in (GOOD, BAD) else label


def _parse(line: str) -> Record:
    record = lines.loads(line)
    inputs.question(record.get("question"))
    inputs.text("label", record.get("label"))
    return record
