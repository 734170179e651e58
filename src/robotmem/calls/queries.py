"""From a text to a `Query`, with its typos corrected and its identifiers completed."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import chain, compress, filterfalse
from string import ascii_lowercase

import numpy as np

from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.core import inputs
from robotmem.core.documents import dumps
from robotmem.core.text import split_terms, stems
from robotmem.search.finder import SHORTEST_START, Finder, Selection, is_identifier
from robotmem.search.ranking import Query
from robotmem.store.sql.reader import Reader

_WORD = re.compile(r"(?<![^\W_\u3400-\u9fff])[A-Za-z\u00c0-\u052f]{4,24}(?![^\W_\u3400-\u9fff])")
# Without a list of real words, too many of four letters would pass for typos.
_SHORTEST_UNCHECKED = 5
_MOST_LOOKED_UP = 6

_MOST_SPELLINGS = 3
_MOST_IDENTIFIERS = 8
# A spelling that is this many times rarer than another is hardly meant.
_RARER = 4
_ALPHABETS = ascii_lowercase, "абвгдежзийклмнопрстуфхцчшщъыьэюя", "αβγδεζηθικλμνξοπρστυφχψω"


def prepare_query(
    runtime: Runtime, text: str, relevant_only: bool = False
) -> tuple[Query, Encoder | None]:
    """The work on a query that needs no snapshot."""
    keywords, characters = map(dict.fromkeys, split_terms(text))
    words = tuple(keywords | characters), len(keywords)
    encoder, (vector,) = runtime.encode([text], as_queries=True)
    if encoder is None or vector is None:
        return Query(*words, relevant_only=relevant_only), None
    meaning = np.frombuffer(vector, np.int8), encoder.reads(text)
    unrelated, threshold = encoder.scale
    return Query(*words, *meaning, threshold, unrelated, relevant_only), encoder


def fitted(reader: Reader, query: Query, encoder: Encoder | None) -> Query:
    """`query`, without its vector if the store's memories have none to compare it with."""
    if encoder is None:
        return query
    model = reader.state().model
    encoder.require_fit(model)
    has_only_keywords = model is None and reader.corpus_size()
    return replace(query, vector=None, understood=False) if has_only_keywords else query


def corrected_query(runtime: Runtime, asked: inputs.Recall) -> tuple[Query, Encoder | None]:
    """As `prepare_query`, with the collection's own terms in place of those that it lacks."""
    query, encoder = prepare_query(runtime, asked.query, asked.relevant_only)
    commonness = encoder.commonness if encoder and query.understood else None
    words = _doubtful_words(asked.query, commonness)
    keywords = query.terms[: query.keyword_count]
    starts = [t for t in keywords if len(t) >= SHORTEST_START and not t.isalpha()]
    if not (doubtful := [*words, *starts]):
        return query, encoder

    meant: dict[str, list[str]] = {}
    corrections: dict[str, str] = {}
    with runtime.snapshot() as (reader, finder_of):
        selection = Selection(runtime.scope(reader, asked)[0])
        finder = finder_of(selection)
        counts = finder.corpus(doubtful).frequency.tolist()
        lacking = [term for term, count in zip(doubtful, counts, strict=True) if not count]
        del lacking[_MOST_LOOKED_UP:]
        for term in lacking:
            if term in words and (near := _in_collection(reader, finder, words[term])):
                meant[term], corrections[words[term]] = list(near), next(iter(near.values()))
            elif whole := _identifiers(finder, term):
                meant[term] = whole

    # Only where a word is known to be none may the model be told another.
    if commonness:
        if corrections:
            query = _reread(runtime, query, asked.query, corrections)
        unmatched = (words[term] for term in lacking if term in words and term not in meant)
        guesses = {w: guess for w in unmatched if (guess := _commonest(w, commonness))}
        if guesses:
            guessed = _reread(runtime, query, asked.query, corrections | guesses)
            query = _better_answered(runtime, selection, encoder, query, guessed)
    terms = tuple(dict.fromkeys(each for term in keywords for each in meant.get(term, [term])))
    characters = query.terms[query.keyword_count :]
    return replace(query, terms=terms + characters, keyword_count=len(terms)), encoder


