"""`sync` and `copy_to`: how two stores exchange their news, and what the fleet is known to have.

A transfer ends by giving both stores one new token, the sender with its cursor. Whoever holds a
token has had all that any other holder had at its cursor. That stays true of a file's copy and of a
restored backup, which a store's name or UUID would not tell from the original. Two stores with no
token in common compare everything.

A store flags the tokens that it shares with its fleet, and `prune` goes by those alone.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice, permutations
from typing import TypeAlias

from robotmem.calls.intake import Intake
from robotmem.calls.purge import repeat_erasures
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.decay import Rate
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress, passed_through
from robotmem.core.records import Dossier, Item
from robotmem.store import IN_MEMORY, name_of, open_store
from robotmem.store.contract import Access, Store
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.pruner import Fleet
from robotmem.store.sql.purger import Horizon
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync.purging import whole

# The oldest first.
_Tokens: TypeAlias = Mapping[str, Cursor | None]
# Marks the target of a copy until that is whole, so that it may be run again.
_UNFINISHED = "unfinished copy of "
_LIGHT = "without payloads "
# Taking news in makes news, such as two lessons becoming one, and that goes back in turn. A busy
# fleet always has more, which is for the next sync.
_MOST_TURNS = 7
# The store has synced, or tried to, and cannot tell with which other.
_UNKNOWN = Fleet("")


def sync(runtime: Runtime, db: str, asked: inputs.Syncing, progress: Progress) -> results.Synced:
    runtime.store.require_writable()
    if asked.fleet and name_of(db) == runtime.store.name:
        itself = runtime.store.read(runtime.store.as_fleet)
        runtime.store.write(lambda writer: writer.pruner.set_fleet(itself))
        return {"sent": Intake(runtime).finish(), "received": Intake(runtime).finish()}
    _note_attempt(runtime.store, db, asked.fleet)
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
            _exchange(here, there, asked.direction, report)
        return {"sent": there.intake.finish(), "received": here.intake.finish()}


def _exchange(here: "Side", there: "Side", direction: str, progress: Progress) -> None:
    """Between two sides that have met."""
    both = [(here, there), (there, here)]
    ways = {"both": both, "push": both[:1], "pull": both[1:]}[direction]
    shared = [token for token in here.tokens if token in there.tokens]
    for side, other in both:
        side.note_horizon(other, shared[-1] if shared else None)
    for source, target in ways:
        source.sent_until = _sent_until(source.tokens, target.tokens, source.sends_payloads)
    total = sum(source.count_news() for source, _ in ways)
    step = _stepping(progress, total)
    for turn, (source, target) in enumerate(islice(cycle(ways), _MOST_TURNS if ways[1:] else 1)):
        if not source.send(target, step) and turn:
            break
    _renew_tokens(ways)
    progress(total, total)


def copy_to(runtime: Runtime, db: str, progress: Progress) -> results.Imported:
    unfinished = _UNFINISHED + runtime.store.identity

    def begin(writer: Writer) -> None:
        if not (unfinished in writer.syncs() or writer.is_only_from(())):
            raise ValidationError(
                f"db: expected a new or empty store, found records in {there.store.name}. "
                "It was not changed. To join two stores, use sync."
            )
        writer.add_sync(unfinished, "")
        # The copy may take the robot's place, and then owes the fleet what the robot does.
        if here.fleet and here.fleet.name not in ("", there.as_fleet.name):
            writer.pruner.set_fleet(here.fleet)
            if horizon:
                writer.purger.set_horizon(horizon)
            for line in requests:
                writer.purger.add_request(line)

    runtime.save_accesses()
    with closing(_open_other(runtime, db)) as other, passed_through(progress) as report:
        here, there = Side(runtime), Side(other)
        horizon, requests = here.store.read(lambda reader: reader.purger.for_the_fleet())
        there.store.write(begin)
        total = here.count_news()
        here.send(there, _stepping(report, total), as_they_are=True)
        there.store.write(lambda writer: writer.drop_syncs([unfinished]))
        # If nobody else has written to the copy, the first sync of the two has nothing to compare.
        own = there.intake.revisions
        there.sent_until = there.store.read(lambda r: r.cursor() if r.is_only_from(own) else None)
        if there.sent_until is not None and here.store.writable:
            token = str(uuid.uuid4())
            for side in (there, here):
                side.store.write(partial(side.take_token, token, side.sent_until))
        report(total, total)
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


def delivered(reader: Reader) -> Cursor | None:
    """How much of this store its fleet has had."""
    return _sent_until(reader.syncs(), dict.fromkeys(reader.pruner.fleet_tokens()))


def _stepping(progress: Progress, total: int) -> Callable[[], object]:
    """A function to call after each item. More may come than were counted."""
    done = count(1)
    return lambda: progress(min(next(done), total), total)


class Side:
    """One of the two stores of a transfer."""

    def __init__(self, runtime: Runtime) -> None:
        self.store = runtime.store
        self._restores, self.tokens, self.fleet, self.as_fleet = self.store.read(
            lambda r: (r.survey.restores(), r.syncs(), r.pruner.fleet(), self.store.as_fleet(r))
        )
        self.intake = Intake(runtime)
        self.sends_payloads = True
        # The other side has all that this one had at this cursor.
        self.sent_until: Cursor | None = None
        self.is_with_fleet = False

    def meet(self, other: "Side", is_caller: bool = False, is_named: bool = False) -> None:
        """Works out whether `other` is this store's fleet, and if so, what it still has."""
        shared = self.tokens.keys() & other.tokens.keys()

        def meet(writer: Writer) -> tuple[Fleet | None, bool]:
            writer.note_sync()
            fleet, flagged = writer.pruner.fleet(), writer.pruner.fleet_tokens()
            if fleet is None:  # It only ever was called. Its first caller stands in for a fleet.
                return None, not flagged or bool(flagged & shared)
            if fleet == _UNKNOWN:
                is_fleet = is_caller and bool(flagged & shared)
            else:
                is_fleet = fleet.is_same(other.as_fleet)
            if not (is_fleet or is_named):
                return fleet, False
            # A fleet that lacks a token has gone back to a backup, or is another store.
            if flagged - shared or not (flagged or (is_fleet and fleet.identity)):
                writer.pruner.clear_pulled()
            writer.pruner.flag_tokens(shared)
            if fleet != other.as_fleet:
                writer.pruner.set_fleet(other.as_fleet)
            return other.as_fleet, True

        self.fleet, self.is_with_fleet = self.store.write(meet)
        self.intake.source = "fleet" if self.is_with_fleet or not self.fleet else "peer"

    def note_horizon(self, other: "Side", token: str | None) -> None:
        """A later erasure covers all that the fleet has now, since that was learned before it."""
        if self.is_with_fleet:
            horizon = other.store.read(lambda r: Horizon(token, r.feed.last_id(), r.cursor()))
            self.store.write(lambda writer: writer.purger.set_horizon(horizon))

    def count_news(self) -> int:
        return self.store.read(lambda reader: reader.count_items(self.sent_until))

    def send(self, target: "Side", step: Callable[[], object], as_they_are: bool = False) -> bool:
        """Whether `target` learned anything."""
        before, echoes = target.intake.news, self.intake.revisions

        def stream(reader: Reader) -> Cursor:
            items = reader.items(self.sent_until, echoes, payloads=self.sends_payloads)
            target.intake.take(_fitted_to(target.store, reader, items, step), as_they_are)
            return reader.cursor()

        self.sent_until = self.store.read(stream)
        rates, known = self.store.read(Reader.rates), target.store.read(Reader.rates)
        newer = {name for name in rates if rates[name].set_at > known.get(name, Rate()).set_at}
        # A rate must not bring back the name of a collection that was purged.
        for name in newer and newer & set(target.store.read(lambda r: r.survey.collection_names())):
            target.store.write(partial(Writer.set_rate, collection=name, rate=rates[name]))
        return target.intake.news > before

    def take_token(self, token: str, cursor: Cursor | None, writer: Writer) -> None:
        if writer.survey.restores() != self._restores:
            raise StorageError(f"{self.store.name} went back to a backup meanwhile. Sync again.")
        writer.add_sync(token, cursor)
        if self.is_with_fleet and writer.pruner.fleet() == self.fleet:
            writer.pruner.flag_tokens(writer.pruner.fleet_tokens() | {token})

    def drop_tokens(self, tokens: set[str], writer: Writer) -> None:
        """A copy of either store holds the fleet's tokens too, and cannot replace them."""
        writer.drop_syncs(tokens if self.is_with_fleet else tokens - writer.pruner.fleet_tokens())


