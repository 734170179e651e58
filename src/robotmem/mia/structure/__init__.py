"""From a request to its structure: a template with the entities masked, and six features."""

import hashlib
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from robotmem.core import dictionary
from robotmem.core.documents import refusal
from robotmem.core.wordlists import WordLists
from robotmem.mia import lines
from robotmem.mia.structure import english
from robotmem.mia.structure.template import ENTITY, OPEN_ENDED, Template, meaning_of

_LISTS = WordLists(__name__, "features.txt")
FEATURES: Mapping[str, str] = MappingProxyType({n: _LISTS.pattern(n) for n in _LISTS.sections})
_PATTERNS = [re.compile(pattern) for pattern in FEATURES.values()]

_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "\u200b\u200e\u200f\u2060\ufeff")
_ENGLISH_OPENING = re.compile(
    r"\s*(?:who|whose|what|which|where|when|why|how|is|are|was|were|do|does|did|can|list|name)"
    r"(?:['’]s)? ",
    re.IGNORECASE,
)
_CHINESE_ENDING = re.compile(r"(?:是[谁什哪多]|[在有][哪多])\w{0,4}[?？。]?\s*$")


def spelling_of(question: str) -> str:
    """Equal for two typings of one question, whatever their case, spaces and final mark."""
    plain = _plain(question).casefold()
    return re.sub(r"(?<![a-z0-9]) | (?![a-z0-9])", "", plain.rstrip("?!.。 ") or plain)


def template_of(question: str) -> Template:
    text = _plain(question)
    if is_chinese(text):
        # The segmenter takes a fifth of a second to load, which English need not pay.
        from robotmem.mia.structure import chinese

        template = chinese.read(text)
    else:
        template = english.read(text)
    spelling = spelling_of(text)
    if not template.terms and template.asks in OPEN_ENDED:
        # Nothing but names: masking them would make all such questions one.
        return Template(text.lower(), spelling, spelling, spelling, template.asks, request=spelling)
    meanings = (meaning_of(word.removeprefix(ENTITY)) for word in template.words.split())
    return template._replace(request=" ".join(meanings) or spelling)


def features_of(template: str) -> int:
    """A bit for each of `FEATURES` that `template` shows."""
    return sum(1 << bit for bit, pattern in enumerate(_PATTERNS) if pattern.search(template))


def _plain(question: str) -> str:
    text = unicodedata.normalize("NFKC", question).translate(_TYPOGRAPHY)
    return " ".join(text.split())


def is_chinese(text: str) -> bool:
    """Either language may hold names in the other's script."""
    if not dictionary.is_chinese(text):
        return False
    return not _ENGLISH_OPENING.match(text) or bool(_CHINESE_ENDING.search(text[-20:]))


class Question(NamedTuple):
    text: str
    spelling: str
    features: int
    template: Template
    chinese: bool

    @property
    def family(self) -> Hashable:
        """Equal for requests that ask the same thing about other entities."""
        template = self.template
        return self.chinese, self.features, template.asks, template.frame, template.gist

    @property
    def request(self) -> Hashable:
        """Equal for one request, whatever its courtesies, its grammar and its listed synonyms."""
        template = self.template
        return template.request, template.frame, template.gist, self.features


class Cache:
    """Templates and vectors kept beside the memory file, so that a one-off command starts fast.

    It holds values of several kinds for a text, and may be lost or damaged at will. Writers append
    without a lock. A garbled line fails its checksum, and its value is computed again.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._path = Path(f"{memory}.cache")

    def get(self, kind: str, text: str) -> str | None:
        line = self._lines.get(_digest(text) + _digest(kind))
        if line is None or line[-8:] != _checksum(line[:-8]):
            return None
        return line[32:-8].decode()

    def add(self, kind: str, values: Mapping[str, str]) -> None:
        if not values:
            return
        bodies = (_digest(text) + _digest(kind) + value.encode() for text, value in values.items())
        data = b"".join(b"\n" + body + _checksum(body) for body in bodies)
        opener = partial(os.open, mode=lines.mode_like(self._memory))
        # In a read-only folder or on a full disk, everything still works, only more slowly.
        with suppress(OSError), open(self._path, "a+b", opener=opener) as file:
            file.seek(0)
            if file.read(len(_version())) != _version():
                file.truncate(0)
                data = _version() + data
            file.write(data)

    def remove(self, text: str) -> None:
        with suppress(OSError), self._path.open("r+b") as file:
            start, lines = _digest(text), file.read().split(b"\n")
            file.truncate(file.seek(0))
            file.write(b"\n".join(line for line in lines if not line.startswith(start)))

    @cached_property
    def _lines(self) -> dict[bytes, bytes]:
        with suppress(OSError):
            version, *lines = self._path.read_bytes().split(b"\n")
            return {line[:32]: line for line in lines} if version == _version() else {}
        return {}


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=8).hexdigest().encode()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


@cache
def _version() -> bytes:
    """Follows the rules that make templates, so that no change to them leaves a stale cache."""
    rules = sorted(Path(__file__).parent.glob("[!.]*.*"))
    return b"mia-cache-" + _checksum(b"".join(path.read_bytes() for path in rules))


class QuestionReader:
    def __init__(self, features: Mapping[str, str], cache: Cache) -> None:
        if not isinstance(features, Mapping):
            raise refusal(("features",), "a dict of names and regular expressions", features)
        # `{**FEATURES, "PRICE": ...}` and `{"PRICE": ...}` mean the same.
        added = {name: text for name, text in features.items() if FEATURES.get(name) != text}
        self._added: list[re.Pattern[str]] = []
        for name, text in added.items():
            try:
                self._added += [re.compile(lines.text(f"features[{name!r}]", text), re.IGNORECASE)]
            except re.error as error:
                raise refusal(("features", name), f"a regular expression ({error})", text) from None
        self._cache = cache
        self._known: dict[str, Question] = {}

    def asked(self, text: str) -> Question:
        return self._known.get(text) or self._with_added_features(_read(text))

    def stored(self, texts: Sequence[str]) -> list[Question]:
        """Also forgets the questions that are no longer among `texts`."""
        known, fresh = {text: self._known[text] for text in texts if text in self._known}, {}
        for text in (text for text in texts if text not in known):
            if cached := self._cache.get("template", text):
                spelling, features, template, chinese = json.loads(cached)
                question = Question(text, spelling, features, Template(*template), chinese)
            else:
                question = _read(text)
                fresh[text] = json.dumps(question[1:])
            known[text] = self._with_added_features(question)
        self._cache.add("template", fresh)
        self._known = known
        return [known[text] for text in texts]

    def _with_added_features(self, question: Question) -> Question:
        for bit, pattern in enumerate(self._added, start=len(FEATURES)):
            if pattern.search(question.text):
                question = question._replace(features=question.features | 1 << bit)
        return question


def _read(text: str) -> Question:
    template = template_of(text)
    # The six features are ways of asking, which an instruction has none of.
    features = 0 if template.kind == "task" else features_of(template.text)
    return Question(text, spelling_of(text), features, template, is_chinese(text))
