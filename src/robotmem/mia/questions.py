"""Reading each question only once, and the cache file that keeps what was read."""

import hashlib
import json
import re
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.mia import inputs
from robotmem.mia.lines import opener_like
from robotmem.mia.structure import FEATURES, features_of, is_chinese, spelling_of, template_of
from robotmem.mia.structure.template import Template


class Question(NamedTuple):
    spelling: str
    features: int
    template: Template
    chinese: bool

    @property
    def family(self) -> Hashable:
        """Equal for requests that ask the same thing about other entities."""
        return self.chinese, self.features, self.template.frame, self.template.gist

    def rivals(self, other: "Question") -> bool:
        return self.spelling == other.spelling or self.family == other.family


class Cache:
    """Templates and vectors kept beside the memory file, so that a one-off command starts fast.

    It maps texts to texts without line breaks, and may be lost or damaged at will. Writers append
    without a lock. A garbled line fails its checksum, and its value is computed again.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._path = Path(f"{memory}.cache")
        self._lines: dict[bytes, bytes] | None = None

    def get(self, key: str) -> str | None:
        if self._lines is None:
            self._lines = self._load()
        line = self._lines.get(_digest(key))
        if line is None or line[-8:] != _checksum(line[:-8]):
            return None
        return line[32:-8].decode()

    def add(self, values: Mapping[str, str]) -> None:
        if not values:
            return
        bodies = (_digest(key) + value.encode() for key, value in values.items())
        data = b"".join(b"\n" + body + _checksum(body) for body in bodies)
        # In a read-only folder or on a full disk, everything still works, only more slowly.
        with suppress(OSError), open(self._path, "a+b", opener=opener_like(self._memory)) as file:
            file.seek(0)
            if file.read(len(_version())) != _version():
                file.truncate(0)
                data = _version() + data
            file.write(data)

    def remove(self, key: str) -> None:
        with suppress(OSError), self._path.open("r+b") as file:
            start, lines = _digest(key), file.read().split(b"\n")
            file.truncate(file.seek(0))
            file.write(b"\n".join(line for line in lines if not line.startswith(start)))

    def _load(self) -> dict[bytes, bytes]:
        try:
            version, *lines = self._path.read_bytes().split(b"\n")
        except OSError:
            return {}
        return {line[:32]: line for line in lines} if version == _version() else {}


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest().encode()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


@cache
def _version() -> bytes:
    """Follows the rules that make templates, so that no change to them leaves a stale cache."""
    rules = sorted((Path(__file__).parent / "structure").glob("[!.]*.*"))
    return b"mia-cache-" + _checksum(b"".join(path.read_bytes() for path in rules))


class QuestionReader:
    def __init__(self, features: Mapping[str, str], cache: Cache) -> None:
        if not isinstance(features, Mapping):
            raise refusal(("features",), "a dict of names and regular expressions", features)
        # `{**FEATURES, "PRICE": ...}` and `{"PRICE": ...}` mean the same.
        added = {name: text for name, text in features.items() if FEATURES.get(name) != text}
        self._added = [_compiled(name, pattern) for name, pattern in added.items()]
        self._cache = cache
        self._known: dict[str, Question] = {}

    def asked(self, text: str) -> Question:
        return self._known.get(text) or self._with_added_features(text, _read(text))

    def stored(self, texts: Sequence[str]) -> list[Question]:
        """Also forgets the questions that are no longer among `texts`."""
        known, fresh = {}, {}
        for text in texts:
            if text in self._known:
                known[text] = self._known[text]
            elif text not in known:
                key = f"template {text}"
                if cached := self._cache.get(key):
                    spelling, features, template, chinese = json.loads(cached)
                    question = Question(spelling, features, Template(*template), chinese)
                else:
                    question = _read(text)
                    fresh[key] = json.dumps(question)
                known[text] = self._with_added_features(text, question)
        self._cache.add(fresh)
        self._known = known
        return [known[text] for text in texts]

    def forget(self, text: str) -> None:
        """Takes the words of `text` out of the cache file."""
        self._cache.remove(f"template {text}")

    def _with_added_features(self, text: str, question: Question) -> Question:
        for bit, pattern in enumerate(self._added, start=len(FEATURES)):
            if pattern.search(text):
                question = question._replace(features=question.features | 1 << bit)
        return question


def _read(text: str) -> Question:
    template = template_of(text)
    # The six features are ways of asking, which an instruction has none of.
    features = 0 if template.asks == "task" else features_of(template.text)
    return Question(spelling_of(text), features, template, is_chinese(text))


def _compiled(name: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(inputs.text(f"features[{name!r}]", pattern), re.IGNORECASE)
    except re.error as error:
        raise ValidationError(
            f"features[{name!r}]: expected a regular expression, found {pattern!r} ({error})."
        ) from None


def places_of(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    places: dict[Hashable, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places
