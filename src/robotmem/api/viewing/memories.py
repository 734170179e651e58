"""The calls that find and show memories, and that tell when the store has changed."""

import re
from typing import Annotated, Any

from pydantic import PositiveInt, StringConstraints

from robotmem.api.viewing import display, drawing, edits
from robotmem.api.viewing.handles import Handles
from robotmem.api.viewing.perceptions import figure_of, parts_of, previews
from robotmem.calls.outdating import chains_of
from robotmem.calls.recall import recall
from robotmem.calls.runtime import only_memory
from robotmem.core import inputs
from robotmem.core.annotation import CATEGORIES
from robotmem.core.clocks import latest_believed
from robotmem.core.errors import NotFoundError
from robotmem.core.text import terms
from robotmem.store.sql.reader import Reader

_PAGE = 50
_VERSIONS = 20
_Mark = Annotated[str, StringConstraints(pattern=r"^\d{1,18}:\d{1,18}(,\d{1,18})*$")]


def overview(store: Handles) -> dict[str, Any]:
    forgotten = store.read(lambda reader: reader.survey.forgotten_counts())
    return {
        "stats": store.reader.stats(),
        "collections": [
            {**each, "forgotten": forgotten.get(each["collection"], 0)}
            for each in store.reader.collections()
        ],
        "collection": store.reader.collection,
        "read_only": store.read_only,
        "has_other_model": store.has_other_model,
    }


def mark(store: Handles) -> str:
    """Now, for `changed`."""
    return store.read(lambda reader: f"{reader.state().generation}:{reader.cursor()}")


def changed(store: Handles, since: _Mark) -> bool:
    """Cheap enough to ask every second. A recall by another process is no change."""
    generation, _, cursor = since.partition(":")
    if mark(store).partition(":")[0] != generation:  # A prune, or a backup restored.
        return True
    return store.read(lambda r: r.survey.has_news(cursor if "," in cursor else int(cursor)))


def search(
    store: Handles, query: str = "", n: int = 20, min_confidence: float = 0.0, **narrowing: str
) -> dict[str, Any]:
    sought = query.strip() or "*"
    asked = inputs.Recall.parse(query=sought, n=n, min_confidence=min_confidence, **narrowing)
    found = recall(store.runtime, asked)
    return {
        **found,
        "memories": list(map(display.in_brief, found["memories"])),
        # Matches are stems, and the page names the word that was typed.
        "words": [(stem, w) for w in re.findall("[A-Za-z]+", query) for stem in terms(w)[:1]],
    }


def memory(store: Handles, memory_id: int, versions: PositiveInt = _VERSIONS) -> dict[str, Any]:
    view, history = store.reader.get(memory_id, keys=()), store.reader.history(memory_id)
    data, now = store.data(memory_id), store.runtime.now()

    def story(reader: Reader) -> dict[str, Any]:
        """When it was seen, what has outdated it, and what it has outdated."""
        record = only_memory(reader.memories([memory_id]), memory_id)
        horizon, told = latest_believed(now), map(reader.memory_by_uuid, record.version.replaces)
        ids = [each.id for each in told if each] + [*reader.claims.with_rivals(memory_id, horizon)]
        chains = chains_of(reader, reader.claims.contested(ids), horizon)
        return {
            "version": edits.editable(record),
            "newer": [later.id for later in chains.get(memory_id, [])],
            "older": [i for i, chain in chains.items() if memory_id in (f.id for f in chain)],
            "sightings": [
                (at // 1000, session_id, score, value == record.version.value)
                for at, session_id, score, value in reader.survey.sightings_of(memory_id)
            ],
        }

    told = store.read(story)
    return {
        **display.in_full(view),
        **told,
        **{side: [store.brief(i) for i in told[side]] for side in ("newer", "older")},
        "categories": list(CATEGORIES),
        "metadata": display.rows(view["metadata"]),
        "data": previews(data, view),
        "can_play": data is not None and bool(store.recording(memory_id).series),
        # With the one before, against which the first shows its changes.
        "history": [display.in_full(entry) for entry in history[-versions - 1 :]],
        "earlier_versions": max(len(history) - versions, 0),
    }


def array(store: Handles, memory_id: int, path: str, **chosen: str) -> dict[str, Any]:
    view, value = store.reader.get(memory_id, keys=()), parts_of(store.data(memory_id)).get(path)
    if figure := figure_of(value, path, view, drawing.Choice.parse(**chosen)):
        return figure
    raise NotFoundError(f"path: expected an array of memory {memory_id}, found {path!r}.")


def forgotten(store: Handles, offset: int = 0, collection: str | None = None) -> dict[str, Any]:
    counts = store.read(lambda reader: reader.survey.forgotten_counts())
    total = counts.get(collection or store.reader.collection, 0)
    rows, pager = display.page(offset, _PAGE, total)
    found = store.reader.forgotten(_PAGE, offset=rows.start, collection=collection)
    return pager | {"items": list(map(display.in_brief, found))}
