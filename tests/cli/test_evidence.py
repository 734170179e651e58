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
    _, best, worst = out("summarize", "ok", "--by", "force").splitlines()
    assert (best.split()[:2], worst.split()[:2]) == (["15", "1"], ["10", "0.6667"])
    _, *recent = out("summarize", "ok", "--by", "force", "--half-life", "4d").splitlines()
    assert [row.split()[0] for row in recent] == ["10", "15"]  # One success is little support.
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


def test_summarize_without_a_path_counts(out, result):
    for text, day in [("Stuck at the door", 2), ("Stuck on the rug", 2), ("Fed the cat", 3)] * 2:
        out("learn", text, "--model", "none", "--at", f"2020-03-{day}")
    heading, *rows = out("summarize", "--by", "day").splitlines()
    assert "Mean" not in heading
    assert [row.split()[:2] for row in rows] == [["2020-03-02", "4"], ["2020-03-03", "2"]]
    assert result("summarize", "--query", "stuck", "--model", "none")["groups"][0]["count"] == 4
    assert '"2020-03",6,' in out("summarize", "--by", "month", "--csv")
    assert out("summarize", "--since", "7d") == "No evidence.\n"


def test_a_fact_is_replaced_and_that_is_undone(out, cli):
    out("learn", "I work at Stripe.", "--at", "2020-03-02")
    new = "I quit Stripe and joined Figma."
    told = out("learn", new, "--at", "2020-05-06")
    assert "2020-03-02 00:00  I work at Stripe." in told
    assert "robotmem update 2 TEXT --replaces ID" in told
    _, first, second, _ = out("recall", "Where do I work?").splitlines()
    assert ("2020-03-02" in first, "2020-05-06" in second) == (True, True)
    out("update", 2, new, "--replaces", 1)
    out("update", 2, new)
    assert "(outdated by 2) I work at Stripe." in out("recall", "Where do I work?")
    out("update", 2, new, "--replaces", "none")
    assert "outdated" not in out("recall", "Where do I work?")
    assert "'first'" in cli("update", 2, new, "--replaces", "first").err
    out("learn", new, "--at", "2020-06-07", "--replaces", 1)
    assert "2020-05-06 00:00, 2020-06-07 00:00" in out("get", 2)
