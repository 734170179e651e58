"""Commands that move, check or shrink a whole store."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli.everyday import brief_text, id_of
from robotmem.cli.invocation import Invocation, call, command
from robotmem.cli.output import Page, Row, Words, counted, progress_bar, show, size
from robotmem.core.errors import RobotMemError
from robotmem.core.progress import silent

if TYPE_CHECKING:
    from robotmem.core import results

_SHOWN_BEFORE_A_PURGE = 10
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


class _File(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("expected a file, found -. A pipe cannot be used here.", param, ctx)
        return super().convert(value, param, ctx)


@command
@click.option("--repair", is_flag=True, help="Rebuild what is derived from the records.")
def check(run: Invocation, repair: bool) -> None:
    """Check that the store is sound, and fail if it is not."""
    checked = run.call("check", {"repair": repair}, "change" if repair else "read", "Checking")
    page = [Words(f"Repaired: {problem}", "yellow") for problem in checked["repaired"]]
    problems = [Words(f"Problem: {problem}", "red") for problem in checked["problems"]]
    run.answer(checked, page + (problems or [Words("The store is sound.", "green")]))
    if problems:
        go_back = "Go back to a backup with `robotmem restore-backup`."
        advice = go_back if repair else "Try `robotmem check --repair`."
        raise click.ClickException(f"The store has {counted(len(problems), 'problem')}. {advice}")


@command
@click.argument("path", metavar="FILE", type=_File(exists=False, readable=False))
def backup(run: Invocation, path: str) -> None:
    """Write a snapshot that is itself a store."""
    _refuse_collection(run)
    written = run.call("backup", {"path": path}, "read", "Backing up")
    run.answer(written, [f"Backed up {size(written['size_bytes'])} to {written['path']}"])


@command
@click.argument("path", metavar="FILE", type=_File(exists=True, readable=False))
@_yes
def restore_backup(run: Invocation, path: str, yes: bool) -> None:
    """Go back to a backup, and lose all that came later.

    Others may keep the store open. It may also be missing, or too damaged to open.
    """
    from robotmem.calls.addresses import address, default_db, file
    from robotmem.calls.upkeep import restore_backup_at

    _refuse_collection(run)
    db = default_db() if run.db is None else address(run.db)
    if not yes:
        held = "all that the store holds"
        with suppress(RobotMemError), run.open("read") as memory:
            stats = memory.stats()
            held = f"the {counted(stats['memories'], 'memory')} of {stats['db']}"
        show([f"This replaces {held} with the contents of {path}."], to_errors=True)
        _confirm("Lose all that came after the backup?", "restored")
    with progress_bar("Restoring") as progress:
        restored = restore_backup_at(db, file(path), progress or silent)
    page = [Words(f"Restored {_contents(restored)}.")]
    if kept := restored["damaged_file"]:
        page += [Words(f"The store could not be read. What was there is kept as {kept}", "yellow")]
    run.answer(restored, page)


@command
@click.argument("path", metavar="PATH", type=_File(exists=False, readable=False))
def export(run: Invocation, **arguments: Any) -> None:
    """Write the store as JSON Lines, or episodes as a data set."""
    written = run.call("export", arguments, "read", "Exporting")
    is_data_set = arguments["format"].lower() != "robotmem"
    contents = counted(written["sessions"], "episode") if is_data_set else _contents(written)
    run.answer(written, [f"Exported {contents} to {written['path']}"])


@command
@click.argument("path", metavar="PATH", type=_File(exists=True, readable=False))
def import_(run: Invocation, path: str, topics: tuple[str, ...] | None) -> None:
    """Merge an export, a data set or a ROS bag into the store.

    The data sets are those of LeRobot, Minari, robomimic, ALOHA, ManiSkill and Diffusion Policy.
    """
    from robotmem.calls.addresses import file
    from robotmem.calls.transfer import format_of

    if format_of(file(path)) is None:
        _refuse_collection(run)
    merged = run.call("import_", {"path": path, "topics": topics}, "create", "Importing")
    run.answer(merged, [f"Imported: {_changes(merged)}."])


@command
@click.argument("destination")
def copy(run: Invocation, destination: str) -> None:
    """Copy the whole store to a new file or URL."""
    _refuse_collection(run)
    merged = run.call("copy_to", {"db": destination}, "read", "Copying")
    run.answer(merged, [f"Copied: {_changes(merged)}."])


@command
@click.argument("other")
@click.option(
    "--direction",
    type=click.Choice(["both", "push", "pull"], case_sensitive=False),
    default="both",
    help="push only sends, and pull only receives.",
)
@click.option("--no-payloads", is_flag=True, help="Receive perceptions without their data.")
@click.option("--fleet", is_flag=True, help="Make it the fleet: prune spares what that lacks.")
def sync(run: Invocation, other: str, no_payloads: bool, **arguments: Any) -> None:
    """Exchange what is new with another file or URL."""
    _refuse_collection(run)
    is_new = True
    with suppress(RobotMemError), Invocation(other).open("read"):
        is_new = False
    arguments.update(db=other, payloads=not no_payloads)
    synced = run.call("sync", arguments, "create", "Syncing")
    if is_new:
        note = "The other store did not exist, and was created. Check its name if that is news."
        show([Words(note, "yellow")], to_errors=run.as_json)
    sent, received = _changes(synced["sent"]), _changes(synced["received"])
    run.answer(synced, [{"Sent": sent, "Received": received}])


@command
@click.argument("memory_ids", metavar="[ID]...", type=int, nargs=-1)
@_yes
def purge(run: Invocation, memory_ids: tuple[int, ...], yes: bool, **chosen: Any) -> None:
    """Delete memories for good, with their history and data.

    Name them by their ids, by a --filter, or as a whole --collection.
    """
    # One before the command's name may be a script's for every command, with its list of ids empty.
    source = click.get_current_context().get_parameter_source("collection")
    is_named = source is click.core.ParameterSource.COMMANDLINE
    ways = bool(memory_ids) + (chosen["context_filter"] is not None)
    if ways > 1 or not (ways or is_named):
        raise click.UsageError("Expected after purge either IDs, --filter or --collection NAME.")
    chosen = {"memory_ids": memory_ids} if memory_ids else chosen | {"collection": run.collection}
    if not yes:
        _confirm(_show_what_goes(run, chosen), "purged")
    with run.open("change") as memory, progress_bar("Purging"):
        purged = memory.purge(**chosen)
    run.answer(purged, [f"Purged {counted(purged['count'], 'memory')}."])


def _show_what_goes(run: Invocation, chosen: dict[str, Any]) -> str:
    """Returns the question to ask about it."""
    from robotmem.core.inputs import Purging

    asked = Purging.parse(**chosen)
    with run.open("read") as memory:
        if asked.memory_ids:
            show([_doomed(memory.get(each)) for each in asked.memory_ids], to_errors=True)
            return f"Delete {counted(len(asked.memory_ids), 'memory')} for good?"
        newest = memory.recall("*", _SHOWN_BEFORE_A_PURGE, **chosen)["memories"]
        show(map(_doomed, newest), to_errors=True)
        active = counted(memory.count(**chosen), "active memory")
    whole = "all that passes the filter in" if asked.context_filter else "the whole of"
    return (
        f"Erase {whole} collection {run.collection_name!r} for good? That is {active}, "
        "and also merged and forgotten ones, history and sessions."
    )


def _doomed(memory: results.MemoryView) -> Row:
    return Row(ID=id_of(memory), Collection=memory["collection"], Memory=brief_text(memory))


@command
def prune(run: Invocation, **arguments: Any) -> None:
    """Free this store's disk of old episodes. Other stores keep theirs."""
    _refuse_collection(run)
    pruned = run.call("prune", arguments, "read" if arguments["dry_run"] else "change", "Pruning")
    verb = "Would prune" if pruned["dry_run"] else "Pruned"
    page = [Words(f"{verb} {_contents(pruned)}: {_shrinking(pruned)}.")]
    if not pruned["reached"]:
        page += [Words("That is more than --max-bytes.", "yellow")]
    if pruned["unsent"]:
        fleet = f"The fleet is {pruned['fleet'] or 'not known'}. sync --fleet names it."
        page += [Words(f"Not sent yet, and spared: {counted(pruned['unsent'], 'memory')}. {fleet}")]
    run.answer(pruned, page)


