"""A view says what is the case: its digits, its colours, its counts and what it leaves out."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.viewer.page.acts import add_filter, contents, dot, enter, press

pytestmark = [pytest.mark.filterwarnings("ignore:No memory has the path"), pytest.mark.slow]


def record(memory, score, context=None, lesson=None, **options):
    session_id = memory.start_session(context, **options)["session_id"]
    if lesson:
        memory.learn("a grasp", lesson, session_id=session_id)
    memory.end_session(session_id, score)
    return session_id


def test_all_that_is_typed_counts_whichever_button_is_pressed(memory, visit):
    for text, force in ("mug held", 0.7), ("mug slipped", 0.3), ("door shut", 0.6):
        memory.learn(text, {"force": force, "id": "007"})
    page = visit()
    page.get_by_label("Query").fill("mug")
    add_filter(page, "id", "=", "007")
    expect(page.get_by_label("Query")).to_have_value("mug")
    expect(contents(page).last).to_have_text("door shut")

    page.get_by_label("Filter path").fill("force")
    page.get_by_label("Filter operator").select_option(label=">")
    page.get_by_label("Query").fill("door")
    press(page, "Search")
    expect(contents(page).first).to_have_text("door shut")
    page.get_by_label("Filter value").fill(".5")
    press(page, "Search")
    expect(page.locator(".condition span")).to_have_text(["id = 007", "force > 0.5"])
    expect(contents(page)).to_have_text(["door shut", "mug held"])
    expect(page.get_by_label("Filter path")).to_have_value("")


def test_numbers_have_the_digits_that_tell_them_apart(memory, visit):
    for gain, east in (0.0005123, -122.4194155001), (0.0014999, -122.4194166001):
        memory.learn("a fix", {"gain": gain, "at": [east, 37.7749 + gain / 1000]})
    page = visit()
    expect(page.locator(".chips li")).to_contain_text(
        ["gain 0.0014999", "at [-122.419417, ", "gain 0.0005123", "at [-122.419416, "]
    )
    visit("map")
    page.locator("canvas").click()
    expect(page.locator(".nearest header")).to_contain_text(re.compile(r"-122\.41941\d+, 37\.7749"))


def test_the_map_counts_the_sightings_that_pass_and_names_a_wrong_colour(memory, visit):
    for robot, score in [("A", 0.1)] * 9 + [("B", 0.9)]:
        record(memory, score, {"robot": robot}, {"at": [1, 2], "crashed": True, "note": "x"})
    page = visit("map")
    expect(page.locator(".legend li")).to_contain_text(["success 1", "failure 9"])
    add_filter(page, "$session.robot", "=", "A")
    expect(page.locator(".legend li")).to_have_text(["failure 9"])
    page.locator("canvas").click(position=dot(page, "failure"))
    expect(page.locator(".tally")).to_have_text(["failure 9"])
    enter(page, "Colour", "crashed")
    expect(page.locator(".legend li")).to_have_text(["true 9"])
    enter(page, "Colour", "crahsed")
    expect(page.locator(".notice")).to_contain_text("No memory has crahsed")
    enter(page, "Colour", "note")
    expect(page.locator(".notice")).to_contain_text("None of these has a number or a flag at note")


def test_the_map_offers_each_length_of_point_and_keeps_its_zoom(memory, visit):
    places = [[i, i % 7, 0.5] for i in range(200)] + [[i, 1] for i in range(30)] + [None]
    memory.learn_many({"insight": "a step", "context": {"at": at}} for at in places)
    page = visit("map")
    expect(page.get_by_role("heading", name="200 memories")).to_be_visible()
    expect(page.get_by_text("Not drawn: 30 with a 2-D point, 1 without a point")).to_be_visible()
    page.get_by_label("Points", exact=True).select_option(label="2-D (30)")
    expect(page.get_by_role("heading", name="30 memories")).to_be_visible()

    canvas, spot = page.locator("canvas"), {"x": 100, "y": 100}
    canvas.hover(position={"x": 700, "y": 200})
    page.mouse.wheel(0, -900)
    expect(page).to_have_url(re.compile("zoom="))
    canvas.click(position=spot)
    nearest = contents(page).first.get_by_role("link")
    chosen = nearest.get_attribute("href")
    nearest.click()
    expect(page.get_by_role("heading", name="Memory #")).to_be_visible()
    page.go_back()
    expect(nearest).to_have_attribute("href", chosen)
    with page.expect_response("**/api/nearest?*") as again:
        canvas.click(position=spot)
    assert f"#memory?id={again.value.json()['memories'][0]['id']}" == chosen != "#memory?id=204"
    assert again.value.json()["target"][0] > 20


def test_a_click_beside_a_lone_failure_opens_it(open_memory, clock, visit):
    memory = open_memory(durable=False)
    for number in range(200):
        record(memory, 0.1 if number == 120 else 0.95, {"number": number})
        clock.advance(minutes=1)
    page = visit("sessions")
    lone = dot(page, "failure")
    page.locator(".outcomes").click(position={"x": lone["x"] + 9, "y": lone["y"]})
    expect(page.locator("main")).to_contain_text("number120")


def test_sessions_sort_and_filter_by_their_own_values_and_their_memories(memory, clock, visit):
    for name, score, reward in ("a", 0.9, -5), ("b", 0.2, 30), ("c", 0.6, 4):
        record(memory, score, {"name": name}, {"reward": reward})
        clock.advance(minutes=1)
    memory.start_session({"name": "d"})
    page = visit("sessions")
    rows, caption = page.locator(".sessions > li"), page.locator(".caption")
    enter(page, "Sort by", "outcome_score")
    expect(rows).to_contain_text(["name a", "name c", "name b", "name d"])
    expect(rows.first).to_contain_text("a grasp")
    page.get_by_label("Order", exact=True).select_option(label="lowest first")
    expect(rows).to_contain_text(["name b", "name c", "name a", "name d"])
    enter(page, "Sort by", "reward")
    expect(rows).to_contain_text(["reward -5", "reward 4", "reward 30", "name d"])
    add_filter(page, "reward", ">", "0")
    page.reload()
    expect(rows).to_contain_text(["name c", "name b"])
    expect(page.get_by_text("mean 0.40 over 2 scored sessions")).to_be_visible()
    visit("sessions?sort=rewrad")
    expect(page.locator(".notice")).to_contain_text("No memory has rewrad")
    page.get_by_label("Status", exact=True).select_option(label="Open")
    expect(caption).to_contain_text("1 open session of 4")


def test_an_empty_view_says_where_the_rest_is(memory, visit):
    record(memory, 1, collection="kitchen")
    memory.forget(memory.learn("mugs slip", collection="hall")["memory_id"], "wrong")
    page = visit("sessions")
    expect(page.locator(".empty")).to_contain_text("This collection has no sessions")
    page.get_by_role("link", name="kitchen").click()
    expect(page.locator(".sessions > li")).to_have_count(1)
    expect(visit("forgotten").locator(".empty")).to_contain_text("Try hall (1)")
    expect(visit("search?collection=hall").locator(".empty")).to_contain_text("is forgotten")


def test_evidence_sets_the_recent_against_all_time(memory, visit):
    trials = [(10, True)] * 8 + [(15, False)] + [(10, False)] * 2 + [(15, True)] * 3
    memory.learn_many(
        {
            "insight": "a grasp",
            "context": {"params": {"force": force}, "task": {"success": held}, "arm": "left"}
            | {"stamp": 1767182400123456789 + day},
            "at": f"2026-02-{day + 1:02}",
        }
        for day, (force, held) in enumerate(trials)
    )
    memory.learn("a note")
    page = visit("evidence")
    expect(page.get_by_label("task.success against params.force")).to_be_visible()
    enter(page, "Half-life", "2d")
    expect(page.locator(".legend")).to_contain_text("half-life of 2d")
    for column, half_life in (0, "2d"), (1, None):
        groups = memory.summarize("task.success", "params.force", half_life=half_life)["groups"]
        for group in groups:
            row = page.get_by_role("row").filter(
                has=page.get_by_role("link", name=str(group["by"]))
            )
            shown = re.findall(r"\d\.\d+", row.locator("td").nth(column).inner_text())[:3]
            figures = [group[name] for name in ("mean", "low", "high")]
            assert list(map(float, shown)) == pytest.approx(figures, abs=0.005)
    expect(page.locator(".caption")).to_contain_text(
        re.compile("14 sightings in 2 values.*: 1 sighting$")
    )
    assert dot(page, "success")["x"] > dot(page, "unknown")["x"]
    page.get_by_role("link", name="15").click()
    expect(page.locator(".condition")).to_contain_text("params.force = 15")
    page.go_back()
    enter(page, "Against", "stamp")
    expect(page.get_by_role("rowheader", name="1767182400123456790")).to_be_visible()
    dot(page, "unknown")
    enter(page, "Against", "arm")
    expect(page.get_by_role("rowheader")).to_have_text(["left"])
    enter(page, "Against", "arn")
    expect(page.locator(".empty")).to_contain_text("No memory has arn")


def test_evidence_counts_episodes_and_puts_the_best_supported_first(memory, clock, visit):
    for policy, score in [("old", 1)] * 2 + [("new", 0), ("new", 1), ("new", 1)] * 4:
        record(memory, score, {"policy": policy}, {"held": True} if score else None)
        clock.advance(days=30 if policy == "old" else 1)
    page = visit("evidence?path=$session.outcome_score&by=$session.policy&half_life=4d")
    expect(page.get_by_role("rowheader")).to_have_text(["new", "old"])
    expect(page.locator("td").nth(1)).to_contain_text(re.compile("^0.67.*12 episodes"))
    page.get_by_role("link", name="new", exact=True).click()
    expect(page.locator(".sessions > li")).to_have_count(12)
    page.go_back()
    enter(page, "Half-life", "soon")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^Half-life: expected .*'soon'.$"))


def test_an_outdated_fact_is_marked_on_the_map_and_its_successor_links_to_it(memory, clock, visit):
    memory.learn("the dock is by the door", {"at": [0, 0], "floor": 1})
    clock.advance(days=1)
    memory.learn("we moved it under the stairs", {"at": [90, 5], "floor": 2}, replaces=[1])
    page = visit("map")
    expect(page.locator(".legend li")).to_have_text(["outdated 1"])
    page.locator("canvas").click(position=dot(page, "outdated"))
    expect(page.locator(".nearest .rows > li").first).to_contain_text("outdated by #2")

    page.locator("canvas").hover(position={"x": 60, "y": 60})
    page.mouse.wheel(0, -900)
    expect(page).to_have_url(re.compile("zoom="))
    add_filter(page, "floor", "=", "2")
    assert "zoom=" not in page.url
    contents(page).get_by_role("link").click()
    page.get_by_role("link", name="the dock is by the door").click()
    expect(page.locator(".notice")).to_contain_text("Outdated by #2")


def test_episodes_without_a_score_chart_their_reward_without_its_noise(memory, clock, visit):
    for reward in 0.999999998, 1, 7.0000000001:
        record(memory, None, lesson={"trajectory": {"total_reward": reward}})
        clock.advance(minutes=1)
    page = visit("sessions?sort=trajectory.total_reward")
    expect(page.get_by_text("mean 3 over 3 sessions")).to_be_visible()
    expect(page.locator(".outcomes")).to_be_visible()
    expect(page.locator(".chips li")).to_have_text([f"trajectory.total_reward {n}" for n in "711"])
    page.get_by_label("Chart").select_option("outcome_score")
    expect(page.get_by_text("None has a score")).to_be_visible()


def test_a_time_in_a_filter_gives_the_right_rows_or_a_message(memory, visit):
    for at in "2026-03-04T23:00:00", "2026-03-05T08:30:00", "2026-03-09T18:30:00":
        record(memory, 1, {"shift": at})
    page = visit("sessions")
    expect(page.locator('#paths [value="$session.shift"]')).to_be_attached()
    for path, operator, text, advice in [
        ("shift", ">", "2026-03-09 6:30 PM", "Type a day or a time"),
        ("shift", "≠", "8:30", "Type a day or a time"),
        ("shift", "<", "2026", "Type a day or a time"),
        ("shift", "=", "2026-02-30", "Type a day or a time"),
        ("rare", "≥", "Mar 9, 2026", "a time such as 2026-03-09 18:30"),
        ("started_at", "=", "2026-03-05", "Use From and To"),
    ]:
        page.get_by_label("Filter path").fill(path)
        page.get_by_label("Filter operator").select_option(label=operator)
        enter(page, "Filter value", text)
        expect(page.locator(".advice")).to_contain_text(advice)
    rows = page.locator(".sessions > li")
    add_filter(page, "shift", "≤", "2026-03-05")
    expect(rows).to_have_count(2)
    page.get_by_label("Filter path").fill("shift")
    enter(page, "Filter value", "2026-03-05")
    expect(rows).to_have_text([re.compile("03-05T08:30")])


@pytest.mark.parametrize("width", [1200, 390])
def test_long_labels_of_the_map_stay_apart(memory, visit, width):
    for i in range(2):
        memory.learn("a fix", {"at": [139.6917 + i * 1.2e-4, 35.6895 + i * 1e-4]})
    page = visit()
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("""() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        if (text.startsWith("↑")) [window.drawn, window.labels] = [window.labels, []];
        if (text.startsWith("139.")) (window.labels ??= []).push([x, this.measureText(text).width]);
        fillText.call(this, text, x, y);
      };
    }""")
    visit("map?zoom=139.69176,35.68955,1.8e-7")
    labels = page.wait_for_function("() => window.drawn").json_value()
    assert labels
    assert all(b - a > (wide + next_) / 2 + 4 for (a, wide), (b, next_) in pairwise(labels))


def test_the_days_of_sessions_are_the_readers(memory, clock, visit):
    for _ in range(3):  # At 18:30, 21:30 and 00:30 in Shanghai.
        record(memory, 1)
        clock.advance(hours=3)
    page = visit("sessions?until=2026-03-09")
    expect(page.locator(".sessions > li")).to_have_count(2)
    page.get_by_label("To", exact=True).fill("")
    enter(page, "From", "2026-03-10")
    expect(page.locator(".sessions > li")).to_have_count(1)


def test_a_bound_that_is_almost_a_number_is_not_compared_as_text(memory, visit):
    memory.learn("mugs slip", {"speed": 1})
    page = visit()
    page.get_by_label("Filter path").fill("speed")
    page.get_by_label("Filter operator").select_option(label=">")
    enter(page, "Filter value", "0,9")
    expect(page.locator(".filters")).to_contain_text("Type a number such as 0.9")
    enter(page, "Filter value", '"0,9"')
    expect(page.locator(".condition span")).to_have_text(['speed > "0,9"'])


def test_small_errors_are_split_at_their_mean_and_a_constant_is_no_evidence(memory, visit):
    for i, error in enumerate([0, 0.004, 0.02]):
        context = {"partial": False, "error": error, "at": [i, i], "params": {"force": i}}
        memory.learn("a grasp", context)
    page = visit("map?success=error")
    expect(page.locator(".legend li")).to_contain_text(["0.008 or more: 1", "below 0.008: 2"])
    visit("evidence")
    expect(page.get_by_label("Mean of", exact=True)).to_have_value("error")
