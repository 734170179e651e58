"""One memory, its editing, and what holds for every view."""

import base64
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from robotmem.viewer import serving
from tests.viewer.page.acts import press

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
CODES = "\x1b[2J\x07\x9b\u202e"
SHOWN_CODES = r"\x1b[2J\x07\x9b\u202e"
PIXEL = "(canvas) => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data]"


def record_everywhere(memory, text):
    """Puts `text` in every place that holds a user's words, and names a view of each."""
    session_id = memory.start_session({text: text})["session_id"]
    context = {text: text, "position": [1, 2]}
    data = {text: np.arange(9), "note": text}
    kept = memory.save_perception(
        text, data=data, metadata={text: text}, context=context, session_id=session_id
    )["memory_id"]
    memory.update(kept, f"{text} again", tags=[text])
    memory.forget(memory.learn(text)["memory_id"], text)
    memory.learn("elsewhere", collection=text)
    memory.end_session(session_id, 1)
    return [
        "search?query=again",
        "sessions",
        f"session?id={session_id}",
        "map?x=1&y=2",
        f"evidence?path=$session.outcome_score&by={quote(text)}",
        f"memory?id={kept}",
        "forgotten",
    ]


def test_markup_and_control_codes_show_as_text_in_every_view(memory, visit):
    for view in record_everywhere(memory, MARKUP + CODES):
        page = visit(view)
        shown = page.locator("body").text_content()
        assert MARKUP + SHOWN_CODES in page.locator("main").text_content(), view
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), view
        assert page.locator("main img, main script").count() == 0, view
        assert page.title() != "run"


def test_no_view_overflows_a_narrow_window(memory, visit):
    for view in record_everywhere(memory, "抓取" * 20 + "W" * 150):
        page = visit(view)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_every_view_says_when_it_has_nothing_to_show(visit):
    for view, text in {
        "search": "No memories yet",
        "sessions": "No sessions yet",
        "map": "No memories yet",
        "evidence": "No memories yet",
        "forgotten": "Nothing is forgotten",
        "memory?id=7": "found 7, which this store does not have",
        "session?id=x": "found 'x', which this store does not have",
        "constructor": "There is no such page",
    }.items():
        expect(visit(view).locator(".empty")).to_contain_text(text)


def test_the_page_says_when_the_viewer_has_stopped(memory, db, browser):
    with browser.new_page() as page:
        with serving(db, embedder=None) as address:
            page.goto(address)
            expect(page.get_by_text("No memories yet")).to_be_visible()
        page.get_by_role("link", name="Sessions").click()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit()
    light, dark = "rgb(244, 245, 248)", "rgb(15, 18, 24)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_a_memory_shows_its_decay_and_links_its_context_to_a_search(memory, clock, visit):
    memory.learn("mugs slip", {"stamp": 1767182400123456789}, confidence=0.85)
    memory.learn("cups slip", {"stamp": 1767182400123456788})
    clock.advance(days=30)
    memory.end_session(memory.start_session()["session_id"])
    page = visit("memory?id=1")
    expect(page.locator("aside")).to_contain_text("0.63Decayed from 0.85")
    page.get_by_role("link", name="1767182400123456789").click()
    expect(page.locator(".content")).to_have_text(["mugs slip"])


def test_arrays_are_drawn_as_curves_and_images(memory, visit):
    force = np.zeros(100_000)
    force[[5, 77_777]] = np.nan, 14.5
    png = base64.b64decode(visit().evaluate("document.createElement('canvas').toDataURL()")[22:])
    data = {"force": force, "camera": np.full((4, 6, 3), [200, 30, 10], np.uint8), "file": png}
    memory.save_perception("a grasp", data=data | {"skin": np.eye(4)})
    page = visit("memory?id=1")
    curve = page.locator("figure").first
    expect(curve).to_contain_text("0 to 14.5")
    expect(curve).to_contain_text("Shaded where values are missing")
    page.get_by_label("Curves of force").press("End")
    expect(curve).to_contain_text("samples 99,875 to 99,999")
    assert page.get_by_label("Image of camera").evaluate(PIXEL) == [200, 30, 10, 255]
    expect(page.get_by_alt_text("file")).to_have_js_property("naturalWidth", 300)
    page.get_by_label("Draw as").last.select_option("curves")
    expect(page.get_by_label("Curves of skin")).to_be_visible()


def test_an_update_changes_only_what_was_edited_and_shows_in_the_history(memory, visit):
    context = {"stamp": 1767182400123456789, "gain": 1.0, "force": 12.5}
    labels = {"category": "gotcha", "tags": ["ours"], "confidence": 0.8123}
    memory.learn("grip gently\r\nthen lift", context, **labels)
    page = visit("memory?id=1")
    press(page, "Update")
    field = page.get_by_label("Context (JSON)")
    field.fill(field.input_value().replace("12.5", "11.0"))
    press(page, "Save")
    expect(page.locator(".history li").first).to_contain_text("context.force 12.5 11.0")
    stored = memory.get(1)
    assert repr(stored["context"]) == repr(context | {"force": 11.0})
    assert stored["content"] == "grip gently\r\nthen lift"
    assert {name: stored[name] for name in labels} == labels


def test_a_refused_update_keeps_what_was_typed(memory, visit):
    memory.learn("mugs slip", {"force": 1})
    page = visit("memory?id=1")
    press(page, "Update")
    page.get_by_label("Text", exact=True).fill("湿的杯子很滑")
    page.get_by_label("Context (JSON)").fill("{force: 2}")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Context: expected valid JSON")
    assert memory.get(1)["content"] == "mugs slip"
    page.get_by_label("Context (JSON)").fill("")
    press(page, "Save")
    expect(page.locator(".statement")).to_have_text("湿的杯子很滑")
    assert memory.get(1)["context"] == {}


def test_a_memory_is_forgotten_with_a_reason_and_restored(memory, visit):
    memory.learn("mugs slip")
    page = visit("memory?id=1")
    page.get_by_role("button", name="Forget").press("Enter")
    page.keyboard.type("the sensor drifted\n")
    expect(page.locator(".notice")).to_have_text("Forgotten: the sensor drifted")
    assert memory.count() == 0
    page.get_by_role("link", name="Forgotten").click()
    expect(page.locator(".reason")).to_contain_text("the sensor drifted")
    press(page, "Restore")
    expect(page.locator(".empty")).to_contain_text("Nothing is forgotten")
    assert [entry["action"] for entry in memory.history(1)] == ["created", "forgotten", "restored"]


def test_a_read_only_page_offers_no_edits(memory, visit):
    memory.learn("mugs slip")
    page = visit("memory?id=1", read_only=True)
    expect(page.locator("#top")).to_contain_text("read-only")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
