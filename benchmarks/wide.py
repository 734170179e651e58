"""Every public call, through Python, the command line and MCP, beside the least it could cost.

    python benchmarks/wide.py DATA WORK [--sizes 1000 100000] [--through python] [--calls recall]

It prints the table of docs/benchmarks.md, which gives the method. WORK keeps the stores of
`alfred_store.py`, and for the length of a run up to five times their size in copies.
"""

import argparse
import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import click
from alfred_store import build
from wide_calls import CALLS, TIMED_ELSEWHERE
from wide_scene import Scene

import robotmem
from robotmem.cli import robotmem as program
from robotmem.mcp.tools import PURPOSES

MOST_REPEATS, MOST_SECONDS = 30, 0.7
# Upkeep that takes longer is timed only in new processes, and then only in the first interface.
LONG_SECONDS, VERY_LONG_SECONDS = 4.0, 15.0
COLUMNS = ("Least", "Python, warm", "Python, cold", "Command", "MCP, warm", "MCP, cold")
COMMAND = [sys.executable, "-m", "robotmem"]
COMMAND_NAMES = {"import_": "import", "copy_to": "copy"}
COLD_PROGRAM = """
import pickle, sys, robotmem
db, method, arguments = pickle.load(sys.stdin.buffer)
with robotmem.RobotMemory(db) as memory:
    getattr(memory, method)(**arguments)
    print(flush=True)
"""


def command_of(method):
    return program.commands.get(COMMAND_NAMES.get(method, method.replace("_", "-")))


def without_a_row():
    """The public calls, commands and tools that nothing here times."""
    covered = {name for call in CALLS for name in (call.method, *call.also)} | {*TIMED_ELSEWHERE}
    public = {
        name
        for owner in (robotmem, robotmem.RobotMemory, robotmem.Recorder)
        for name, _ in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    }
    commands = {command.name for command in map(command_of, covered) if command}
    return sorted(((public | PURPOSES.keys()) - covered) | (program.commands.keys() - commands))


def seconds(call):
    started = time.perf_counter()
    result = call()  # noqa: F841 Freeing it is the caller's work.
    return time.perf_counter() - started


def warm(prepare):
    """`prepare` is not timed, and returns what is. The first run only warms up."""
    times = [seconds(prepare())]
    deadline = time.perf_counter() + MOST_SECONDS
    # Even a quick call may load something once, which the median of three leaves out.
    while len(times) < (2 if min(times) > LONG_SECONDS / 2 else 4) or (
        len(times) <= MOST_REPEATS and time.perf_counter() < deadline
    ):
        times.append(seconds(prepare()))
    return median(times[1:])


@contextmanager
def process(arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, arguments)), **pipes) as child:
        yield child
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, arguments)


def through_python(scene, call):
    if call.run:
        yield "Python, warm", warm(lambda: partial(call.run, scene, **call.arguments(scene)))
        return
    job, started = pickle.dumps((scene.db, call.method, call.arguments(scene))), time.perf_counter()
    with process([sys.executable, "-c", COLD_PROGRAM]) as child:
        child.stdin.write(job)
        child.stdin.flush()
        child.stdout.readline()
        cold = time.perf_counter() - started
    yield "Python, cold", cold
    if call.is_warmed and (cold < LONG_SECONDS or not call.is_upkeep):
        scene.memory.wait_until_ready()
        method = getattr(scene.memory, call.method)
        yield "Python, warm", warm(lambda: partial(method, **call.arguments(scene)))


def through_command(scene, call):
    if not call.run and (command := command_of(call.method)):
        line = [*COMMAND, "--db", scene.db, command.name, *words(command, call.arguments(scene))]
        run = partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL)
        yield "Command", seconds(run)


def words(command, arguments):
    """What is no option of `command` is its next positional argument."""
    parameters = command.get_params(click.Context(command))
    own = (each for each in parameters if isinstance(each, click.Option) and each.expose_value)
    spellings = {each.name: each.opts[0] for each in own}
    options, positional = ["--yes"] * ("yes" in spellings), []
    for name, value in arguments.items():
        is_repeated = isinstance(value, list) and not isinstance(value[0], dict)
        for each in value if is_repeated else [value]:
            text = json.dumps(each) if isinstance(each, dict | list) else str(each)
            if name in spellings:
                options += [spellings[name], text]
            else:
                positional.append(text)
    return [*options, "--", *positional]


def through_mcp(scene, call):
    if call.run or call.method not in PURPOSES:
        return

    def ask(method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()
        if more and (answer := json.loads(server.stdout.readline()))["result"].get("isError"):
            raise RuntimeError(answer)

    def prepare():
        return partial(
            ask, "tools/call", {"name": call.method, "arguments": call.arguments(scene)}, id=1
        )

    first, started = prepare(), time.perf_counter()
    with process([*COMMAND, "--db", scene.db, "mcp"]) as server:
        client = {"capabilities": {}, "clientInfo": {"name": "wide", "version": "1"}}
        ask("initialize", {"protocolVersion": "2025-06-18", **client}, id=0)
        ask("notifications/initialized", {})
        first()
        yield "MCP, cold", time.perf_counter() - started
        yield "MCP, warm", warm(prepare)


INTERFACES = {"python": through_python, "command": through_command, "mcp": through_mcp}


def measure(scene, call, interfaces):
    least = warm(lambda: partial(call.least, scene.bare))
    yield "Least", least
    for name in interfaces:
        found = dict(INTERFACES[name](scene, call))
        yield from found.items()
        if call.is_upkeep and min(found.values(), default=0) > VERY_LONG_SECONDS:
            return


def figure(time_taken):
    if time_taken is None:
        return "–"
    rounded = float(f"{1000 * time_taken:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"


def print_table(times, sizes):
    columns = [name for name in COLUMNS if any(row[name] for row in times.values())]
    print(f"| ms at {' / '.join(f'{size:,}' for size in sizes)} | {' | '.join(columns)} | Ratio |")
    print("|---" * (len(columns) + 2) + "|")
    for title, row in times.items():
        cells = [" / ".join(figure(row[c].get(s)) for s in sizes) * bool(row[c]) for c in columns]
        ratios = [
            min(row[c][size] for c in columns[1:] if size in row[c]) / least
            for size, least in row["Least"].items()
            if any(size in row[c] for c in columns[1:])
        ]
        if ratios:
            print(f"| {title} | {' | '.join(cells)} | {figure(max(ratios) / 1000)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds alfred/, realtalk/ and cmrc/")
    parser.add_argument("work", help="a folder for the stores")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--calls", nargs="+", choices=sorted({call.method for call in CALLS}))
    options = parser.parse_args()
    if missing := without_a_row():
        sys.exit(f"No row in wide_calls.py times {', '.join(missing)}.")
    # An installed package has its bytecode, so the new processes must have theirs.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    times = defaultdict(lambda: defaultdict(dict))
    for size in options.sizes:
        source = build(options.data, options.work, size)
        with (
            tempfile.TemporaryDirectory(dir=options.work) as folder,
            Scene(options.data, source, Path(folder), size) as scene,
        ):
            subprocess.run([*COMMAND, "--db", scene.db, "recall", "杯子"], capture_output=True)
            for call in CALLS:
                if call.method in (options.calls or [call.method]) and size <= call.largest:
                    found = dict(measure(scene, call, options.through))
                    for column, taken in found.items():
                        times[call.title][column][size] = taken
                    shown = ", ".join(f"{name} {figure(taken)}" for name, taken in found.items())
                    print(f"{size:,} {call.title}: {shown}", file=sys.stderr)
    print_table(times, options.sizes)


if __name__ == "__main__":
    main()
