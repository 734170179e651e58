"""The paths of a collection that a mistyped one may have meant."""

import re
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain

from robotmem.core.filters import Field
from robotmem.core.values import paths_in
from robotmem.store.sql.feed import Feed

# Of the new memories, so many of the newest are read, and up to as many of the rest.
_SAMPLE = 500
_PAGE = 100
_MOST_PATHS = 2000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")


class Spellings:
    """Each call reads only what is new, since a loop may ask for a missing path at every step."""

    def __init__(self) -> None:
        # For a collection's memories or its sessions: the last id that was read, and the paths.
        self._seen: dict[tuple[str, bool], tuple[int, list[str]]] = {}

    def near(self, feed: Feed, collection: str, wanted: Field) -> list[str]:
        """Paths that were there when they were read. Their memories may be gone."""
        key, last_id = (collection, wanted.in_session), feed.last_id()
        done, paths = self._seen.get(key, (0, ["outcome_score"] * wanted.in_session))
        if last_id != done:
            ids = feed.ids_after(done if done < last_id else 0, collection)
            ids = ids[-_SAMPLE:] + ids[: -_SAMPLE : 1 + len(ids) // _SAMPLE]
            for start in range(0, len(ids), _PAGE):
                contexts = feed.contexts(ids[start : start + _PAGE], wanted.in_session)
                paths = list(dict.fromkeys(chain(paths, *map(paths_in, contexts))))[:_MOST_PATHS]
            self._seen[key] = last_id, paths
        prefix = "$session." if wanted.in_session else ""
        name = wanted.name.removeprefix(prefix)
        return [prefix + path for path in paths if resembles(name, path)]


@lru_cache(maxsize=8 * _MOST_PATHS)
def resembles(name: str, path: str) -> bool:
    """Word by word, as "min_force" has most letters of "max_force", and is another thing."""
    if f".{path}".endswith(f".{name}") or name.endswith(f".{path}"):
        return True
    ours, theirs = ([word.lower() for word in _WORD.findall(text)] for text in (name, path))
    if ours and "".join(ours) == "".join(theirs):
        return True
    return 0 < len(ours) == len(theirs) and all(
        a == b or (not a.isdigit() and get_close_matches(a, [b], cutoff=0.75))
        for a, b in zip(ours, theirs, strict=True)
    )
