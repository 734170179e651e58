"""`sync` and `copy_to`, between any two stores."""

from contextlib import closing
from functools import partial

from robotmem.calls.purge import repeat_erasures
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress, passed_through
from robotmem.store import IN_MEMORY, name_of, open_store
from robotmem.store.contract import Access
from robotmem.sync.exchange import Side, as_fleet, copy, exchange, note_attempt
from robotmem.sync.intake import Intake


def sync(runtime: Runtime, db: str, asked: inputs.Syncing, progress: Progress) -> results.Synced:
    runtime.store.require_writable()
    if asked.fleet and name_of(db) == runtime.store.name:
        itself = runtime.store.read(partial(as_fleet, runtime.store))
        runtime.store.write(lambda writer: writer.pruner.set_fleet(itself))
        return {"sent": Intake(runtime).finish(), "received": Intake(runtime).finish()}
    note_attempt(runtime.store, db, asked.fleet)
    with closing(_open_other(runtime, db, may_create=asked.direction != "pull")) as other:
        other.store.require_writable()
        runtime.save_accesses()
        for each in list(Runtime.watching):
            if each.store.address == other.store.address:
                each.save_frames()
        here, there = Side(runtime), Side(other)
        there.sends_payloads = asked.payloads
        here.meet(there, is_caller=True, is_named=asked.fleet)
        there.meet(here)
        # In any direction, or a pull would bring the erased user's records here.
        for side, fleet, owner in ((here, there, other), (there, here, runtime)):
            if side.is_with_fleet:
                fleet.intake.tally.update(repeat_erasures(side.store, owner))
        with passed_through(progress) as report:
            exchange(here, there, asked.direction, report)
        return {"sent": there.intake.finish(), "received": here.intake.finish()}


def copy_to(runtime: Runtime, db: str, progress: Progress) -> results.Imported:
    runtime.save_accesses()
    with closing(_open_other(runtime, db)) as other, passed_through(progress) as report:
        copy(Side(runtime), there := Side(other), report)
        return there.intake.finish()


def _open_other(runtime: Runtime, db: str, may_create: bool = True) -> Runtime:
    """Without a model: it takes the vectors that fit it, and its own clients fill in the rest."""
    if db == IN_MEMORY:
        raise ValidationError(f'db: expected a path or a URL, found "{db}", which would be lost.')
    settings = runtime.settings.model_copy(update={"index": False, "read_only": False})
    if not may_create:
        open_store(db, Access(read_only=True)).close()
    store = open_store(db, Access(False, settings.durable, settings.timeout))
    if store.address == runtime.store.address:
        store.close()
        raise ValidationError(f"db: expected another store, found this one, {store.name}.")
    return Runtime(store, None, settings, runtime.clock)
