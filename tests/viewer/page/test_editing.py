"""Edits from a page that may be old, by a hand that may slip."""

import re
import threading
from contextlib import closing
from functools import wraps

import apsw
import pytest
from playwright.sync_api import expect

from robotmem.api.viewing import edits
from tests.viewer.page.acts import contents, press

pytestmark = pytest.mark.slow


def actions(memory, memory_id=1):
    return [entry["action"] for entry in memory.history(memory_id)]


def test_category_and_tags_are_edited_and_show_in_the_history(memory, visit):
    memory.learn("mugs slip", category="gotcha", tags=["wet", "a, b"], confidence=0.801)
    page = visit("memory?id=1")
    press(page, "Update")
    page.get_by_label("Category").select_option("constraint")
    expect(page.get_by_label("Tags")).to_have_value('wet, "a, b"')
    page.get_by_label("Tags").fill('"a, b", 湿，soap')
    page.get_by_label("Confidence").fill("0.804")
    press(page, "Save")
    expect(page.locator(".history li").first.locator(".change")).to_have_text(
        ["category gotcha constraint", "confidence 0.801 0.804", "tags wet 湿 soap"]
    )
    assert (memory.get(1)["category"], memory.get(1)["tags"]) == (
        "constraint",
        ["a, b", "湿", "soap"],
    )


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
def test_an_old_page_says_so_and_undoes_no_other_writers_change(memory, visit):
    memory.learn("grip with 10 N")
    page = visit("memory?id=1")
    memory.update(1, "grip with 12 N")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#stale")).to_contain_text("The store has changed")
    press(page, "Update")
    page.get_by_label("Confidence").fill("0.3")
    press(page, "Save")
    expect(page.locator("#toast")).to_contain_text("Another writer had changed the text")
    expect(page.locator(".statement")).to_have_text("grip with 12 N")
    expect(page.locator("#stale")).to_be_empty()
    assert memory.get(1)["confidence"] == 0.3

    press(page, "Update")
    page.get_by_label("Text", exact=True).fill("grip with 11 N")
    memory.update(1, "grip with 14 N")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Conflict.*grip with 14 N"))
    assert memory.get(1)["content"] == "grip with 14 N"
    page.set_viewport_size({"width": 1280, "height": 600})
    expect(page.get_by_role("button", name="Save anyway")).to_be_in_viewport(ratio=1)
    press(page, "Save anyway")
    expect(page.locator(".statement")).to_have_text("grip with 11 N")


def test_a_page_notices_a_change_by_itself_and_a_refresh_keeps_what_was_typed(memory, visit):
    memory.learn("mugs slip")
    page = visit()
    page.get_by_label("Query").fill("half a que")
    memory.learn("doors stick")
    expect(contents(page)).to_have_count(1)
    page.get_by_role("button", name="Refresh").click()
    expect(contents(page)).to_have_count(2)
    expect(page.get_by_label("Query")).to_have_value("half a que")


def test_a_double_click_restores_one_and_an_emptied_page_gives_way(memory, visit):
    for found in memory.learn_many({"insight": f"note {i}"} for i in range(52)):
        memory.forget(found["memory_id"], "wrong")
    page = visit("forgotten?offset=50")
    page.get_by_role("button", name="Restore").first.hover()
    page.mouse.down(), page.mouse.up()
    expect(contents(page)).to_have_count(1)
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    expect(page.get_by_role("button", name="Restore")).to_be_enabled()
    assert memory.count() == 1
    press(page, "Restore")
    expect(contents(page)).to_have_count(50)
    expect(page).to_have_url(re.compile("#forgotten$"))


def test_cancel_calls_off_a_save_that_waits(memory, db, visit):
    memory.learn("mugs slip")
    page = visit("memory?id=1")
    press(page, "Update")
    page.get_by_label("Text", exact=True).fill("cups slip")
    with page.expect_response("**/api/update") as answer, closing(apsw.Connection(db)) as other:
        other.set_busy_timeout(30_000)
        other.execute("BEGIN IMMEDIATE")
        press(page, "Save")
        press(page, "Cancel")
        expect(page.get_by_role("dialog")).to_have_count(0)
    assert "cancelled" in answer.value.json()["error"]
    assert actions(memory) == ["created"]


