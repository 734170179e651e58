"""Search, sessions and the map."""

import re

import pytest
from playwright.sync_api import expect

from tests.doubles import WordEmbedder
from tests.viewer.page.acts import add_filter, contents, dot

pytestmark = pytest.mark.slow


@pytest.fixture
def kitchen(memory, clock):
    for text, force, at, success in [
        ("the mug slipped", 5, [0, 0], False),
        ("the mug held", 12, [4, 0], True),
        ("红色杯子很滑", 8, [4, 3], None),
    ]:
        context = {"force": force, "spatial": {"at": at}, "task": {"success": success}, "arm": "a1"}
        memory.learn(text, context)
        clock.advance(days=1)


def test_a_search_by_keyboard_shows_why_each_result_ranked(kitchen, memory, visit):
    page = visit("forgotten")
    page.keyboard.press("/")
    expect(page.get_by_label("Query")).to_be_focused()
    page.keyboard.type("slipping mug\n")
    why = memory.recall("slipping mug")["memories"][0]["_explanation"]
    first = page.locator(".results > li").first
    expect(first).to_contain_text(f"meaning {why['meaning']:.2f} + keywords {why['keywords']:.2f}")
    expect(first.locator(".content")).to_have_text("the mug slipped")
    expect(first.locator("mark")).to_have_text(["slipping", "mug"])

    first.get_by_role("link").first.press("Enter")
    expect(page.get_by_role("heading", name="Memory #1")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Query")).to_have_value("slipping mug")
    page.get_by_label("Query").fill("杯子")
    page.keyboard.press("Enter")
    expect(contents(page).first).to_have_text("红色杯子很滑")


def test_filters_add_up_survive_a_reload_and_can_be_removed(kitchen, visit):
    page = visit()
    add_filter(page, "force", ">", "6")
    add_filter(page, "arm", "=", "a1")
    expect(contents(page)).to_have_text(["红色杯子很滑", "the mug held"])
    add_filter(page, "task.success", "=", "True")
    page.reload()
    expect(contents(page)).to_have_text(["the mug held"])
    page.get_by_label("Remove filter task.success = true").click()
    expect(contents(page)).to_have_count(2)
    add_filter(page, '{"force": {"$in": [5, 8]}}', None, None)
    expect(contents(page)).to_have_text(["红色杯子很滑"])


def test_a_mistaken_filter_is_explained_and_can_be_removed(kitchen, visit):
    page = visit()
    add_filter(page, "froce", "=", "5")
    expect(page.locator(".empty")).to_contain_text("No memory has froce")
    add_filter(page, '{"force": {"$between": 1}}', None, None)
    expect(page.get_by_role("alert")).to_contain_text('unknown operator "$between"')
    page.locator(".condition").last.click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_days_are_those_of_the_readers_time_zone(memory, clock, visit):
    memory.learn("evening in Shanghai")
    clock.advance(hours=6)
    memory.learn("past midnight in Shanghai")
    page = visit("search?since=2026-03-10")
    expect(contents(page)).to_have_text(["past midnight in Shanghai"])
    visit("search?until=2026-03-09")
    expect(contents(page)).to_have_text(["evening in Shanghai"])


def test_more_results_come_on_request(memory, visit):
    memory.learn_many({"insight": f"note {i}"} for i in range(25))
    page = visit()
    expect(contents(page)).to_have_count(20)
    page.get_by_role("button", name="Show more").click()
    expect(contents(page)).to_have_count(25)


def test_a_store_of_another_model_says_why_it_uses_keywords(kitchen, visit):
    page = visit("search?query=held", embedder=WordEmbedder("another"))
    expect(page.locator(".notice")).to_contain_text("vectors are from words")
    expect(contents(page)).to_have_text(["the mug held"])


def test_an_empty_collection_points_to_the_others(memory, visit):
    memory.learn("mugs slip", {"at": [1, 2]}, collection="厨房 & co")
    page = visit()
    page.get_by_role("link", name="厨房 & co").click()
    expect(contents(page)).to_have_text(["mugs slip"])
    page.get_by_role("link", name="Map").click()
    expect(page.get_by_role("heading", name="1 memory")).to_be_visible()
    page.get_by_label("Collection").select_option("default")
    expect(page.locator(".empty")).to_contain_text("This collection is empty")


def test_the_chart_of_outcomes_leads_to_a_replay_in_order(memory, clock, visit):
    for score in 0.2, 0.9:
        session_id = memory.start_session({"goal": f"try {score}"})["session_id"]
        for step, text in enumerate(["reach", "grasp", "lift"]):
            clock.advance(seconds=2)
            memory.learn(text, {"score": score, "position": [step, 0]}, session_id=session_id)
        memory.end_session(session_id, score)
    memory.start_session()
    page = visit("sessions")
    expect(page.locator(".sessions > li")).to_contain_text(["open", "try 0.9", "try 0.2"])
    expect(page.get_by_text("mean 0.55 over 2 scored sessions")).to_be_visible()
    failure, success = dot(page, "failure"), dot(page, "success")
    assert failure["x"] < success["x"]
    assert failure["y"] > success["y"]

    page.locator(".outcomes").click(position=failure)
    expect(contents(page)).to_have_text(["reach", "grasp", "lift"])
    expect(page.locator(".timeline time")).to_have_text(["+2.0 s", "+4.0 s", "+6.0 s"])
    expect(page.locator("aside")).to_contain_text("try 0.2")
    expect(page.get_by_label("The route of 3 steps by position")).to_be_visible()

    page.go_back()
    page.locator(".outcomes").press("End")
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_contain_text("try 0.9")


def test_a_long_episode_comes_in_pages_that_lose_no_step(memory, visit):
    session_id = memory.start_session()["session_id"]
    memory.learn_many({"insight": f"step {i}", "session_id": session_id} for i in range(1, 203))
    page = visit(f"session?id={session_id}")
    expect(contents(page).last).to_have_text("step 200")
    page.get_by_role("link", name="Later").click()
    expect(contents(page)).to_have_text(["step 201", "step 202"])
    expect(page.locator(".step")).to_have_text(["201", "202"])


def test_the_map_colours_by_success_and_a_click_finds_the_nearest(kitchen, visit):
    page = visit("map")
    expect(page.get_by_label("Place", exact=True)).to_have_value("spatial.at")
    expect(page.locator(".legend li")).to_contain_text(["success 1", "failure 1", "unknown 1"])
    failure, success = dot(page, "failure"), dot(page, "success")
    page.locator("canvas").click(position=failure)
    expect(contents(page)).to_have_text(["the mug slipped", "the mug held", "红色杯子很滑"])
    page.locator("canvas").click(position=success)
    expect(contents(page)).to_have_text(["the mug held", "红色杯子很滑", "the mug slipped"])
    page.reload()
    expect(contents(page).first).to_have_text("the mug held")


def test_the_map_is_moved_and_asked_by_keyboard(kitchen, visit):
    page = visit("map")
    dot(page, "success")
    for key in "+", "Shift+ArrowRight", "Shift+ArrowUp", "Enter":
        page.locator("canvas").press(key)
    expect(contents(page).first).to_have_text("红色杯子很滑")


def test_the_map_takes_any_path_that_is_typed(kitchen, memory, visit):
    memory.learn("a pose", {"arm": {"joints": [0, 1, 2, 3, 4, 5]}})
    page = visit("map")
    page.get_by_label("Place", exact=True).fill("arm.joints")
    page.keyboard.press("Enter")
    page.get_by_label("Up", exact=True).select_option(label="[5]")
    expect(page).to_have_url(re.compile("across=0&up=5"))
    expect(page.get_by_role("heading", name="1 memory")).to_be_visible()
    visit("map?field=arm.jionts")
    expect(page.locator(".empty")).to_contain_text("No memory has arm.jionts")


def test_the_map_shows_things_at_any_time_and_a_thing_where_it_has_been(memory, clock, visit):
    shelf, table = ({"place": "shelf", "position": [9, 0]}, {"place": "table", "position": [0, 0]})
    lamp = {"name": "lamp", "place": "desk", "position": [4, 5]}
    for mugs, days in ([shelf], 3), ([table], 1), ([], 1):
        for _ in range(12):
            seen = [lamp, *({"name": "mug", **where} for where in mugs)]
            memory.observe(seen, looked_at=["shelf", "table", "desk"])
            clock.advance(hours=2 * days)
    page = visit("map")
    places = page.locator(".places > li")
    expect(places).to_have_text(["desklamp", "Gonemug from table"])
    page.get_by_label("Time").press("Home")
    expect(places).to_have_text(["desklamp", "shelfmug"])
    page.get_by_label("Time").press("ArrowRight")
    expect(places).to_have_text(["desklamp", "tablemug"])
    page.reload()
    expect(page.locator(".news")).to_have_text("mug is at table")
    page.locator("canvas").click(position=dot(page, "failure"))
    expect(page.locator(".trail li b")).to_have_text(["gone", "moved", "appeared"])
    expect(page.locator(".trail dt")).to_have_text(["shelf", "table"])
    page.locator(".trail li a").last.click()
    expect(places).to_have_text(["desklamp", "shelfmug"])
    page.get_by_label("Show", exact=True).select_option(label="all memories")
    expect(page.get_by_role("heading", name="1 memory")).to_be_visible()