def _note_attempt(store: Store, db: str, is_named: bool) -> None:
    """Before the other store is opened, so that a first sync that fails counts too."""
    name = name_of(db)
    tried = _UNKNOWN if name in ("", store.name) else Fleet(name)

    def note(writer: Writer) -> None:
        known = writer.pruner.fleet()
        if known is None:  # What it has received so far came from any caller.
            writer.pruner.clear_pulled()
        if known is None or (is_named and tried.name not in ("", known.name)):
            writer.pruner.set_fleet(tried)

    if is_named or store.read(lambda reader: reader.pruner.fleet()) is None:
        store.write(note)


def _renew_tokens(ways: list[tuple[Side, Side]]) -> None:
    spent: dict[Side, set[str]] = {}
    for source, target in ways:
        token = _LIGHT * (not source.sends_payloads) + str(uuid.uuid4())
        for side, cursor in ((target, None), (source, source.sent_until)):
            side.store.write(partial(side.take_token, token, cursor))
        # Those that say no more of the source than the new one does.
        usable = _usable(source.tokens, target.tokens, payloads=False)
        spent[source] = {old for old in usable if source.sends_payloads or old.startswith(_LIGHT)}
    for side, other in permutations(ways[0]):
        side.note_horizon(other, token)
    # The old tokens go last, so that an interruption leaves the two with one in common.
    dropped = set().union(*spent.values())
    for side in ways[0]:
        dropped -= {old for old in dropped - spent.get(side, set()) if side.tokens[old] is not None}
    for side in ways[0] if dropped else ():
        side.store.write(partial(side.drop_tokens, dropped))


