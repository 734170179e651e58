"""Going through a data set, marking it, and exporting what is left."""

import os
import re
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.viewer.page.acts import add_filter, press

pytestmark = pytest.mark.slow

NAME = '-it\'s $(echo) "ours"; 厨房'


def record(memory):
    """Twelve reaches of 40 steps. Number 3 first waits for 30 steps, and number 7 shakes."""
    random = np.random.default_rng(0)
    for number in range(12):
        share = np.linspace(0, 1, 40)[:, None]
        state = np.c_[share, np.sin(3 * share)] + np.multiply(divmod(number, 4), 0.03) * (1 + share)
        state = np.r_[state[[0] * 30], state] if number == 3 else state
        state += random.normal(0, 0.05 if number == 7 else 0.0005, state.shape)
        data = {"observation.state": state, "action": state + 0.1}
        with memory.session({"episode": number, "odd": number % 2 == 1}) as episode:
            context = {"trajectory": {"first_step": 0, "steps": len(state)}}
            episode.save_perception("reach", "procedural", data, {"fps": 10}, context=context)


def exported(page, folder, open_memory, db=""):
    """Runs the page's command in a shell, and imports what it wrote."""
    command = page.get_by_label("Export command").text_content()
    program = f'robotmem() {{ "{sys.executable}" -m robotmem "$@"; }}; '
    secret = {"PGPASSWORD": urlsplit(db).password or ""}
    assert not secret["PGPASSWORD"] or secret["PGPASSWORD"] not in page.content()
    subprocess.run(["sh", "-c", program + command], cwd=folder, check=True, env=os.environ | secret)
    copy = open_memory(str(folder / "copy.db"))
    copy.import_(folder / "reviewed")
    return copy


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_data_set_is_audited_marked_by_keyboard_and_exported(db, open_memory, visit, tmp_path):
    pytest.importorskip("pyarrow", reason="needs the [formats] extra")
    memory = open_memory(collection=NAME)
    record(memory)
    page = visit("sessions", collection=NAME)
    press(page, "Audit")
    rows = page.locator(".sessions > li")
    flagged = sum(map(bool, memory.audit("$data.observation.state")["flags"]))
    expect(page.locator(".caption")).to_contain_text(f"worst first. The audit flags {flagged}.")
    worst = [re.match(r"Episode \d+", text)[0] for text in rows.all_inner_texts()[:3]]
    assert set(worst[:2]) == {"Episode 3", "Episode 7"}
    rows.first.get_by_role("link").first.click()

    for place, name in enumerate(worst, 1):
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{name} · reach")
        expect(page.get_by_title("Back to the list")).to_have_text(f"{place} of 12")
        expect(page.get_by_label("Curves of the monitor's score")).to_be_visible()
        if name == "Episode 3":
            expect(page.locator(".verdict")).to_contain_text("idle")
            page.keyboard.press("i")
            expect(page.locator(".marks")).to_contain_text(
                re.compile(r"Keeps steps (29|3\d) to 69")
            )
        elif name == "Episode 7":
            page.keyboard.type("sflquality=it's bad\n")
        else:
            for key in "f", "u", "ArrowRight", "[", "End", "ArrowLeft", "]", "t":
                page.keyboard.press(key)
            expect(page.locator(".marks")).to_contain_text("Keeps steps 1 to 38")
        page.keyboard.press("n" if place < 3 else "p")
    expect(page.get_by_title("Back to the list")).to_have_text("2 of 12")
    (bad,) = memory.sessions(context_filter={"outcome_score": {"$gte": 0}})
    assert (bad["outcome_score"], bad["context"]["quality"]) == (0, "it's bad")
    (waiting,) = memory.sessions(context_filter={"episode": 3})

    page.get_by_title("Back to the list").click()
    page.get_by_text("Export these episodes").click()
    lengths = exported(page, tmp_path, open_memory, db).table("trajectory.steps")[
        "trajectory.steps"
    ]
    assert sorted(lengths) == sorted([38, 70 - waiting["context"]["trim"][0], *[40] * 9])


def test_marks_do_not_move_the_list_and_its_filters_reach_the_export(
    memory, open_memory, visit, tmp_path
):
    pytest.importorskip("pyarrow", reason="needs the [formats] extra")
    record(memory)
    page = visit("sessions?sort=outcome_score&direction=up")
    add_filter(page, "odd", "=", "true")
    page.get_by_role("link", name="Episode 9").click()
    for number in 9, 7:
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"Episode {number}")
        press(page, "Success")
        press(page, "Next")
    expect(page.get_by_title("Back to the list")).to_have_text("4 of 6")
    page.get_by_title("Back to the list").click()
    page.get_by_text("Export these episodes").click()
    expect(page.get_by_label("Export command")).to_contain_text("null")
    assert exported(page, tmp_path, open_memory).count() == 6
    page.get_by_label("Keep", exact=True).select_option(label="Only the successes")
    expect(page.get_by_label("Export command")).not_to_contain_text("null")


def test_a_bag_is_trimmed_in_seconds_and_exported_on_one_clock(
    memory, open_memory, visit, tmp_path
):
    pytest.importorskip("rosbags", reason="needs the [formats] extra")
    from tests.datasets import test_rosbag

    memory.import_(test_rosbag.record(tmp_path / "run", "mcap"))
    page = visit(f"session?id={memory.sessions()[0]['session_id']}&from=0.1&to=0.4")
    page.keyboard.press("t")
    expect(page.locator(".marks")).to_contain_text("Keeps 0.100 s to 0.400 s")
    page.get_by_title("Back to the list").click()
    page.get_by_text("Export these episodes").click()
    page.get_by_label("Action", exact=True).select_option("/joints.position")
    page.get_by_label("State", exact=True).select_option("/pose.pose.position")
    page.get_by_label("Camera", exact=True).select_option("/eye.data")
    expect(page.get_by_label("Export command")).to_contain_text("/eye.data")
    data = exported(page, tmp_path, open_memory).get(1)["data"]
    assert data["action"][:, 0].tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert len(data["observation.images.camera"]) == 9
