"""The docs' examples run, their links lead somewhere, and the reference is complete."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from robotmem import RobotMemory
from robotmem.core import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASES = {
    "0.1.0": "55c6aeca959346936196f23f47e55980d3030d41",
    "0.2.0": "01bc6f5e1e8f8ae942ccfa2f92acc8ca88c57339",
}
OPTIONAL = "agents|gymnasium|h5py|langgraph|mcp|minari|optuna|psycopg|stable_baselines3"
MISSING_EXTRA = re.compile(f"MissingExtraError: .*|No module named '({OPTIONAL})'")


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M))


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8")


def released_pages(commit):
    paths = git("ls-tree", "--name-only", commit, "README.md", "docs/").split()
    return {path: git("show", f"{commit}:{path}") for path in paths if path.endswith(".md")}


def scripts():
    """Those of today's pages and of each release's. One that has not changed runs once."""
    names = {script_of(page.read_text("utf-8")): page.name for page in PAGES}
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_method_and_limit():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    public = [name for name in vars(RobotMemory) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"[` ]{name}[(`]", reference)] == []
    for name, limit in vars(limits).items():
        if name.isupper() and name != "EXPORT_LINE_BYTES":
            stated = f"{limit >> 20} MiB" if name.endswith("BYTES") else f"{limit:,}"
            assert f"| {stated}" in reference, name


def test_the_first_example_recalls_what_it_recorded(tmp_path):
    command = [sys.executable, ROOT / "examples" / "episode.py"]
    output = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert "Next episode grips with 12.5 N" in output
