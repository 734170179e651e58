"""A recall's query, with its typos put right and its identifiers completed from the store."""

import re
from collections.abc import Callable
from dataclasses import replace

from robotmem.core import inputs
from robotmem.core.documents import dumps
from robotmem.core.text import split_terms
from robotmem.operations.queries import fitted, prepare_query
from robotmem.runtime import Runtime
from robotmem.runtime.encoder import Encoder
from robotmem.search import near_words
from robotmem.search.evidence import Query
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.storage.sql.reader import Reader

_WORD = re.compile(r"(?<![^\W_\u3400-\u9fff])[A-Za-z\u00c0-\u052f]{4,24}(?![^\W_\u3400-\u9fff])")
# Without a list of real words, too many of four letters would pass for typos.
_SHORTEST_UNCHECKED = 5
_MOST_LOOKED_UP = 6


def forgiven_query(runtime: Runtime, asked: inputs.Recall) -> tuple[Query, Encoder | None]:
    query, encoder = prepare_query(runtime, asked.query, asked.relevant_only)
    embedder = encoder.embedder if encoder and query.understood else None
    commonness = getattr(embedder, "commonness", None)
    words = _doubtful_words(asked.query, commonness)
    keywords = query.terms[: query.keyword_count]
    starts = [t for t in keywords if len(t) >= near_words.SHORTEST_START and not t.isalpha()]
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
            elif whole := near_words.identifiers(finder, term):
                meant[term] = whole

    # Only where a word is known to be none may the model be told another.
    if commonness:
        if corrections:
            query = _reread(runtime, query, asked.query, corrections)
        unmatched = (words[term] for term in lacking if term in words and term not in meant)
        guesses = {w: guess for w in unmatched if (guess := near_words.commonest(w, commonness))}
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
    doubtful = (
        w for w in words if (not commonness(w) if commonness else len(w) >= _SHORTEST_UNCHECKED)
    )
    return {terms[0]: word for word in doubtful if (terms := split_terms(word)[0])}


def _in_collection(reader: Reader, finder: Finder, typo: str) -> dict[str, str]:
    """The near terms that a memory has, each with its word as that memory spells it."""
    near = {}
    for term, slips in near_words.spellings(finder, typo).items():
        for memory in reader.memories(finder.by_keywords([term], 1).tolist()):
            text = f"{memory.version.content} {dumps(memory.version.context)}"
            written = set(_WORD.findall(text.lower()))
            near[term] = next((slip for slip in slips if slip in written), slips[0])
    return near
