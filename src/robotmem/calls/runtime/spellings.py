"""The paths of a collection that a mistyped one may have meant."""

import random
import re
from dataclasses import dataclass, field
from difflib import get_close_matches

from robotmem.core.filters import Field
from robotmem.core.values import paths_in
from robotmem.store.sql.feed import Feed

# Of more new memories than twice this, the newest are read, and as many of the rest.
_SAMPLE = 500
_PAGE = 100
_MOST_PATHS = 2000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")


@dataclass
class _Seen:
    last_id: int = 0
    paths: dict[str, None] = field(default_factory=dict)
    # For each path that was asked for: how many of `paths` it was held against, and those near it.
    near: dict[str, tuple[int, list[str]]] = field(default_factory=dict)


class Spellings:
    """Each call reads only what is new, since a loop may ask for a missing path at every step."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, bool], _Seen] = {}

    def near(self, feed: Feed, collection: str, wanted: Field) -> list[str]:
        """Paths that were there when they were read. Their memories may be gone."""
        key, last_id = (collection, wanted.in_session), feed.last_id()
        if key not in self._seen or last_id < self._seen[key].last_id:
            self._seen[key] = _Seen(paths={"outcome_score": None} if wanted.in_session else {})
        seen = self._seen[key]
        if last_id > seen.last_id:
            ids = feed.ids_after(seen.last_id, collection)
            if len(ids) > 2 * _SAMPLE:
                ids = ids[-_SAMPLE:] + random.Random(0).sample(ids[:-_SAMPLE], _SAMPLE)
            for start in range(0, len(ids), _PAGE):
                for context in feed.contexts(ids[start : start + _PAGE], wanted.in_session):
                    if len(seen.paths) < _MOST_PATHS:
                        seen.paths.update(dict.fromkeys(paths_in(context)))
            seen.last_id = last_id
        prefix = "$session." if wanted.in_session else ""
        name, paths = wanted.name.removeprefix(prefix), list(seen.paths)
        done, near = seen.near.get(name, (0, []))
        near = near + [prefix + path for path in paths[done:] if resembles(name, path)]
        if len(seen.near) >= _MOST_PATHS:
            seen.near.clear()
        seen.near[name] = len(paths), near
        return near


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
