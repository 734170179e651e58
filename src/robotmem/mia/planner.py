"""Asking a language model for a plan."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import urlsplit

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.mia import inputs, lines
from robotmem.mia.steps import steps_of
from robotmem.mia.structure import is_chinese

if TYPE_CHECKING:
    from robotmem.mia.chat import Chat

_DEFAULTS = {
    "local": ("http://localhost:8000/v1/chat/completions", "Qwen3-8B"),
    "api": ("https://api.openai.com/v1/chat/completions", "gpt-4"),
}
# OpenAI has retired gpt-4 and names this in its place. Gateways may still serve the old one.
_OPENAI_HOST, _OPENAI_MODEL = "api.openai.com", "gpt-5.6-sol"
# Of a failed plan, enough to know it by.
_FAILURE_CHARACTERS = 4_000

_ENGLISH = {
    "system": "You plan how to answer a question or do a task. Someone else carries the plan out, "
    "so do not search and do not answer the question. Reply with a numbered list of steps and "
    "nothing else. Use as few searches and steps as will do. Write in the language of the "
    "question.",
    "question": "Write the plan for this question: {}",
    "reference": "This plan worked for a question of the same structure. Follow it, put in the "
    "names from the new question, and leave out any step that is not needed.\n\n{}\n\n",
    "failure": "This plan failed for a question of the same structure. Do not repeat its mistake."
    "\n\n{}\n\n",
}
_CHINESE = {
    "system": "你负责为问题或任务制定执行计划。计划由别人执行，所以不要搜索，也不要回答问题。"
    "只输出带编号的步骤，搜索次数和步骤越少越好。请用中文。",
    "question": "请为这个问题制定计划：{}",
    "reference": "下面的计划解决过结构相同的问题。请参照它，换成新问题中的名称，"
    "并去掉不需要的步骤。\n\n{}\n\n",
    "failure": "下面的计划在结构相同的问题上失败过。请不要重复它的错误。\n\n{}\n\n",
}

Plans = str | Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class _Secret:
    """Keeps the key out of `vars(planner)`, which debuggers and crash reporters print."""

    value: str | None


class Plan(TypedDict):
    question: str
    plan: str
    steps: list[str]
    reference_used: bool
    model: str
    mode: str
    timestamp: str


class Planner:
    """A client of an OpenAI-style server. It plans, and never searches.

    `mode` is "local" or "api", which needs an `api_key`. It sets the defaults of `url`, the
    endpoint or its base, and of `model`. Each of the four, if not given, is read from its variable,
    such as `$MIA_PLANNER_URL`. `timeout` is in seconds for each attempt, and `retries` counts the
    attempts after the first.
    """

    def __init__(
        self,
        *,
        mode: str | None = None,
        url: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 120.0,
        retries: int = 2,
    ) -> None:
        self.mode = (_setting("mode", mode) or "local").lower()
        if self.mode not in _DEFAULTS:
            raise refusal(("mode (MIA_PLANNER_MODE)",), "local or api", self.mode)
        default_url, default_model = _DEFAULTS[self.mode]
        self.url = _endpoint(_setting("url", url) or default_url)
        if urlsplit(self.url).hostname == _OPENAI_HOST:
            default_model = _OPENAI_MODEL
        self.model = _setting("model", model) or default_model
        self._key = _Secret(_key(api_key, required=self.mode == "api"))
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise refusal(("timeout",), "a number of seconds above 0", timeout)
        self.timeout, self.retries = timeout, inputs.count("retries", retries)
        self._chat: Chat | None = None

    def __repr__(self) -> str:
        return f"Planner(mode={self.mode!r}, url={_public(self.url)!r}, model={self.model!r})"

    def plan(
        self, question: str, reference: Plans | None = None, failures: Plans | None = None
    ) -> Plan:
        """Steps that would answer `question`, modelled on `reference` and avoiding `failures`.

        Each is a plan's text, or a list of texts or of the records that a search returns.
        """
        prompt = _CHINESE if is_chinese(inputs.question(question)) else _ENGLISH
        references = _texts("reference", reference)
        request = "".join(
            [
                *map(prompt["reference"].format, references),
                *(
                    prompt["failure"].format(t[:_FAILURE_CHARACTERS])
                    for t in _texts("failures", failures)
                ),
                prompt["question"].format(question),
            ]
        )
        if self._chat is None:
            # httpx is slow to import, and most commands do not plan.
            from robotmem.mia.chat import Chat

            self._chat = Chat(self.url, self.model, self._key.value, self.timeout, self.retries)
        plan = self._chat.complete(
            [{"role": "system", "content": prompt["system"]}, {"role": "user", "content": request}],
            server=_public(self.url),
        )
        return {
            "question": question,
            "plan": plan,
            "steps": steps_of(plan),
            "reference_used": bool(references),
            "model": self.model,
            "mode": self.mode,
            "timestamp": lines.now(),
        }


def _texts(name: str, plans: Plans | None) -> list[str]:
    texts = []
    for plan in plans if isinstance(plans, list | tuple) else [plans]:
        if isinstance(plan, Mapping):
            fault = f"({plan['fault']})\n" if plan.get("fault") else ""
            texts.append(fault + inputs.text(f"{name}.plan", plan.get("plan")))
        elif plan is not None and str(plan).strip():
            texts.append(inputs.text(name, plan))
    return texts


def _setting(name: str, argument: str | None) -> str | None:
    if argument is None:
        return inputs.variable(f"MIA_PLANNER_{name.upper()}")
    return inputs.text(name, argument).strip()


def _key(argument: str | None, required: bool) -> str | None:
    key = inputs.variable("MIA_PLANNER_API_KEY") if argument is None else argument
    if key is not None and not (isinstance(key, str) and re.fullmatch(r"[!-~]*", key.strip())):
        raise ValidationError(
            "api_key (MIA_PLANNER_API_KEY): expected ASCII text without spaces, found something "
            "else. Copy the key again."
        )
    key = key.strip() if key else None
    if required and not key:
        raise ValidationError("The api mode needs a key, found none. Set MIA_PLANNER_API_KEY.")
    return key


def _endpoint(url: str) -> str:
    """`url`, completed if it is a base URL, which is what providers publish."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        # Not quoted: it may hold a password, or be a key in the wrong variable.
        raise ValidationError(
            "url (MIA_PLANNER_URL): expected an http or https URL such as "
            f"{_DEFAULTS['local'][0]}, found something else."
        )
    path = parts.path.rstrip("/") or "/v1"
    if re.search(r"/v\d+$", path):
        return parts._replace(path=f"{path}/chat/completions").geturl()
    return url


def _public(url: str) -> str:
    """Without the password and the query, where some gateways take their key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
