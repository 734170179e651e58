import pytest

from robotmem.core.errors import ValidationError
from robotmem.mia import FeedbackLog
from tests.mia.samples import read


def test_a_line_has_timestamp_question_result_and_label(tmp_path):
    receipt = FeedbackLog().store("问题", "答案", " GOOD ")
    assert receipt["success"] is True
    assert read(tmp_path / "feedback" / "feedback.jsonl") == [receipt["record"]]
    assert receipt["record"].pop("timestamp")
    assert receipt["record"] == {"question": "问题", "result": "答案", "label": "good"}


def test_list_gives_the_last_ten_unless_told(monkeypatch, tmp_path):
    monkeypatch.setenv("MIA_FEEDBACK_FILE", "mine.jsonl")
    log = FeedbackLog()
    for number in range(12):
        log.store("q", number, "bad")
    assert log.path == tmp_path / "mine.jsonl"
    assert (log.list()["count"], log.list()["total"], log.list(0)["count"]) == (10, 12, 0)
    assert [record["result"] for record in log.list(2)["feedbacks"]] == [10, 11]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("", "a", "good"), "question"), (("q", "a", " "), "label"), (("q", {1}, "good"), "result")],
)
def test_bad_feedback_is_refused_by_cause(arguments, cause):
    log = FeedbackLog()
    with pytest.raises(ValidationError, match=cause):
        log.store(*arguments)
    assert not log.path.exists()
