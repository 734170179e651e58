"""Makes docs/images/viewer.png: an episode of a LeRobot data set, as a reviewer sees it.

    python scripts/viewer_picture.py DATA/lerobot/g1-v2.1 docs/images/viewer.png

The data set is github.com/YifanTian07/G1-policy-train. The episode is the one that the audit
finds worst, among those that have a video.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from robotmem import RobotMemory
from robotmem.viewer import serving

STATE, WIDTH = "observation.state", 1280
# The steps that are kept, and the one that is shown.
FIRST, LAST, NOW = 40, 340, 215


def worst_with_video(memory):
    report = memory.audit(f"$data.{STATE}")
    rows = sorted(zip(report["severity"], report["id"], report["session_id"], strict=True))
    filmed = (s for _, i, s in rows[::-1] if not memory.get(i, keys=())["metadata"].get("missing"))
    return next(filmed)


def photograph(db, session_id, picture):
    with serving(db, embedder=None) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1400})
        page.goto(f"{address}#session?id={session_id}&at={NOW}&list=audit%3D{STATE}")
        page.wait_for_selector(".monitor canvas", timeout=120_000)
        page.get_by_text("of 100").wait_for()
        monitor = page.locator(".monitor").bounding_box()
        height = monitor["y"] + monitor["height"] + 12
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        with RobotMemory(db := f"{folder}/g1.db", embedder=None) as memory:
            memory.import_(arguments.dataset)
            session_id = worst_with_video(memory)
            memory.update_session(session_id, labels={"trim": [FIRST, LAST + 1]})
        photograph(db, session_id, arguments.picture)


if __name__ == "__main__":
    main()