def test_reloading_calls_off_a_save_that_waits(memory, db, visit, monkeypatch):
    def watched(name):
        call, ended = getattr(edits, name), threading.Event()

        @wraps(call)
        def watching(*arguments, **options):
            began.set()
            try:
                return call(*arguments, **options)
            finally:
                ended.set()

        monkeypatch.setattr(edits, name, watching)
        return ended

    began, updated, cancelled = threading.Event(), watched("update"), watched("cancel")
    memory.learn("mugs slip")
    page = visit("memory?id=1")
    press(page, "Update")
    page.get_by_label("Text", exact=True).fill("cups slip")
    with closing(apsw.Connection(db)) as other:
        other.set_busy_timeout(30_000)
        other.execute("BEGIN IMMEDIATE")
        press(page, "Save")
        assert began.wait(30)
        page.reload()
        assert cancelled.wait(30)
    assert updated.wait(30)
    assert actions(memory) == ["created"]


def test_saving_anyway_leaves_their_context_in_the_history(memory, visit):
    memory.learn("mugs slip", {"p": 1, "old": 1})
    page = visit("memory?id=1")
    press(page, "Update")
    page.get_by_label("Context (JSON)").fill('{"p": 2, "old": 1}')
    memory.update(1, "mugs slip", {"p": 3, "new": 5})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text('"new": 5')
    press(page, "Save anyway")
    expect(page.locator("#toast")).to_contain_text("Updated the context")
    assert memory.get(1)["context"] == {"p": 2, "old": 1}
    assert memory.history(1)[-2]["context"] == {"p": 3, "new": 5}


def test_back_closes_a_dialog_and_a_save_without_a_change_writes_nothing(memory, visit):
    memory.learn("mugs slip", {"force": 1})
    page = visit()
    page.get_by_role("link", name="mugs slip").click()
    for context in None, '{ "force":1 }':
        page.get_by_role("button", name="Update").click()
        if context:
            page.get_by_label("Context (JSON)").fill(context)
        with page.expect_response("**/api/memory?*"):
            press(page, "Save")
            expect(page.locator("#toast")).to_have_text("Nothing was changed.")
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    assert actions(memory) == ["created"]
    press(page, "Forget")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_label("Query")).to_be_visible()


def test_a_memory_shows_its_sightings_its_key_and_what_outdates_it(memory, clock, visit):
    for score in [0.1] * 6 + [0.9]:
        with memory.session() as episode:
            episode.learn("The charging dock is in room A")
            episode.outcome_score = score
        clock.advance(days=1)
    memory.learn("The charging dock is in room B")
    for value in range(23):
        keyed = memory.learn(f"The door code is {value}", key="door.code")["memory_id"]
        clock.advance(hours=1)
    page = visit("search?query=where is the charging dock")
    expect(page.get_by_text("outdated by #2")).to_be_visible()
    page.get_by_role("link", name="room A").click()
    expect(page.locator(".newer .content")).to_have_text(["The charging dock is in room B"])
    expect(page.get_by_label("7 sightings over time")).to_be_visible()
    expect(page.locator(".legend li")).to_contain_text(["1 in episodes", "6 in episodes"])
    page.get_by_role("link", name="Show more").click()
    expect(page.locator(".sightings ol li")).to_have_count(7)
    page.get_by_role("link", name="scored 0.90").click()
    expect(page).to_have_url(re.compile(episode.session_id))

    visit(f"memory?id={keyed}")
    expect(page.locator("aside")).to_contain_text("Keydoor.code")
    expect(page.locator(".legend")).to_contain_text("22 with a former value")
    expect(page.locator("aside")).to_contain_text("and 3 earlier entries")
    page.locator("aside").get_by_role("link", name="Show more").click()
    expect(page.locator(".history li")).to_have_count(23)