@call("change", "Compacting")
def compact(sizes: results.Compacted) -> Page:
    """Give unused space back to the disk."""
    yield f"Compacted {_shrinking(sizes)}."


@command
@click.argument("new_model", metavar="MODEL", required=False)
def reembed(run: Invocation, new_model: str | None) -> None:
    """Move the store to another model.

    MODEL is a name, a folder, or default. If this is interrupted the old model still serves, and
    running it again goes on from there.
    """
    target = run.model if new_model is None else new_model
    if target is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    moved = run.call("reembed", {"embedder": target}, "change", "Embedding")
    run.answer(moved, [f"Embedded {counted(moved['embedded'], 'memory')} with {moved['model']}."])


def _refuse_collection(run: Invocation) -> None:
    """To ignore it would hand over collections that the user meant to keep back."""
    if run.collection is not None:
        raise click.UsageError("This command moves every collection. Leave out --collection.")


def _confirm(question: str, undone: str) -> None:
    try:
        if click.confirm(question, err=True):
            return
    except click.Abort:  # Also what a script gets, whose input is closed.
        click.echo(err=True)
    raise click.ClickException(f"Nothing was {undone}. Answer y, or pass --yes.")


def _contents(result: Mapping[str, Any]) -> str:
    return f"{counted(result['memories'], 'memory')} and {counted(result['sessions'], 'session')}"


def _shrinking(result: Mapping[str, Any]) -> str:
    return f"from {size(result['bytes_before'])} to {size(result['bytes_after'])}"


def _changes(merged: results.Imported) -> str:
    changes = [
        (merged["memories_added"], "memory", "added"),
        (merged["memories_changed"], "memory", "changed"),
        (merged["memories_purged"], "memory", "purged"),
        (merged["sessions_added"], "session", "added"),
        (merged["sessions_changed"], "session", "changed"),
    ]
    made = [f"{counted(count, noun)} {verb}" for count, noun, verb in changes if count]
    return ", ".join(made) or "nothing new"
