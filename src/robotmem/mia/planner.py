"""Asking an OpenAI-style server for a plan, with retries, and reading its steps."""

import json
import math
import random
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from itertools import accumulate, pairwise
from typing import Any, TypedDict
from urllib.parse import urlsplit

import httpx
from pydantic import SecretStr

from robotmem.core.documents import refusal
from robotmem.core.errors import RobotMemError, ValidationError
from robotmem.core.wordlists import WordLists
from robotmem.mia import lines
from robotmem.mia.structure import is_chinese

MAX_REPLY_BYTES = 8_000_000
MAX_WAIT_SECONDS = 60.0
CONNECT_SECONDS = 10.0

# Qwen3 thinks unless told not to, and each server has its own way to be told.
_NO_THINKING: dict[str, object] = {
    "enable_thinking": False,  # DashScope, which refuses a request without it
    "chat_template_kwargs": {"enable_thinking": False},  # vLLM, llama.cpp
    "reasoning_effort": "none",  # Ollama
}
# What people give as the key to a server that checks none.
_PLACEHOLDER = re.compile(r"[A-Za-z0-9]{1,7}")
_DEFAULTS = {
    "local": ("http://localhost:8000/v1/chat/completions", "Qwen3-8B"),
    "api": ("https://api.openai.com/v1/chat/completions", "gpt-4"),
}
# OpenAI has retired gpt-4 and names this in its place. Gateways may still serve the old one.
_OPENAI_HOST, _OPENAI_MODEL = "api.openai.com", "gpt-5.6-sol"
# Of a failed plan, enough to know it by.
_FAILURE_CHARACTERS = 4_000
_PROMPTS = WordLists(__name__, "prompts.txt")

_NUMERAL = "[0-9一二三四五六七八九十]{1,3}"
# Strongest first. The strongest kind in a plan marks its steps, and the others are their details.
_MARKERS = [
    rf"(?:step ?\d{{1,3}}|步骤 ?{_NUMERAL}|第{_NUMERAL}步)(?!\.?\d)"
    r"(?: ?[:：.、．)）,，–—-]|(?=[ *]|$))",
    rf"(?:\d{{1,3}}[.．:：](?!\d)|\d{{1,3}}\.(?=\d{{4}}年)|[(（]?\d{{1,3}}[)）]|{_NUMERAL}、|[①-⑳])",
    r"(?:[-*+] |[•·])",
]
_STEP = [
    re.compile(
        rf"(?P<indent>\s*)(?:#{{1,6}} )?{bullet}(?P<bold>\*\*)?{marker}"
        r"(?(bold)(?P<closed>\*\*[:：]?)?)",
        re.IGNORECASE,
    )
    for marker, bullet in zip(_MARKERS, [r"(?:[-*] |\d{1,3}\. )?", "", ""], strict=True)
]
_DIVIDER = re.compile(r"#{1,6} |(?:-{3,}|\*{3,}|_{3,})\s*$")
_INLINE = re.compile(
    r"(?<![^\s:：;；。，])(?:(?:step|步骤) ?(?P<named>\d\d?)[:：]|(?P<plain>\d\d?)[.、)](?!\d))",
    re.IGNORECASE,
)

_Marks = dict[int, re.Match[str]]
Plans = str | Sequence[str | Mapping[str, Any]]


class PlannerError(RobotMemError):
    """The planner's server cannot be reached, refused the request, or gave no whole plan."""


