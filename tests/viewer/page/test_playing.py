"""The player, and the search for stretches like one of its own."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.viewer.page.test_arrays import figure

pytestmark = pytest.mark.slow

RED = """(picture) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(picture, 0, 0);
  return pen.getImageData(0, 0, 1, 1).data[0];
}"""
# How far across the route's canvas its mark is, which alone has the colour of text.
MARK_IS = """([least, most]) => {
  const canvas = document.querySelector(".stage .route");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const found = new Uint32Array(data.buffer).indexOf(0xff30201a);
  const share = (found % canvas.width) / canvas.width;
  return found >= 0 && share > least && share < most;
}"""

# Whether the first curve is in the lowest or the highest fifth of its chart, at shares of the time.
LEVELS_ARE = """([plot, wanted]) => {
  const [canvas, over] = [plot.querySelector("canvas"), plot.querySelector(".u-over")];
  return wanted.every(([share, level]) => {
    const x = over.offsetLeft + share * over.offsetWidth;
    const { data } = canvas.getContext("2d").getImageData(x, over.offsetTop, 1, over.offsetHeight);
    const isBlue = (red, i) => i % 4 === 0 && data[i + 3] > 99 && data[i + 2] > red + 60;
    const row = data.findIndex(isBlue) / 4;
    return row >= 0 && Math.floor((5 * row) / over.offsetHeight) === (level ? 0 : 4);
  });
}"""


def red_of(within, row, path):
    return within.get_by_role("img", name=f"Frame {row} of {path}", exact=True).evaluate(RED)


def readout(page):
    return page.locator(".readout b")


def drag_over(page, path):
    """Its middle half."""
    over = figure(page, path).locator(".u-over")
    over.hover()
    box = over.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + 9)
    page.mouse.up()


def only_episode(memory, place=0):
    return f"session?id={memory.sessions()[place]['session_id']}"


def reach(memory, name, score, shift=0.0, delay=0):
    """The hand rests, moves for 20 steps, and rests. Each frame shows its step."""
    moved = np.clip(np.arange(-delay, 41 - delay) - 10, 0, 20) / 20
    camera = np.broadcast_to(np.arange(41, dtype=np.uint8)[:, None, None, None], (41, 12, 16, 3))
    data = {"camera": camera, "hand_position": np.c_[moved, moved**2 / 9 + shift]}
    session_id = memory.start_session({"robot": "a", "name": name})["session_id"]
    memory.save_perception("a reach", "procedural", data, session_id=session_id)
    memory.end_session(session_id, score)
    return f"session?id={session_id}"


def test_one_scrubber_moves_the_frames_curves_and_route_of_a_gymnasium_episode(memory, visit):
    gym = pytest.importorskip("gymnasium", reason="needs the [gymnasium] extra")
    from robotmem.integrations.gymnasium import MemoryWrapper

    class Walk(gym.Env):
        def reset(self, **_):
            self.now = -1
            return self.step(0)[0], {}

        def step(self, action):
            self.now += 1
            seen = {
                "eye": np.full((12, 16, 3), self.now, np.uint8),
                "position": np.array([self.now, 0.5]),
            }
            return seen, 1.0, self.now == 20, False, {}

    env = MemoryWrapper(Walk(), memory)
    env.reset()
    for step in range(20):
        env.step(np.array([step / 4, 1]))
    page = visit(only_episode(memory))
    page.wait_for_function(MARK_IS, arg=[0, 0.25])
    page.get_by_label("Position", exact=True).fill("17")
    assert red_of(page, 17, "observations.eye") == 17
    expect(figure(page, "observations.position").get_by_title("[0]")).to_have_text("[0]17")
    expect(figure(page, "actions").get_by_title("[0]")).to_have_text("[0]4.25")
    expect(figure(page, "actions").locator(".head")).to_have_attribute("style", "left: 85%;")
    page.wait_for_function(MARK_IS, arg=[0.7, 1])

    for key, step in ("ArrowLeft", "16"), ("Home", "0"), ("ArrowRight", "1"), ("End", "20"):
        page.keyboard.press(key)
        expect(readout(page)).to_have_text(step)
    expect(figure(page, "actions").get_by_title("[0]")).to_have_text("[0]–")


def test_playing_runs_to_the_end_of_a_selection_and_can_be_paused(memory, visit):
    page = visit(reach(memory, "first", 1) + "&from=5&to=9&speed=4")
    page.keyboard.press("Space")
    assert red_of(page, 9, "camera") == 9
    expect(page).to_have_url(re.compile("at=9"))
    page.goto(page.url.replace("speed=4", "speed=0.00001"))
    page.reload()
    page.get_by_role("button", name="Play").click()
    page.get_by_role("button", name="Pause").click()
    expect(readout(page)).to_have_text("5")
    page.get_by_role("button", name="Zoom", exact=True).click()
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


def test_a_lerobot_episode_plays_its_video_and_names_its_joints(memory, visit, tmp_path):
    from tests.datasets import sources

    memory.import_(sources.lerobot(tmp_path / "set", "v3.0", sources.CAMERAS[:1]))
    page = visit(f"session?id={memory.get(2)['session_id']}")
    for step in 21, 3:
        page.get_by_label("Position", exact=True).fill(str(step))
        shown = red_of(page, step, sources.CAMERAS[0])
        assert shown == pytest.approx(
            memory.get(2)["data"][sources.CAMERAS[0]][step, 0, 0, 0], abs=2
        )
    expect(page.locator(".readout")).to_have_text("step 3 of 24 · 0.30 s")
    for path in "observation.state", "action":
        expect(figure(page, path).locator(".channels b")).to_have_text(sources.JOINTS)


def test_a_bag_plays_in_parts_on_one_timeline_by_its_stamps(memory, visit, tmp_path, monkeypatch):
    pytest.importorskip("rosbags", reason="needs the [formats] extra")
    from tests.datasets import test_rosbag

    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 20)
    memory.import_(test_rosbag.record(tmp_path / "run", "mcap"))
    page = visit(only_episode(memory))
    page.get_by_label("Position", exact=True).fill("0.22")
    expect(readout(page)).to_have_text("0.200")
    assert red_of(page, 2, "/eye.data") == 2
    expect(figure(page, "/joints.position").get_by_title("elbow")).to_have_text("elbow-0.2857")
    expect(page.get_by_label("Route of /pose.pose.position")).to_be_visible()
    page.get_by_text("Choose among all").click()
    page.get_by_role("button", name="/rosout.msg").click()
    expect(figure(page, "/rosout.msg")).to_contain_text("Gripper stalled")
    page.get_by_role("button", name="Play").click()
    expect(figure(page, "/joints.position").get_by_title("shoulder")).to_have_text("shoulder5")
    assert (memory.count({"$type": "perception"}), test_rosbag.parts_of(memory, 1)) == (1, [0, 20])


def test_a_stretch_is_shown_beside_those_like_it_and_the_address_keeps_it_all(memory, visit):
    view = reach(memory, "first", 1)
    reach(memory, "far", 1, shift=0.02)
    reach(memory, "near", 0, shift=0.01, delay=7)
    page = visit(view)
    drag_over(page, "hand_position")
    page.get_by_role("button", name="Find similar").click()
    page.get_by_label("Position", exact=True).fill("15")
    page.reload()

    cards = page.locator(".stretches > li")
    expect(page.locator(".chosen")).to_have_text("steps 10 to 30")
    for place, (name, score) in enumerate({"first": "1.00", "near": "0.00", "far": "1.00"}.items()):
        expect(cards.nth(place).locator(".outcome, .chips")).to_have_text([score, f"name {name}"])
    assert red_of(cards.nth(1), 22, "camera") == 22
    page.keyboard.press("ArrowRight")
    assert red_of(cards.nth(1), 23, "camera") == 23
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")

    page.get_by_role("link", name="#3, steps 17 to 37").click()
    expect(page.locator(".chosen")).to_have_text("steps 17 to 37")
    page.go_back()
    expect(readout(page)).to_have_text("16")


def test_zooming_to_a_stretch_gives_back_what_thinning_merged(memory, visit):
    memory.save_perception("a push", data={"force": np.arange(8000) / 7})
    page = visit("session?play=1&from=100&to=300&at=150")
    expect(figure(page, "force")).to_contain_text("of every 10 samples")
    expect(page.locator(".channels")).to_have_text("21.43")
    page.get_by_role("button", name="Zoom", exact=True).click()
    page.reload()
    expect(page.locator(".head")).to_have_attribute("style", "left: 25%;")
    expect(figure(page, "force")).not_to_contain_text("of every")


def test_a_perception_without_an_episode_plays_from_its_page_and_keys_select(memory, visit):
    memory.save_perception("a push", data={"force": np.arange(30.0), "goal": [1, 2]})
    page = visit("memory?id=1")
    page.get_by_role("link", name="Play the series").click()
    expect(page.locator(".offered")).to_contain_text("shown in the memory: goal")
    for key in "ArrowRight", "[", "End", "ArrowLeft", "]":
        page.keyboard.press(key)
    expect(page.locator(".chosen")).to_have_text("steps 1 to 28")
    page.get_by_role("button", name="Find similar").click()
    expect(page.locator(".similar")).to_contain_text("No other stretch")


@pytest.mark.parametrize("repeats", [1, 1001])
@pytest.mark.parametrize("on", [np.True_, np.float32([1, 0.3])], ids=["alone", "among floats"])
def test_a_flag_holds_until_its_next_message_and_after_its_last(memory, visit, repeats, on):
    stamps = np.r_[10**9 + np.arange(repeats), 75 * 10**8, 75 * 10**8 + 1]
    stop = {"stamps": stamps, "data": np.multiply.outer(stamps > 7 * 10**9, on)}
    arm = {"stamps": np.arange(11) * 10**9, "q": np.arange(11.0)}
    memory.save_perception("a stop", data={"/estop": stop, "/arm": arm})
    page = visit("session?play=1&show=/estop.data")
    plot = page.get_by_label("Curves of /estop.data").element_handle()
    page.wait_for_function(LEVELS_ARE, arg=[plot, [[0.33, False], [0.72, False], [0.93, True]]])


def test_similar_stretches_are_found_by_the_dragged_curve_and_never_by_a_hidden_one(memory, visit):
    wave = np.sin(np.arange(60.0)).reshape(30, 2)
    memory.save_perception("a reach", data={"state": wave, "action": -wave, "force": wave / 2})
    page = visit("session?play=1&show=action&show=force&from=3&to=9")
    page.get_by_role("button", name="Find similar").click()
    expect(page.get_by_label("Compare by")).to_have_value("action")
    expect(page.locator(".similar [aria-busy]").first).to_have_attribute("aria-busy", "false")
    drag_over(page, "force")
    page.get_by_role("button", name="Find similar").click()
    expect(page.get_by_label("Compare by")).to_have_value("force")


def test_a_match_says_which_of_its_columns_have_other_names(memory, visit):
    wave = np.sin(np.arange(60.0)).reshape(20, 3)
    for shift, last in enumerate(["roll", "roll", "wheel"]):
        names = {"names": {"q": ["pan", "lift", last]}}
        memory.save_perception("a reach", data={"q": wave + shift / 99}, metadata=names)
    cards = visit("session?play=1&like=q&found=0&found=19").locator(".stretches > li")
    expect(cards.nth(2)).to_contain_text("Other columns were compared: wheel for roll.")
    expect(cards.locator(".notice")).to_have_count(1)


def test_the_steps_of_an_episode_in_parts_count_from_its_start(memory, visit):
    with memory.session() as episode:
        for first, steps in (0, 100), (100, 31):
            context = {"trajectory": {"first_step": first, "steps": steps}}
            data = {"q": first + np.arange(steps)}
            episode.save_perception("a part", "procedural", data, context=context)
    page = visit(f"session?id={episode.session_id}&play=2")
    expect(page.locator(".readout")).to_contain_text("of 130")
    page.get_by_label("Position", exact=True).fill("115")
    expect(page.locator(".channels")).to_have_text("115")
