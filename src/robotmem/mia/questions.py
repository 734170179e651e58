"""Reading questions, each only once."""

import json
import re
from collections.abc import Mapping, Sequence

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.mia import inputs
from robotmem.mia.cache import Cache
from robotmem.mia.similarity import Question
from robotmem.mia.structure import (
    FEATURES,
    Template,
    features_of,
    is_chinese,
    spelling_of,
    template_of,
)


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
