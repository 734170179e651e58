"""Makes docs/images/viewer.png: an episode of Meta-World, and the stretches most like its grasp.

    MUJOCO_GL=egl python scripts/viewer_picture.py WORK/pick-place.db docs/images/viewer.png

Meta-World's own script picks and places, with noise on its actions, so some episodes fail. Each
outcome is the simulator's. A store that exists is used again.
"""

import argparse
import shutil
from pathlib import Path

import metaworld
import numpy as np
from gymnasium import ObservationWrapper
from gymnasium.wrappers import TimeLimit
from metaworld.policies import ENV_POLICY_MAP
from metaworld.wrappers import AutoTerminateOnSuccessWrapper
from playwright.sync_api import sync_playwright

from robotmem import RobotMemory
from robotmem.integrations.gymnasium import MemoryWrapper
from robotmem.viewer import serving

TASK, EPISODES, STEPS = "pick-place-v3", 16, 90
HAND = "observations.hand_position"
# The steps that are selected, and the one that is shown.
FIRST, LAST, NOW = 15, 45, 40


class Filmed(ObservationWrapper):
    def observation(self, state):
        self.state = state
        camera = self.render()[::-1, ::-1]  # It is mounted upside down.
        return {"camera": camera, "hand_position": state[:3], "puck_position": state[4:7]}


def record(memory):
    benchmark, random = metaworld.MT1(TASK, seed=0), np.random.default_rng(0)
    arm = benchmark.train_classes[TASK](
        render_mode="rgb_array", camera_name="corner2", width=320, height=240
    )
    arm.model.light_castshadow[:] = arm.model.mat_reflectance[:] = 0  # Slow without a GPU.
    arm.model.cam("corner2").fovy = 30
    filmed, script = Filmed(TimeLimit(arm, STEPS)), ENV_POLICY_MAP[TASK]()
    for goal in benchmark.train_tasks[:EPISODES]:
        noise = round(random.uniform(0.2, 0.9), 2)
        context = {"task": TASK, "noise": noise}
        env = MemoryWrapper(AutoTerminateOnSuccessWrapper(filmed), memory, context=context)
        arm.set_task(goal)
        env.reset()
        is_over = False
        while not is_over:
            action = script.get_action(filmed.state.copy()) + random.normal(0, noise, 4)
            is_over = any(env.step(action.clip(-1, 1))[2:4])
    arm.close()


def photograph(db, session_id, picture):
    stretch = f"from={FIRST}&to={LAST}&at={NOW}&like={HAND}&found={FIRST}&found={LAST}"
    shown = "&".join(f"show={path}" for path in ("observations.camera", HAND, "actions", "rewards"))
    with serving(db, embedder=None) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 1700})
        page.goto(f"{address}#session?id={session_id}&{stretch}&{shown}&across.route=1&up.route=2")
        page.wait_for_selector("main[aria-busy=false] .stretches")
        stage = page.locator(".stage").bounding_box()
        height = stage["y"] + stage["height"] + 12
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1360, "height": height})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    with RobotMemory(arguments.db, embedder=None) as memory:
        if not memory.count():
            record(memory)
        (best,) = memory.sessions(1, order_by=["-outcome_score", "noise"])
    photograph(arguments.db, best["session_id"], arguments.picture)


if __name__ == "__main__":
    main()
