"""One request to an OpenAI-style chat-completions server, with retries."""

import json
import math
import random
import re
import time
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from robotmem.core.errors import RobotMemError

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


class PlannerError(RobotMemError):
    """The planner's server cannot be reached, refused the request, or gave no whole plan."""


class _Failure(Exception):
    def __init__(self, message: str, *, status: int = 0, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status  # 0 when no reply came
        self.wait = wait

    @property
    def passing(self) -> bool:
        retried = self.status in (0, 408, 409, 429) or self.status >= 500
        return retried and (self.wait or 0) <= MAX_WAIT_SECONDS


class Chat:
    def __init__(self, url: str, model: str, key: str | None, timeout: float, retries: int) -> None:
        self._url, self._model, self._key = url, model, key
        self._timeout, self._retries = timeout, retries
        self._switches = dict(_NO_THINKING) if "qwen3" in model.lower() else {}

    def complete(self, messages: list[dict[str, str]], server: str) -> str:
        """The model's answer without its thinking. Errors call the URL `server`."""
        try:
            answer = _answer_in(self._persist(messages))
            # A placeholder such as "test" or "1" is also a word of many plans.
            return answer if _PLACEHOLDER.fullmatch(self._key or "") else self._hidden(answer)
        except _Failure as failure:
            message = self._hidden(str(failure))
        # Raised out here, so that no chained exception holds the request and its key.
        raise PlannerError(f"The planner at {server} {message[:700]}")

    def _persist(self, messages: list[dict[str, str]]) -> bytes:
        for attempt in range(self._retries):
            try:
                return self._negotiate(messages)
            except _Failure as failure:
                if not failure.passing:
                    raise
                backoff = 0.5 * 2 ** min(attempt, 4) + random.uniform(0, 0.25)
                wait = backoff if failure.wait is None else failure.wait
            time.sleep(wait)
        return self._negotiate(messages)

    def _negotiate(self, messages: list[dict[str, str]]) -> bytes:
        """Post, leaving out from now on any thinking switch that the server refuses by name."""
        while True:
            switches = self._switches
            try:
                return self._post({"model": self._model, "messages": messages, **switches})
            except _Failure as failure:
                kept = {name: on for name, on in switches.items() if name not in str(failure)}
                if failure.status not in (400, 422) or kept == switches:
                    raise
                self._switches = kept

    def _post(self, body: dict[str, object]) -> bytes:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, CONNECT_SECONDS))
        deadline = time.monotonic() + self._timeout
        data = bytearray()
        try:
            # A proxy would take "localhost" to mean itself.
            local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", httpx.URL(self._url).host)
            with httpx.stream(
                "POST", self._url, json=body, headers=headers, timeout=timeout, trust_env=not local
            ) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        raise _Failure(f"sent more than {MAX_REPLY_BYTES:,} bytes.", status=200)
                    # httpx times each read, so a server that drips would never time out.
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise _Failure(f"timed out after {self._timeout:g} s. Raise the timeout.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _Failure(
                f"cannot be reached ({error}). Start the server, or set MIA_PLANNER_URL."
            ) from None
        except (ImportError, OSError, OverflowError, ValueError) as error:
            # httpx wraps none of these. Its message for a proxy quotes the proxy's login.
            reason = re.sub(r"//\S*@", "//", str(error))
            raise _Failure(
                f"cannot be asked ({reason}). Check its URL, the timeout, and the variables "
                "ALL_PROXY, HTTPS_PROXY and SSL_CERT_FILE.",
                wait=math.inf,
            ) from None
        if not response.is_success:
            raise _refusal(response, data.decode(errors="replace"))
        return bytes(data)

    def _hidden(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        if not self._key:
            return text
        for spelling in (self._key, json.dumps(self._key)[1:-1].replace("/", r"\/")):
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
    return _Failure(f"answered HTTP {status}.{advice} It said: {said}", status=status, wait=wait)


def _asked_wait(headers: httpx.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", headers.get(name, "")):
            return float(headers[name]) * unit
    try:
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
    except ValueError:
        return None
    moment = moment.replace(tzinfo=moment.tzinfo or timezone.utc)
    return max((moment - datetime.now(timezone.utc)).total_seconds(), 0.0)


def _answer_in(data: bytes) -> str:
    try:
        choice = json.loads(data)["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content: Any = message.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _Failure(
            f"sent no chat completion. It said: {data.decode(errors='replace')}"
        ) from None
    if finish in ("length", "content_filter"):
        raise _Failure(f'cut the plan off (finish_reason "{finish}"). Check the server\'s limits.')
    # Thinking may have no opening tag, because the server's chat template wrote that.
    answer = content.rpartition("</think>")[2].strip() if isinstance(content, str) else ""
    if not answer or answer.startswith("<think>"):
        raise _Failure(f"sent no plan: {message.get('refusal') or 'the content is empty'}.")
    return answer.encode(errors="replace").decode()