def _sent_until(sender: _Tokens, receiver: _Tokens, payloads: bool = True) -> Cursor | None:
    """How much of `sender` the receiver has had."""
    usable = _usable(sender, receiver, payloads)
    return sender[usable[-1]] if usable else None


def _usable(sender: _Tokens, receiver: _Tokens, payloads: bool) -> list[str]:
    unfit = (_UNFINISHED, _LIGHT) if payloads else _UNFINISHED
    shared = [token for token in sender if token in receiver and not token.startswith(unfit)]
    return [token for token in shared if sender[token] is not None]


def _fitted_to(
    target: Store, source: Reader, items: Iterable[Item], step: Callable[[], object]
) -> Iterator[Item]:
    """A memory travels without what was sent before. What the target holds can change that."""
    has_pruned = target.read(lambda theirs: theirs.pruner.has_pruned())
    for item in items:
        if isinstance(item, Dossier):
            has_new_value = item.memory.key and item.sightings and not item.is_whole
            if has_new_value or (item.events and (item.payload or has_pruned)):
                item = target.read(partial(_fitted, item, source, has_pruned))
            if has_pruned and item.memory.merged_into:
                yield from _lacking_keeper(item, source, target)
        yield item
        step()


def _fitted(dossier: Dossier, source: Reader, has_pruned: bool, target: Reader) -> Dossier:
    memory, theirs = dossier.memory, target.memory_by_uuid(dossier.memory.uuid)
    if theirs and theirs.key:
        # They must be able to tell whether the news was written in knowledge of their value.
        tips = target.histories.tips(theirs) - {seen.uuid for seen in dossier.sightings}
        shared = source.histories.sightings_among(memory.id, list(tips))
        dossier = replace(dossier, sightings=(*shared, *dossier.sightings))
    # An imported episode's metadata names its cameras or topics.
    elif theirs and theirs.metadata == memory.metadata and target.payloads.exists(theirs.id):
        dossier = replace(dossier, payload=None, is_whole=False)
    if not (has_pruned and dossier.events) or dossier.is_whole:
        return dossier
    # One that was edited comes back if nothing there says that it was pruned. If it is back
    # already, it may lack the events that were sent while it was away.
    if theirs:
        first = dossier.events[0]
        lacks_some = first.action == "updated" and not target.histories.tail(theirs.id, first)
    else:
        lacks_some = not target.pruner.were_pruned([memory.uuid])
    return replace(whole(source, memory), payload=dossier.payload) if lacks_some else dossier


def _lacking_keeper(dossier: Dossier, source: Reader, target: Store) -> list[Item]:
    """A pruned lesson that is learned again comes back, whole, since its twin needs it."""
    memory, name = dossier.memory, dossier.memory.merged_into or ""

    def is_needed(theirs: Reader) -> bool:
        is_pruned = theirs.pruner.were_pruned(filter(None, (memory.uuid, memory.session_id)))
        is_taken = (dossier.is_whole and not is_pruned) or theirs.memory_by_uuid(memory.uuid)
        return bool(is_taken and not theirs.memory_by_uuid(name))

    if not (target.read(is_needed) and (found := source.memory_by_uuid(name))):
        return []
    ids, keys = source.survey.with_what_they_need({found.id})
    names = [each.uuid for each in source.memories(list(ids))]
    names += source.feed.session_ids(list(keys)).values()
    target.write(lambda writer: writer.pruner.unmark(names))
    return list(source.items(only={"memories": list(ids), "sessions": list(keys)}))
