"""Counting the searches in what an agent did."""

import re
import unicodedata

_SEARCH = re.compile(r"(?<!re)search|look.?up|retriev|quer[yi]|搜|检索|查[询找]", re.IGNORECASE)
# The keys under which agents record what a step did.
_ACTION_KEYS = ("action", "tool", "type", "name", "kind", "step")
# Where a message has its calls. LangChain repeats them in its content, so only the first is read.
_CALL_KEYS = ("tool_calls", "function_call", "function", "choices", "message")
_SPEAKERS = ("assistant", "ai", "AIMessageChunk", "user", "human", "system", "developer", "message")


def searches_in(step: object) -> int:
    """`step` is a text, a dict, or a message or tool call of OpenAI, Anthropic or LangChain."""
    if isinstance(step, str):
        return bool(_SEARCH.search(unicodedata.normalize("NFKC", step)))
    if isinstance(step, list):  # LangChain's (action, observation), or calls made at once
        return _searches_among(step)
    if not isinstance(step, dict) or _is_result(step):
        return 0
    for key in _CALL_KEYS:
        if (
            key in step
            and isinstance(calls := step[key], dict | list)
            and (count := searches_in(calls))
        ):
            return count
    speaks = step.get("role") in _SPEAKERS or step.get("type") in _SPEAKERS
    if "lc" in step or (speaks and "data" in step):  # LangChain's two ways to serialize
        return searches_in(step.get("kwargs", step.get("data")))
    if speaks and "action" not in step and "tool" not in step:
        return _searches_among(step.get("content"))
    # What a step found may mention a search, so only the keys that name its action are read.
    actions = [step[key] for key in _ACTION_KEYS if isinstance(step.get(key), str)]
    return any(map(searches_in, actions or step))


def _searches_among(parts: object) -> int:
    """A text among them is something said or seen, and no call."""
    return (
        sum(searches_in(p) for p in parts if isinstance(p, dict)) if isinstance(parts, list) else 0
    )


def _is_result(step: dict[str, object]) -> bool:
    """A tool's reply repeats the name of the call."""
    replies = step.get("role") in ("tool", "function") or "tool_use_id" in step
    replies |= "tool_call_id" in step and "content" in step
    return replies or str(step.get("type")).endswith(("tool_result", "call_output"))
