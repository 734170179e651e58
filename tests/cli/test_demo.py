import tempfile


def test_the_demo_finds_the_right_lessons_and_leaves_nothing(out, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    steps = out("demo", "--db", "mine.db").split("$ robotmem recall")[1:]
    best = [step.splitlines()[2] for step in steps]
    for row, expected in zip(
        best, ["slipped", "12.5N", "drawer", "at stove", "玻璃杯"], strict=True
    ):
        assert expected in row
    assert list(tmp_path.iterdir()) == []


def test_every_question_of_the_demo_has_an_answer_without_the_model(out):
    assert "No memories" not in out("demo", "--model", "none")
