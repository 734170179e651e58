"""How long each view of `robotmem view` takes to open, in Chromium.

    python benchmarks/viewer.py WORK/alfred-100000.db

The store comes from alfred_store.py, and a copy of it is viewed. A time runs from the start of the
navigation to the first frame with the view painted, in a page that has nothing cached.
The first three columns are the first visit to a new viewer: on a store without an index, with an
index that lacks the view's paths, and with one that has them. The last is a second visit.
"""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the start of a view's name")
    arguments = parser.parse_args()
    table = Table("View, in ms", "No index yet", "New paths", "At once", "Again")
    with sync_playwright() as playwright, TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        db = shutil.copy(arguments.db, Path(folder) / "store.db")
        index, saved = Path(f"{db}-rmindex"), Path(folder) / "saved"
        with RobotMemory(db, embedder=None) as memory:
            memory.start_session()  # An older store's index is saved only after a write.
            memory.wait_until_ready()
        shutil.copy(index, saved)

        def at_once(view, visits=1):
            """Each has a viewer of its own, so that no view warms another."""
            with viewer(db) as address:
                return [milliseconds(page, f"{address}#{view}") for _ in range(visits)]

        def without_index():
            for path in Path(folder).glob(f"{index.name}*"):
                path.unlink()

        def times(view):
            without_index()
            (unindexed,) = at_once(view)
            without_index()
            shutil.copy(saved, index)
            return unindexed, *at_once(view), *at_once(view, 2)

        for name, view in views(db).items():
            if name.startswith(arguments.only):
                runs = [times(view) for _ in range(arguments.repeats)]
                table.add_row(
                    name, *(f"{statistics.median(t):.0f}" for t in zip(*runs, strict=True))
                )
    Console().print(table)


if __name__ == "__main__":
    main()
