"""An episode's memories in order."""

import math

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def record(memory, contexts):
    session_id = memory.start_session()["session_id"]
    memory.learn_many(
        {"insight": f"step {number}", "context": context, "session_id": session_id}
        for number, context in enumerate(contexts, 1)
    )
    return f"session?id={session_id}"


def test_a_step_shows_each_change_and_nothing_else(memory, visit):
    joints, plan = [math.pi * i / 7 for i in range(7)], "go on " * 40
    first = {f"v{i:02}": i for i in range(16)} | {"joints": joints, "held": "cup", "plan": plan}
    second = first | {"v15": 0}
    third = second | {"joints": [*joints[:6], joints[6] + 1e-7]}
    fourth = {key: value for key, value in third.items() if key != "held"}
    view = record(memory, [first, second, third, fourth, fourth | {"plan": plan + "stop"}])
    steps = visit(view).locator(".timeline > li")
    expect(steps.first.locator(".chips li")).to_have_count(19)
    for step, change in enumerate(["v15 0", "joints[6] 2.6927938", "held is gone"], 1):
        expect(steps.nth(step).locator(".chips li")).to_have_text([change])
    expect(steps.last.locator(".chips li")).to_contain_text(["go on stop"])


def test_the_route_is_of_positions_and_whole_on_every_page(memory, visit):
    places = ({"orientation": [0, 0, i / 450, 1], "position": [i, i % 7, 0]} for i in range(450))
    view = record(memory, ({"spatial": place, "robot": "a"} for place in places))
    page = visit(f"{view}&offset=200")
    expect(page.get_by_label("The route of 450 steps by spatial.position")).to_be_visible()
    expect(page.locator(".timeline > li").first.locator(".chips li")).to_have_count(2)
    page.get_by_label("Route of", exact=True).select_option("spatial.orientation")
    page.get_by_role("link", name="Later").click()
    expect(page.locator(".step").first).to_have_text("401")
    expect(page.get_by_label("The route of 450 steps by spatial.orientation")).to_be_visible()
