"""How long each view of `robotmem view` takes to open, in Chromium.

    python benchmarks/viewer.py WORK/alfred-100000.db

The store comes from alfred_store.py, and is opened read-only. A time runs from the start of the
navigation to the first frame with the view painted, in a page that has nothing cached.
"""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.table import Table

from robotmem import RobotMemory

PAINTED = """() => new Promise((done) => {
  const check = () => document.querySelector("main[aria-busy=false]")
    ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
    : setTimeout(check, 10);
  check();
})"""


def views(db):
    with RobotMemory(db, embedder=None, read_only=True, index=False) as memory:
        (newest,) = memory.recall("*", 1)["memories"]
    query = "search?query=heat the potato in the microwave"
    return {
        "Newest memories": "search",
        "Search": query,
        "Search with a filter": query + '&filter={"task.room": "FloorPlan10"}',
        "Sessions": "sessions",
        "Sessions, filtered and sorted": 'sessions?sort=duration&filter={"action": "SliceObject"}',
        "Replay": f"session?id={newest['session_id']}",
        "Map": "map",
        "Map with the nearest to a click": "map?x=1&y=-1",
        "Evidence": "evidence",
        "Evidence in ranges": "evidence?by=spatial.position.0",
        "Memory": f"memory?id={newest['id']}",
        "Forgotten": "forgotten",
    }


@contextmanager
def viewer(db):
    """A new process, as the command would be. Gives its address as soon as it is printed."""
    program = (
        "import signal, sys; from robotmem.viewer import serve;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "serve(sys.argv[1], open_browser=False, read_only=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program, db], stdout=subprocess.PIPE) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline().decode())[0]
        finally:
            process.send_signal(signal.SIGINT)


def milliseconds(page, address):
    page.goto("about:blank")
    page.goto(address, wait_until="commit")
    taken = page.evaluate(PAINTED)
    if page.locator(".problem").count():
        raise SystemExit(page.locator(".problem").inner_text())
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", help="a store that alfred_store.py built")
    parser.add_argument("--wait", type=float, default=5, help="seconds before the first visit")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    table = Table("View, in ms", "At once", f"First, {arguments.wait:g} s in", "Again (median)")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        for name, view in views(arguments.db).items():
            # Each first visit has a viewer of its own, so that no view warms another.
            with viewer(arguments.db) as address:
                at_once = milliseconds(page, f"{address}#{view}")
            with viewer(arguments.db) as address:
                time.sleep(arguments.wait)
                first, *again = (
                    milliseconds(page, f"{address}#{view}") for _ in range(1 + arguments.repeats)
                )
            table.add_row(name, *(f"{t:.0f}" for t in (at_once, first, statistics.median(again))))
    Console().print(table)


if __name__ == "__main__":
    main()
