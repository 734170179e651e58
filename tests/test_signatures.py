"""A call's signature, docstring and model agree, and every front follows them."""

import inspect
import subprocess
import sys

import click
import pytest

import robotmem
from robotmem import Episode, Recorder, RobotMemory, ValidationError
from robotmem.calls.signatures import MODELS, arguments, descriptions
from robotmem.cli import robotmem as program
from robotmem.core import limits

PUBLIC = {
    f"{owner.__name__}.{name}": function
    for owner in (robotmem, RobotMemory, Recorder, Episode)
    for name, function in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
} | {"RobotMemory": RobotMemory}
COMMANDS = {each.callback.__name__: each for each in program.commands.values()}


def parameters(function):
    found = inspect.signature(function).parameters
    return {name: each for name, each in found.items() if name != "self"}


def taken(call):
    """A front shows progress in its own way."""
    found = parameters(getattr(RobotMemory, call))
    return {name: each for name, each in found.items() if name != "progress"}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_explains_each_argument_and_no_other(name):
    assert PUBLIC[name].__doc__
    described = descriptions(PUBLIC[name])
    assert list(described) == list(parameters(PUBLIC[name]))
    assert all(text.endswith(".") for text in described.values())


def test_an_episodes_calls_keep_their_docstrings(memory):
    with memory.session() as episode:
        for name in ("learn", "save_perception", "recall"):
            assert descriptions(getattr(episode, name)) == descriptions(getattr(memory, name))


@pytest.mark.parametrize("call", MODELS)
def test_a_model_has_each_argument_and_no_other_default(call):
    for name, parameter in taken(call).items():
        if call in ("export", "import_") and name == "path":
            continue  # `calls/addresses.py` checks it.
        field = MODELS[call].model_fields[name]
        if not (field.is_required() or field.default_factory):
            assert field.default == parameter.default, name


@pytest.mark.parametrize("name", [name for name in COMMANDS if name in MODELS])
def test_a_command_has_each_argument_of_its_call_with_its_default(name):
    command = COMMANDS[name]
    offered = {each.name: each for each in command.get_params(click.Context(command))}
    for each in taken(name).values():
        assert each.name in offered
        if each.default not in (None, each.empty):
            assert offered[each.name].default == each.default


def test_the_bounds_that_fronts_are_told_are_those_that_the_store_keeps(memory):
    told = {each.name: each.schema for each in arguments(RobotMemory.recall)}
    assert told["n"] == {"type": "integer", "minimum": 1, "maximum": limits.RESULTS}
    edges = [(name, told[name]["maximum"], 1) for name in ("n", "min_similarity")]
    edges += [(name, told[name]["minimum"], -1) for name in ("n", "min_similarity")]
    edges += [(name, "a" * told[name]["maxLength"], "a") for name in ("query", "collection")]
    for name, edge, step in edges:
        memory.recall(**{"query": "cup", name: edge})
        with pytest.raises(ValidationError, match=name):
            memory.recall(**{"query": "cup", name: edge + step})


@pytest.mark.slow
def test_arguments_are_known_when_python_drops_docstrings():
    script = """
from robotmem import RobotMemory
from robotmem.calls.signatures import MODELS, arguments
print(ascii([arguments(getattr(RobotMemory, call)) for call in MODELS]))
"""
    ran = subprocess.run([sys.executable, "-OO", "-c", script], capture_output=True, text=True)
    told = [
        [each._replace(description="") for each in arguments(getattr(RobotMemory, call))]
        for call in MODELS
    ]
    assert ran.stdout.strip() == ascii(told), ran.stderr


def test_a_recorders_episode_is_an_episode_that_searches_its_collection(memory):
    memory.learn("Plates stack")
    with memory.recorder() as recorder, recorder.session(collection="kitchen") as episode:
        assert type(episode) is Episode
        assert episode.learn("Mugs slip") is None
        recorder.flush()
        assert [found["content"] for found in episode.recall()["memories"]] == ["Mugs slip"]
    assert episode.result is None
    assert memory.get_session(episode.session_id)["status"] == "ended"


def test_a_progress_of_none_is_no_progress(memory, tmp_path):
    memory.learn("Mugs slip")
    assert memory.check(progress=None)["ok"]
    assert memory.export(tmp_path / "all.jsonl", progress=None)["memories"] == 1
    assert memory.import_(tmp_path / "all.jsonl", progress=None)["memories_added"] == 0
