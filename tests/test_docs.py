"""The docs' examples run, their links lead somewhere, and the reference is complete."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import robotmem
from robotmem import RobotMemory
from robotmem.core import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASES = {
    "0.1.0": "55c6aeca959346936196f23f47e55980d3030d41",
    "0.2.0": "01bc6f5e1e8f8ae942ccfa2f92acc8ca88c57339",
}
OPTIONAL = "agents|gymnasium|h5py|langgraph|mcp|minari|optuna|psycopg|stable_baselines3"
MISSING_EXTRA = re.compile(f"MissingExtraError: .*|No module named '({OPTIONAL})'")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def anchors_of(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M))


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8")


def released_pages(commit):
    paths = git("ls-tree", "--name-only", commit, "README.md", "docs/").split()
    return {path: git("show", f"{commit}:{path}") for path in paths if path.endswith(".md")}


def scripts():
    """Those of today's pages and of each release's. One that has not changed runs once."""
    names = {script_of(page.read_text("utf-8")): name_of(page) for page in PAGES}
    skips = []
    for release, commit in RELEASES.items():
        try:
            for path, page in released_pages(commit).items():
                names.setdefault(script_of(page), f"{release}/{path}")
        except (OSError, subprocess.CalledProcessError):
            skip = pytest.mark.skip(reason=f"needs git, and a clone that has commit {commit[:7]}")
            skips.append(pytest.param("", id=release, marks=skip))
    return [pytest.param(script, id=name) for script, name in names.items() if script] + skips


@pytest.mark.slow
@pytest.mark.parametrize("script", scripts())
def test_the_examples_of_a_page_run(script, tmp_path):
    run(script, tmp_path)


def run(script, folder):
    (folder / "example.py").write_text(script, "utf-8")
    ran = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True)
    errors = ran.stderr.decode(errors="replace")
    if ran.returncode and (missing := MISSING_EXTRA.search(errors)):
        pytest.skip(missing[0])
    assert ran.returncode == 0, errors


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    def is_there(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    assert [link for link in links if not is_there(*link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name for name in map(name_of, PAGES[1:]) if f"({name})" not in readme] == []


def test_the_reference_is_up_to_date_and_has_every_public_name():
    generator = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    page = ROOT / "docs" / "reference.md"
    assert page.read_text("utf-8") == generator["page"](), "Run python scripts/reference.py."
    public = [name for name in (*dir(RobotMemory), *robotmem.__all__) if name[0] != "_"]
    names = [name for name in public if not name.endswith(("Error", "Warning"))]
    assert {name.lower() for name in names} - anchors_of(page) == set()


def test_every_limit_is_stated():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    for name, limit in vars(limits).items():
        if name.isupper() and name != "EXPORT_LINE_BYTES":
            stated = f"{limit >> 20} MiB" if name.endswith("BYTES") else f"{limit:,}"
            assert f"| {stated}" in page, name


def test_the_first_example_recalls_what_it_recorded(tmp_path):
    command = [sys.executable, ROOT / "examples" / "episode.py"]
    output = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert "Next episode grips with 12.5 N" in output