class _Failure(Exception):
    def __init__(self, message: str, *, status: int = 0, wait: float | None = math.inf) -> None:
        super().__init__(message)
        # The seconds until another attempt can help, or None if that is not known.
        self.status, self.wait = status, wait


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
        # Debuggers print `vars(planner)`.
        self._key = SecretStr(_key(api_key, required=self.mode == "api"))
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise refusal(("timeout",), "a number of seconds above 0", timeout)
        self.timeout, self.retries = timeout, lines.count("retries", retries)
        self._switches = _NO_THINKING if "qwen3" in self.model.lower() else {}

    def __repr__(self) -> str:
        return f"Planner(mode={self.mode!r}, url={_public(self.url)!r}, model={self.model!r})"

    def plan(
        self, question: str, reference: Plans | None = None, failures: Plans | None = None
    ) -> Plan:
        """Steps that would answer `question`, modelled on `reference` and avoiding `failures`.

        Each is a plan's text, or a list of texts or of the records that a search returns.
        """
        prompt = _PROMPTS.texts("CHINESE" if is_chinese(lines.question(question)) else "ENGLISH")
        references, failed = _texts("reference", reference), _texts("failures", failures)
        parts = [f"{prompt['reference']}\n\n{text}" for text in references]
        parts += [f"{prompt['failure']}\n\n{text[:_FAILURE_CHARACTERS]}" for text in failed]
        request = "\n\n".join([*parts, prompt["question"].format(question)])
        plan = self._complete(
            [{"role": "system", "content": prompt["system"]}, {"role": "user", "content": request}]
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

    def _complete(self, messages: list[dict[str, str]]) -> str:
        """The model's answer without its thinking."""
        # A placeholder such as "test" or "1" is also a word of many plans.
        is_word = _PLACEHOLDER.fullmatch(self._key.get_secret_value())
        for attempt in range(self.retries + 1):
            try:
                answer = _answer_in(self._negotiate(messages))
                return answer if is_word else self._hidden(answer)
            except _Failure as failure:
                message, wait = self._hidden(str(failure)), failure.wait
            if attempt == self.retries or (wait or 0) > MAX_WAIT_SECONDS:
                break
            backoff = 0.5 * 2 ** min(attempt, 4) + random.uniform(0, 0.25)
            time.sleep(backoff if wait is None else wait)
        # Raised out here, so that no chained exception holds the request and its key.
        raise PlannerError(f"The planner at {_public(self.url)} {message[:700]}")

    def _negotiate(self, messages: list[dict[str, str]]) -> bytes:
        """Post, leaving out from now on any thinking switch that the server refuses by name."""
        while True:
            switches = self._switches
            try:
                return self._post({"model": self.model, "messages": messages, **switches})
            except _Failure as failure:
                kept = {name: on for name, on in switches.items() if name not in str(failure)}
                if failure.status not in (400, 422) or kept == switches:
                    raise
                self._switches = kept

    def _post(self, body: dict[str, object]) -> bytes:
        headers = {"Authorization": f"Bearer {self._key.get_secret_value()}"} if self._key else {}
        timeout = httpx.Timeout(self.timeout, connect=min(self.timeout, CONNECT_SECONDS))
        deadline = time.monotonic() + self.timeout
        data = bytearray()
        try:
            # A proxy would take "localhost" to mean itself.
            local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", httpx.URL(self.url).host)
            with httpx.stream(
                "POST", self.url, json=body, headers=headers, timeout=timeout, trust_env=not local
            ) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        raise _Failure(f"sent more than {MAX_REPLY_BYTES:,} bytes.")
                    # httpx times each read, so a server that drips would never time out.
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            message = f"cannot be reached ({error}). Start the server, or set MIA_PLANNER_URL."
            if isinstance(error, httpx.TimeoutException):
                message = f"timed out after {self.timeout:g} s. Raise the timeout."
            raise _Failure(message, wait=None) from None
        except (ImportError, OSError, OverflowError, ValueError) as error:
            # httpx wraps none of these. Its message for a proxy quotes the proxy's login.
            reason = re.sub(r"//\S*@", "//", str(error))
            raise _Failure(
                f"cannot be asked ({reason}). Check its URL, the timeout, and the variables "
                "ALL_PROXY, HTTPS_PROXY and SSL_CERT_FILE."
            ) from None
        if not response.is_success:
            raise _refusal(response, data.decode(errors="replace"))
        return bytes(data)

    def _hidden(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        key = self._key.get_secret_value()
        for spelling in filter(None, (key, json.dumps(key)[1:-1].replace("/", r"\/"))):
            edge = r"\b" if _PLACEHOLDER.fullmatch(spelling) else ""
            text = re.sub(edge + re.escape(spelling) + edge, "[key]", text)
        return text


def _refusal(response: httpx.Response, body: str) -> _Failure:
    status, wait = response.status_code, _asked_wait(response.headers)
    advice = f" It asks to be tried again in {wait:.0f} s." if wait else ""
    if status in (401, 403):
        advice = " Check MIA_PLANNER_API_KEY."
    elif status == 404 or response.is_redirect:
        advice = " Check MIA_PLANNER_URL and MIA_PLANNER_MODEL."
    # Servers refuse a model with 400, 403, 404 or 503, and have only the word in common.
    if status not in (401, 404, 429) and re.search("model|模型", body, re.IGNORECASE):
        advice += " Check MIA_PLANNER_MODEL."
    said = " ".join(body.split())
    wait = wait if status in (408, 409, 429) or status >= 500 else math.inf
    return _Failure(f"answered HTTP {status}.{advice} It said: {said}", status=status, wait=wait)


def _asked_wait(headers: httpx.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError, OverflowError):
        if moment := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(moment) - time.time(), 0.0)
    return None


def _answer_in(data: bytes) -> str:
    try:
        choice = json.loads(data)["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content: Any = message.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        said = data.decode(errors="replace")
        raise _Failure(f"sent no chat completion. It said: {said}") from None
    if finish in ("length", "content_filter"):
        raise _Failure(f'cut the plan off (finish_reason "{finish}"). Check the server\'s limits.')
    # Thinking may have no opening tag, because the server's chat template wrote that.
    answer = content.rpartition("</think>")[2].strip() if isinstance(content, str) else ""
    if not answer or answer.startswith("<think>"):
        raise _Failure(f"sent no plan: {message.get('refusal') or 'the content is empty'}.")
    return answer.encode(errors="replace").decode()


def _texts(name: str, plans: Plans | None) -> list[str]:
    texts = []
    for plan in plans if isinstance(plans, list | tuple) else [plans]:
        if isinstance(plan, Mapping):
            fault = f"({plan['fault']})\n" if plan.get("fault") else ""
            texts.append(fault + lines.text(f"{name}.plan", plan.get("plan")))
        elif plan is not None and str(plan).strip():
            texts.append(lines.text(name, plan))
    return texts


def _setting(name: str, argument: str | None) -> str | None:
    if argument is None:
        return lines.variable(f"MIA_PLANNER_{name.upper()}")
    return lines.text(name, argument).strip()


def _key(argument: str | None, required: bool) -> str:
    key = (lines.variable("MIA_PLANNER_API_KEY") or "") if argument is None else argument
    if not (isinstance(key, str) and re.fullmatch(r"[!-~]*", key := key.strip())):
        raise ValidationError(
            "api_key (MIA_PLANNER_API_KEY): expected ASCII text without spaces, found something "
            "else. Copy the key again."
        )
    if required and not key:
        raise ValidationError("The api mode needs a key, found none. Set MIA_PLANNER_API_KEY.")
    return key


def _endpoint(url: str) -> str:
    """`url`, completed if it is a base URL, which is what providers publish."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/") or "/v1"
            completed = parts._replace(path=f"{path}/chat/completions").geturl()
            return completed if re.search(r"/v\d+$", path) else url
    # Not quoted: it may hold a password, or be a key in the wrong variable.
    raise ValidationError(
        "url (MIA_PLANNER_URL): expected an http or https URL such as "
        f"{_DEFAULTS['local'][0]}, found something else."
    )


def _public(url: str) -> str:
    """Without the password and the query, where some gateways take their key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def steps_of(plan: str) -> list[str]:
    """Each step without its number, with its sub-bullets. Prose has a step to each paragraph."""
    # A model may wrap its whole answer in a block, and then that is not code.
    wrapped = re.fullmatch(r"```\w*\r?\n(.*)```", plan.strip(), re.DOTALL)
    plan = wrapped[1] if wrapped else plan
    lines = plan.expandtabs(4).splitlines()
    if len(lines) == 1:
        lines = _unrolled(lines[0])
    fences = list(accumulate(line.lstrip().startswith("```") for line in lines))
    outside_code = {place: line for place, line in enumerate(lines) if fences[place] % 2 == 0}
    named, numbered, bullets = (_marks(outside_code, pattern) for pattern in _STEP)
    found = [_leading(named, numbered), numbered, bullets]
    if not any(found):
        return [part.strip() for part in re.split(r"\n[ \t\r]*\n", plan) if part.strip()]
    # A numbered list inside a bullet is that bullet's detail.
    marks = min(filter(None, found), key=lambda marks: marks[min(marks)].end("indent") // 2)
    steps: list[list[str]] = []
    inside, last = False, max(marks)
    for place, line in enumerate(lines):
        if place in marks:
            mark = marks[place]
            # "**1. Search** the web" keeps the pair of marks around what is left of it.
            reopened = "**" if mark["bold"] and not mark["closed"] else ""
            steps.append([reopened + line[mark.end() :].strip()])
            inside = True
        elif _DIVIDER.match(line) and place in outside_code:
            inside = False
        elif inside and line.strip():
            detail = line[0].isspace() or any(pattern.match(line) for pattern in _STEP[1:])
            follows = lines[place - 1].strip() or steps[-1] == [""]
            # Prose after a blank line is the model's closing remark, unless it is under a heading.
            titled = len(steps[-1]) == 1 and place < last
            inside = bool(detail or follows or titled)
            if inside:
                steps[-1].append(line.rstrip())
    return [text for step in steps if (text := "\n".join(step).strip())]


def _leading(named: _Marks, numbered: _Marks) -> _Marks:
    """The marks that outrank `numbered`, which are those such as "Step 1:" as a rule."""
    both = dict(sorted((numbered | named).items()))
    numbers = [re.findall(r"\d+", mark[0])[-1:] for mark in both.values()]
    if numbers == [[str(count + 1)] for count in range(len(both))]:
        return both  # One list, whose writer changed style on the way.
    # "Step 2 matters most" after a list is a remark on it.
    return {} if len(named) == 1 and min(both) not in named else named


def _unrolled(line: str) -> list[str]:
    """The lines of "1. Search 2. Answer". Only numbers that count up from 1 break it."""
    starts = [0]
    for mark in _INLINE.finditer(line):
        if int(mark["named"] or mark["plain"]) == len(starts):
            starts.append(mark.start())
    return [line[a:b] for a, b in pairwise([*starts, len(line)])] if len(starts) > 2 else [line]


def _marks(lines: dict[int, str], pattern: re.Pattern[str]) -> _Marks:
    """The outermost lines that `pattern` marks."""
    marks = {place: mark for place, line in lines.items() if (mark := pattern.match(line))}
    outermost = min((mark.end("indent") for mark in marks.values()), default=0)
    # One space more is how " 9." lines up with "10.".
    return {place: mark for place, mark in marks.items() if mark.end("indent") <= outermost + 1}
