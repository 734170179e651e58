"""A list of postings for each term."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.index.growing import Growing
from robotmem.index.packing import room_for

_NONE = np.zeros(0, np.int64)


class Lists:
    """Saved lists lie in one array, each with some room. A new or outgrown one has its own."""

    KEPT = ("_places", "_starts", "_stops", "_settled")

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._starts, self._stops = Growing(np.int64), Growing(np.int64)
        self._settled = Growing(np.int64)
        self._own: dict[str, array[int]] = {}

    def __contains__(self, term: str) -> bool:
        return term in self._places or term in self._own

    def __getitem__(self, term: str) -> NDArray[np.int64]:
        if (place := self._places.get(term)) is not None:
            return self._settled.view[self._starts.view.item(place) : self._stops.view.item(place)]
        return np.frombuffer(self._own[term], np.int64) if term in self._own else _NONE

    def append(self, term: str, postings: bytes) -> None:
        if (place := self._places.get(term)) is not None:
            stop = self._stops.view.item(place)
            if (end := stop + len(postings) // 8) <= self._starts.view.item(place + 1):
                self._settled.view[stop:end] = np.frombuffer(postings, np.int64)
                self._stops.view[place] = end
                return
            postings = self[term].tobytes() + postings
            del self._places[term]
        try:
            self._own[term].frombytes(postings)
        except KeyError:
            self._own[term] = array("q", postings)
        except BufferError:  # The traceback of an interrupted search still holds a view of it.
            self._own[term] = self._own[term] + array("q", postings)

    def settled(self, is_live: NDArray[np.bool_] | None) -> "Lists":
        """The same in one array. `is_live` says by row which postings stay, if not all do."""
        kept: dict[str, NDArray[Any]] = {}
        for term in (*self._places, *self._own):
            postings = self[term]
            if is_live is not None:
                postings = postings[is_live.take(postings >> 32)]
            if len(postings):
                kept[term] = postings
        lengths, new = np.fromiter(map(len, kept.values()), np.int64), Lists()
        new._places = dict(zip(kept, range(len(kept)), strict=True))
        new._starts.extend(np.append(0, room_for(lengths).cumsum()))
        new._stops.extend(new._starts.view[:-1] + lengths)
        new._settled.grow_to(new._starts.view.item(-1))
        for term, postings in kept.items():
            new[term][:] = postings
        return new
