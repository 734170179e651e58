import csv
import io
import json


def trials(out):
    for force, ok in ((10, True), (10, True), (10, False), (15, True)):
        out(
            "learn",
            "a grasp",
            "--model",
            "none",
            "--context",
            json.dumps({"force": force, "ok": ok}),
        )


def test_summarize_shows_the_best_group_first(out, result):
    trials(out)
    _, best, worst = out("summarize", "ok", "--by", "force", "--half-life", "4d").splitlines()
    assert (best.split()[:2], worst.split()[:2]) == (["15", "1"], ["10", "0.6667"])
    assert result("summarize", "ok")["groups"][0]["mean"] == 0.75
    rows = list(csv.DictReader(io.StringIO(out("summarize", "ok", "--by", "force", "--csv"))))
    assert [(row["by"], row["count"]) for row in rows] == [("15", "1"), ("10", "3")]


def test_a_table_has_a_row_for_each_sighting(out, result, cli):
    trials(out)
    assert len(out("table").splitlines()) == 5
    assert result("table", "force", "--order-by=-force", "-n", 2)["force"] == [15, 10]
    assert "No memory has grip" in cli("table", "grip").err


def test_text_stays_text_in_csv(out):
    notes = ["=1+1", " @SUM(A1)", "-2", 'a "b",\n;=c', "杯子"]
    for note in notes:
        context = json.dumps({"=name": note, "offset": -2, "at": [1, 2]})
        out("learn", "a note", "--model", "none", "--context", context)
    rows = list(csv.DictReader(io.StringIO(out("table", "--csv"), newline="")))
    assert [row["'=name"] for row in rows] == ["'" + note for note in notes[:3]] + notes[3:]
    assert (rows[0]["offset"], rows[0]["context.at"]) == ("-2", "[1, 2]")


def test_update_session_relabels(out, result):
    session_id = out("start-session").strip()
    out("end-session", session_id, "--outcome", 1, "--model", "none")
    assert "was 1" in out("update-session", session_id, "--outcome", 0.5)
    assert (
        len(result("sessions", "--filter", '{"outcome_score": 0.5}', "--order-by", "ended_at")) == 1
    )
