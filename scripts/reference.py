"""Writes docs/reference.md from the signatures and docstrings of the public names.

    python scripts/reference.py

It reads the source and imports none of it, so it needs no extra. A test fails if the page is stale.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
INTRODUCTION = """\
# Reference

This page lists the public classes and functions. [Concepts](concepts.md) defines its terms, and
[Errors and limits](limits.md) says what a call may raise. Most calls return a plain dict, whose
keys are listed here. `scripts/reference.py` writes the page from the docstrings.
"""
# For each section: where users import its names from, and by package, the names.
SECTIONS = {
    "The store": ("robotmem", {"api": "RobotMemory"}),
    "Objects that a store returns": ("robotmem", {"api": "Episode Recorder Policy Monitor"}),
    "The default store": ("robotmem", {"api": "configure using default_memory"}),
    "Tools for agents": ("robotmem", {"mcp": "tools Tools as_text"}),
    "The MCP server": ("robotmem.mcp", {"mcp": "serve create_server"}),
    "Videos": ("robotmem", {"core": "Video", "formats": "read_video as_video"}),
    "Models": ("robotmem", {"embedding": "Embedder OnnxEmbedder SentenceTransformerEmbedder"}),
    "Gymnasium": (
        "robotmem.integrations.gymnasium",
        {"integrations": "MemoryWrapper VectorMemoryWrapper"},
    ),
    "Stable-Baselines3": ("robotmem.integrations.sb3", {"integrations": "MemoryCallback"}),
    "LangGraph": ("robotmem.integrations.langgraph", {"integrations": "RobotMemoryStore"}),
    "MIA": ("robotmem.mia", {"mia": "TrajectoryMemory Assistant Planner FeedbackLog"}),
}
# The user gets these from a call, so their constructors are not shown.
NOT_CONSTRUCTED = {"Episode", "Recorder", "Policy", "Monitor", "Tools", "Video", "Embedder"}
# The user only hands these on, so their methods are not shown.
ONLY_CONSTRUCTED = {"OnnxEmbedder", "SentenceTransformerEmbedder", "RobotMemoryStore"}
Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def definitions(package: str) -> dict[str, ast.ClassDef | Function]:
    files = sorted((ROOT / "src" / "robotmem" / package).glob("*.py"))
    files += (ROOT / "src" / "robotmem" / package).glob("*/__init__.py")
    nodes = [node for file in files for node in ast.parse(file.read_text("utf-8")).body]
    return {node.name: node for node in nodes if isinstance(node, ast.ClassDef | Function)}


def bases(node: ast.ClassDef, package: str) -> list[ast.ClassDef]:
    """Those of the same package. A generic one is named with its arguments, and is left out."""
    return [*filter(None, map(definitions(package).get, map(ast.unparse, node.bases)))]


def default(value: ast.expr) -> str:
    """A name in the source would tell the reader nothing, and the text describes it."""
    return "..." if isinstance(value, ast.Name) else ast.unparse(value)


def signature(name: str, function: Function) -> str:
    """Without annotations, as one would call it, and wrapped as code is."""
    given = function.args
    positional = [each.arg for each in given.args if each.arg != "self"]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    pairs = list(zip(positional, defaults, strict=True))
    if given.kwonlyargs:
        pairs += [("*", None)]
        pairs += zip([each.arg for each in given.kwonlyargs], given.kw_defaults, strict=True)
    if given.kwarg:
        pairs += [(f"**{given.kwarg.arg}", None)]
    words = [arg if value is None else f"{arg}={default(value)}" for arg, value in pairs]
    lines = [f"{name}("]
    for word in words:
        if len(lines[-1]) + len(word) > 88:
            lines[-1] = lines[-1].rstrip()
            lines.append("    ")
        lines[-1] += f"{word}, "
    return "```text\n" + "\n".join(lines).removesuffix(", ").replace("'", '"') + ")\n```"


def markdown(text: str) -> str:
    """A `$` outside code would begin a formula, and a `*` emphasis."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(p if p.startswith("`") else re.sub(r"([$*|])", r"\\\1", p) for p in parts)


def description(node: ast.ClassDef | Function) -> Iterator[str]:
    text, *parameters = re.split(r"^:param ", ast.get_docstring(node) or "", flags=re.M)
    yield from map(markdown, filter(None, text.strip().split("\n\n")))
    if parameters:
        pairs = (each.split(":", 1) for each in parameters)
        yield "\n".join(f"- `{name}`: {markdown(meaning)}" for name, meaning in pairs)


def keys(result: str, package: str) -> list[str]:
    node = (definitions("core") | definitions(package)).get(result)
    if not isinstance(node, ast.ClassDef):
        return []
    parents = [ast.unparse(base) for base in node.bases]
    inherited = [key for parent in parents for key in keys(parent, package)]
    if not inherited and "TypedDict" not in parents:
        return []
    return inherited + [ast.unparse(e.target) for e in node.body if isinstance(e, ast.AnnAssign)]


def returned(function: Function, package: str) -> Iterator[str]:
    kind = ast.unparse(function.returns).replace("results.", "") if function.returns else ""
    # `Recording` is generic in these, since a recorder has no result yet.
    generic = {"Started": "SessionStarted", "Saved": "PerceptionSaved", "Ended": "SessionEnded"}
    item = kind.removeprefix("list[").removesuffix("]")
    if found := keys(generic.get(item, item), package):
        what = "a list of dicts" if kind.startswith("list[") else "a dict"
        yield f"Returns {what} with {', '.join(f'`{key}`' for key in found)}."


def members(node: ast.ClassDef, package: str) -> Iterator[Function]:
    """Those that have a docstring. Any other implements an interface of another library."""
    if node.name in ONLY_CONSTRUCTED:
        return
    for base in bases(node, package):
        yield from members(base, package)
    for each in node.body:
        public = isinstance(each, Function) and (each.name[0] != "_" or each.name == "__call__")
        if public and ast.get_docstring(each):
            yield each


def constructor(node: ast.ClassDef, package: str) -> Function:
    own = (each for each in node.body if isinstance(each, Function) and each.name == "__init__")
    return next(own, None) or constructor(bases(node, package)[0], package)


def entry(package: str, name: str) -> Iterator[str]:
    node = definitions(package)[name]
    yield f"### {name}"
    if not isinstance(node, ast.ClassDef):
        yield from (signature(name, node), *description(node), *returned(node, package))
        return
    if name not in NOT_CONSTRUCTED:
        yield signature(name, constructor(node, package))
    yield from description(node)
    own = list(members(node, package))
    prefix = "" if name == "RobotMemory" else f"{name}."
    if not prefix:
        yield "Its members are " + ", ".join(f"[`{m.name}`](#{m.name})" for m in own) + "."
    for member in own:
        yield f"#### {prefix}{member.name}".replace("__", r"\_\_")
        if "property" not in map(ast.unparse, member.decorator_list):
            yield signature(name.lower() if member.name == "__call__" else member.name, member)
        yield from (*description(member), *returned(member, package))


def page() -> str:
    blocks = [INTRODUCTION.strip()]
    for title, (module, names) in SECTIONS.items():
        blocks += [f"## {title}", f"These names are in `{module}`."]
        for package, own in names.items():
            blocks += [block for name in own.split() for block in entry(package, name)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
