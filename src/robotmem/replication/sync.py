"""`copy_to` and `sync`, between any two stores."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle, islice

from robotmem.core import inputs, results
from robotmem.core.decay import Rate
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress
from robotmem.core.records import Item
from robotmem.replication.abridged import fitted_to
from robotmem.replication.intake import Intake, Source
from robotmem.replication.sieve import with_keepers
from robotmem.replication.tokens import UNFINISHED, new_token, outdone, sent_until
from robotmem.runtime import Runtime
from robotmem.storage import IN_MEMORY, open_store
from robotmem.storage.contract import Access
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

# Taking news in makes news, such as two lessons becoming one, and that goes back in turn. A busy
# fleet always has more, which is for the next sync.
_MOST_TURNS = 7


def sync(runtime: Runtime, db: str, asked: inputs.Syncing, progress: Progress) -> results.Synced:
    _require_writable(runtime)
    with closing(_open_other(runtime, db, may_create=asked.direction != "pull")) as other:
        _require_writable(other)
        here, there = _Side(runtime, "pull"), _Side(other, "push")
        there.sends_payloads = asked.payloads
        ways = {
            "both": [(here, there), (there, here)],
            "push": [(here, there)],
            "pull": [(there, here)],
        }[asked.direction]
        tokens = {side: side.store.read(Reader.syncs) for side in (here, there)}
        for source, target in ways:
            source.sent_until = sent_until(tokens[source], tokens[target], source.sends_payloads)
        for side in (here, there):
            side.store.write(Writer.note_sync)
        meter = _Meter(progress, sum(source.count_news() for source, _ in ways))
        for turn, (source, target) in enumerate(
            islice(cycle(ways), _MOST_TURNS if ways[1:] else 1)
        ):
            if not source.send(target, meter) and turn:
                break
        for source, target in ways:
            token = new_token(source.sends_payloads)
            for side, cursor in ((target, None), (source, source.sent_until)):
                side.store.write(partial(side.take_token, token, cursor))
        # The old tokens go last, so that an interruption leaves the two with one in common.
        spent = {s: outdone(tokens[s], tokens[t], s.sends_payloads) for s, t in ways}
        dropped = [
            token
            for token in set().union(*spent.values())
            if all(tokens[side][token] is None or token in spent.get(side, ()) for side in tokens)
        ]
        for side in tokens if dropped else ():
            side.store.write(lambda writer: writer.drop_syncs(dropped))
        synced: results.Synced = {"sent": there.intake.finish(), "received": here.intake.finish()}
    meter.finish()
    return synced


def copy_to(runtime: Runtime, db: str, progress: Progress) -> results.Imported:
    with closing(_open_other(runtime, db)) as other:
        here, there = _Side(runtime), _Side(other)
        unfinished = UNFINISHED + runtime.store.read(Reader.state).uuid

        def begin(writer: Writer) -> None:
            if not (unfinished in writer.syncs() or writer.is_only_from(())):
                raise ValidationError(
                    f"db: expected a new or empty store, found records in {other.store.name}. "
                    "It was not changed. To join two stores, use sync."
                )
            writer.add_sync(unfinished, "")

        other.store.write(begin)
        meter = _Meter(progress, here.count_news())
        here.send(there, meter, as_they_are=True)
        other.store.write(lambda writer: writer.drop_syncs([unfinished]))
        # If nobody else has written to the copy, the first sync of the two has nothing to compare.
        there.sent_until = other.store.read(
            lambda reader: reader.cursor() if reader.is_only_from(there.intake.revisions) else None
        )
        if there.sent_until is not None and runtime.store.writable:
            token = new_token(payloads=True)
            for side in (there, here):
                side.store.write(partial(side.take_token, token, side.sent_until))
        copied = there.intake.finish()
    meter.finish()
    return copied


class _Meter:
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._total = total
        self._done = 0

    def counted(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield item
            self._done = min(self._done + 1, self._total)
            self._progress(self._done, self._total)

    def finish(self) -> None:
        self._progress(self._total, self._total)


class _Side:
    def __init__(self, runtime: Runtime, takes_by: Source = "import") -> None:
        runtime.drain()
        runtime.save_accesses()
        self.store = runtime.store
        self._restores = self.store.read(lambda reader: reader.survey.restores())
        self.intake = Intake(runtime, takes_by)
        self.sends_payloads = True
        # The other side has all that this one had at this cursor.
        self.sent_until: Cursor | None = None

    def count_news(self) -> int:
        return self.store.read(lambda reader: reader.count_items(self.sent_until))

    def take_token(self, token: str, cursor: Cursor | None, writer: Writer) -> None:
        if writer.survey.restores() != self._restores:
            raise StorageError(f"{self.store.name} went back to a backup meanwhile. Sync again.")
        writer.add_sync(token, cursor)

    def send(self, target: "_Side", meter: _Meter, as_they_are: bool = False) -> bool:
        """Whether `target` learned anything."""
        before = target.intake.news

        def stream(reader: Reader) -> Cursor:
            items = reader.items(
                self.sent_until, self.intake.revisions, payloads=self.sends_payloads
            )
            items = fitted_to(target.store, reader, meter.counted(items))
            if target.store.read(lambda theirs: theirs.pruner.has_pruned()):
                items = with_keepers(reader, items, target.store)
            target.intake.take(items, as_they_are)
            return reader.cursor()

        self.sent_until = self.store.read(stream)
        rates, known = self.store.read(Reader.rates), target.store.read(Reader.rates)
        for collection, rate in rates.items():
            if rate.set_at > known.get(collection, Rate()).set_at:
                target.store.write(partial(Writer.set_rate, collection=collection, rate=rate))
        return target.intake.news > before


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


def _require_writable(runtime: Runtime) -> None:
    if not runtime.store.writable:
        raise StorageError(
            f"A sync writes to both stores, and {runtime.store.name} is read-only. "
            "Open it for writing, or use copy_to."
        )