def _reread(runtime: Runtime, query: Query, text: str, corrections: dict[str, str]) -> Query:
    corrected = _WORD.sub(lambda word: corrections.get(word[0].lower(), word[0]), text)
    vector = prepare_query(runtime, corrected)[0].vector
    return query if vector is None else replace(query, vector=vector)


def _better_answered(
    runtime: Runtime, selection: Selection, encoder: Encoder | None, *readings: Query
) -> Query:
    """The reading with the nearest memory. What passes for a typo may be a rare word."""
    with runtime.snapshot() as (reader, finder_of):
        finder, nearest = finder_of(selection), []
        for reading in (fitted(reader, each, encoder) for each in readings):
            if reading.vector is None or not len(ids := finder.by_vector(reading.vector, 1)):
                return readings[0]
            nearest.append(finder.evidence(ids, reading).cosine[0])
    return readings[nearest.index(max(nearest))]


def _doubtful_words(text: str, commonness: Callable[[str], float] | None) -> dict[str, str]:
    """By their terms, those that may be typos."""
    words = dict.fromkeys(map(str.lower, _WORD.findall(text)))
    if commonness:
        doubtful = list(filterfalse(commonness, words))
    else:
        doubtful = [word for word in words if len(word) >= _SHORTEST_UNCHECKED]
    return {t[0]: word for word in doubtful if (t := split_terms(word)[0])} if doubtful else {}


def _in_collection(reader: Reader, finder: Finder, typo: str) -> dict[str, str]:
    """The terms one slip from `typo`, commonest first, each with its word as a memory spells it.

    Slips are tried and looked up, which costs the same whatever the size of the vocabulary.
    """
    slips, near = _slips(typo), {}
    counted = zip(finder.corpus(list(slips)).frequency.tolist(), slips, strict=True)
    found = sorted((-count, term) for count, term in counted if count)[:_MOST_SPELLINGS]
    for term in (term for count, term in found if _RARER * count <= found[0][0]):
        for memory in reader.memories(finder.by_keywords([term], 1).tolist()):
            text = f"{memory.version.content} {dumps(memory.version.context)}"
            written = set(_WORD.findall(text.lower()))
            near[term] = next((slip for slip in slips[term] if slip in written), slips[term][0])
    return near


def _commonest(word: str, commonness: Callable[[str], float]) -> str | None:
    """Of the real words one slip from `word`."""
    best = max(chain.from_iterable(_slips(word).values()), key=commonness)
    return best if commonness(best) else None


def _identifiers(finder: Finder, start: str) -> list[str]:
    """The long identifiers that begin so. One more digit makes another name, not a longer one."""
    if len(start) < SHORTEST_START:
        return []
    found = [t for t in finder.terms_from(start) if is_identifier(t) and len(t) > len(start) + 1]
    return sorted(compress(found, finder.corpus(found).frequency))[:_MOST_IDENTIFIERS]


@lru_cache(maxsize=64)
def _slips(word: str) -> dict[str, list[str]]:
    """By term, the words with a letter less, more or other, or with two exchanged."""
    letters = next((each for each in _ALPHABETS if not set(each).isdisjoint(word)), "")
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    words = [head + tail[1::-1] + tail[2:] for head, tail in cuts[:-2]]
    words += [head + tail[1:] for head, tail in cuts[:-1]]
    for head, tail in cuts:
        words += [head + letter + rest for rest in (tail, tail[1:]) for letter in letters]
    slips: dict[str, list[str]] = {}
    for slip, term in zip(words, stems(words), strict=True):
        slips.setdefault(term, []).append(slip)
    return slips
