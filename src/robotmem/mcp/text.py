"""A result as the few lines that a model needs, with its values as JSON of a bounded length."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import dumps, printed, refusal
from robotmem.core.series import as_numbers
from robotmem.core.things import is_thing
from robotmem.core.times import instant, local
from robotmem.core.values import leaves
from robotmem.core.video import Video
from robotmem.core.wordlists import WordLists

MAX_CHARS = 12_000
# Memories with all their details take at most so many times the length of their texts.
_GROWTH = 3
# Fewer memories than a recall returns by default have the room of that many.
USUAL_COUNT = 5
_SHORTEST_CUT = 200
_LONGEST_DETAIL = 200
_MOST_DATES = 10
_DOUBTFUL = 0.5
_FIRST_SECTIONS = ("params", "task")  # what was tried
_CUT = "… get(id) has the rest"
_NEXT = WordLists(__name__, "prompts.txt").texts("ADVICE")["similar"]
_PATH = re.compile(r"[\w.-]+")
# About what a model's tokenizer makes of a text. Numbers and paths cost more than their length.
_TOKEN = re.compile(r"[ ._]?[A-Za-z]+|\d{1,3}|\S|\n")
# What `get` repeats, or has only for the store's own use.
_NOT_FOR_A_READER = (
    *("uuid", "params", "spatial", "robot", "task"),
    *("has_embedding", "original_confidence", "accessed_at", "updated_at"),
)
# JSON leaves these as they are, but they break a line, turn it round or hide text from a person.
UNSEEN = re.compile(
    "[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_MOST_ITEMS = (1000, 500, 250, 120, 60, 30, 15, 7, 3, 1)
# So many numbers are shorter than their summary.
_FEW_NUMBERS = 16
_CHARACTERS_PER_ITEM = 40
_RECORD_FIELDS = 30

Fields = Mapping[str, Any]


def as_text(result: object, max_chars: int = MAX_CHARS, *, relevant_only: bool = True) -> str:
    """A call's result in compact form, for a prompt. It says what it leaves out.

    :param result: What any call returned, or a list of memories.
    :param max_chars: The text is never longer.
    :param relevant_only: `False` also shows the memories that are not `_relevant`.
    """
    check_length(max_chars)
    match result:
        case {"memories": list(memories)}:
            text = _memories(memories, _notes(result), max_chars, relevant_only)
        case [{"id": _, "content": _, "times_seen": _}, *_]:
            text = _memories(result, [], max_chars, relevant_only)  # type: ignore[arg-type]
        case {"related_memories": list(memories), **rest}:
            text = brief(rest, max_chars)
            if memories:
                text += "\nRelated:\n"
                text += _memories(memories, [], max_chars - len(text), relevant_only)
        case {"groups": list(groups), "left_out": left_out}:
            notes = [f"Sightings without the value: {left_out}."] * bool(left_out) + _notes(result)
            if len(groups) > 1 and groups[0]["mean"] is None:
                notes.insert(0, f"In all: count {sum(group['count'] for group in groups)}.")
            lines = list(map(_group, groups[:max_chars])) or ["No evidence."]
            text = _fitted(lines, len(groups), notes, max_chars)
        case {"changes": list(changes)}:
            lines = list(map(_change, changes[:max_chars])) or ["No changes."]
            text = _fitted(lines, len(changes), _notes(result), max_chars)
        case {"similar": list(similar), "memory_id": memory_id, **rest} if similar:
            shown = {"memory_id": memory_id, **rest, "similar": list(map(dict, similar))}
            for each in shown["similar"]:
                each["content"] = shortened(each["content"], _SHORTEST_CUT)
                each["last_seen"] = _when(each["last_seen"])
            shown["next"] = _NEXT.format(memory_id)
            text = brief(shown, max_chars)
        case _:
            text = brief(essentials(result), max_chars)
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def check_length(max_chars: object) -> None:
    if type(max_chars) is not int or max_chars < 1:
        raise refusal(("max_chars",), "a whole number above zero", max_chars)


def essentials(result: object) -> object:
    """One whole memory without its empty and repeated fields. Any other result as it is."""
    if not (isinstance(result, Mapping) and "uuid" in result):
        return result
    return {
        name: value
        for name, value in result.items()
        if name not in _NOT_FOR_A_READER and (name == "data" or value not in (None, [], {}))
    }


def _notes(result: Any) -> list[str]:
    """The lines after memories, groups or changes. `more` and `today` are added by the tools."""
    notes = []
    if weakest := result.get("weakest"):
        named = (f"#{m['id']} {one_line(shortened(m['content'], 100))}" for m in weakest)
        notes.append(f"Check that the weakest matches belong: {', '.join(named)}")
    if paths := result.get("unknown_paths"):
        notes.append(f"No memory has the paths {brief(paths, 500)}.")
    if names := result.get("unconfirmed"):
        notes.append(f"Look again to confirm: {brief(names, 500)}.")
    notes += result.get("more", ())
    return [*notes, f"Today is {result['today']}."] if "today" in result else notes


def _memories(found: Sequence[Fields], notes: list[str], room: int, relevant_only: bool) -> str:
    shown = _relevant(found) if relevant_only else found
    if weak := len(found) - len(shown):
        notes = [f"Weak matches left out: {weak}.", *notes]
    if not shown:
        return "\n".join(["Nothing relevant." if weak else "No memories.", *notes])
    count, shown = len(shown), shown[: max(room // 8, 1)]
    heads = [_head(memory) for memory in shown]
    texts = [one_line(memory["content"]) for memory in shown]
    dates = list(map(_dates, shown))
    left = room - len("\n".join([*heads, *dates, *notes, _CUT])) - 3 * len(shown)
    longest = max(_fair_share(list(map(len, texts)), left), min(_SHORTEST_CUT, room // 3))
    lines = [
        f"{head} {text if len(text) <= longest else _beginning(m['content'], longest)} {when}"
        for head, text, when, m in zip(heads, texts, dates, shown, strict=True)
    ]
    details = [[*_assignments(memory.get("context", {}), _FIRST_SECTIONS)] for memory in shown]
    whole = [" ".join([line, *own]) for line, own in zip(lines, details, strict=True)]

    contents = "".join(memory["content"] for memory in shown)
    growth = _GROWTH * max(1, USUAL_COUNT / len(shown))
    characters, tokens = min(room, growth * len(contents)), growth * _tokens(contents)
    is_cut = [len(text) > longest for text in texts]
    trial = "\n".join([*whole, *notes])
    if not any(is_cut) and len(trial) <= characters and _tokens(trial) <= tokens:
        return trial
    bare = "\n".join([*(f"{line} …" for line in lines), *notes, _CUT])
    kept = _affordable(details, characters - len(bare), tokens - _tokens(bare))
    is_cut = [cut or len(k) < len(d) for cut, k, d in zip(is_cut, kept, details, strict=True)]
    lines = [
        " ".join([line, *own, *"…" * cut])
        for line, own, cut in zip(lines, kept, is_cut, strict=True)
    ]
    return _fitted(lines, count, notes + [_CUT] * any(is_cut), room)


def _relevant(memories: Sequence[Fields]) -> list[Fields]:
    """With what outdates them, however that is worded."""
    newer = {m["id"]: m.get("_newer_id") for m in memories}
    wanted = {m["id"] for m in memories if m.get("_relevant") is not False}
    while more := {newer.get(each) for each in wanted} - wanted - {None}:
        wanted |= more
    return [memory for memory in memories if memory["id"] in wanted]


def _head(memory: Fields) -> str:
    """What we say of a memory. It comes before the text, which therefore cannot add to it."""
    marks = [memory["perception_type"]] if memory.get("perception_type") else []
    if memory.get("key"):
        marks.append(f"key {one_line(memory['key'])}")
    if memory.get("status", "active") != "active":
        marks.append(memory["status"])
    if memory.get("_newer_id"):
        marks.append(f"see newer #{memory['_newer_id']}")
    if memory.get("_later_than"):
        marks.append(f"later than #{memory['_later_than']}")
    if memory.get("times_seen", 1) > 1:
        marks.append(f"seen {memory['times_seen']}x")
    if "_spatial_distance" in memory:
        marks.append(f"distance {memory['_spatial_distance']:.3g}")
    if memory.get("confidence", 1) < _DOUBTFUL:
        marks.append(f"confidence {memory['confidence']:.2f}")
    if memory.get("_relevant") is False:
        marks.append("weak match")
    return f"#{memory['id']}" + (f" ({', '.join(marks)})" if marks else "")


def _beginning(text: str, longest: int) -> str:
    """As much as takes `longest` characters once it is quoted."""
    text = text[: max(longest - 2, 0)]
    while text and (length := len(one_line(text))) > longest:
        text = text[: len(text) * longest // length]
    return one_line(text)


def _fair_share(lengths: list[int], room: int) -> int:
    """The length to cut the longest texts to, so that all fit."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return share
        room -= length
    return max(lengths)


def _when(iso: str, with_time: bool = False) -> str:
    """In local time, as a date in `since` and `until` is read."""
    return local(instant(datetime.fromisoformat(iso))).isoformat(" ")[: 16 if with_time else 10]


def _dates(memory: Fields) -> str:
    """The times in `seen_at` if it has them, and else the days that every result has."""
    if times := memory.get("seen_at"):
        earlier = [f"{len(times) - _MOST_DATES} earlier"] * (len(times) > _MOST_DATES)
        return ", ".join(earlier + [_when(each, with_time=True) for each in times[-_MOST_DATES:]])
    if not (seen := memory.get("_seen_at") or memory.get("last_seen")):
        return "undated"
    last = _when(seen)
    # A key was made for its first value, and a step of a replay has one time.
    is_one = memory.get("key") or "_seen_at" in memory or "created_at" not in memory
    if is_one or (first := _when(memory["created_at"])) == last:
        return last
    return f"{first} to {last}" if memory["times_seen"] > 1 else f"{first}, edited {last}"


def _assignments(context: dict[str, Any], first: Sequence[str] = ()) -> Iterator[str]:
    """Each value after its path, as a filter would name it. The sections in `first` lead."""
    for path, value in leaves(dict(sorted(context.items(), key=lambda part: part[0] not in first))):
        name = path if _PATH.fullmatch(path) else one_line(path)
        yield f"{name}={brief(value, _LONGEST_DETAIL)}"


def _affordable(details: list[list[str]], characters: float, tokens: float) -> list[list[str]]:
    """Every memory gets its first detail before any gets its second."""
    kept: list[list[str]] = [[] for _ in details]
    turns = sorted((turn, i) for i, own in enumerate(details) for turn in range(len(own)))
    for turn, i in turns:
        detail = f" {details[i][turn]}"
        if len(detail) <= characters and (cost := _tokens(detail)) <= tokens:
            characters, tokens = characters - len(detail), tokens - cost
            kept[i].append(details[i][turn])
    return kept


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def _group(group: Fields) -> str:
    name = "all" if group["by"] is None else brief(group["by"], _LONGEST_DETAIL)
    mean = ""
    if group["mean"] is not None:
        interval = None not in (group["low"], group["high"])
        spread = f" ({group['low']:.4g} to {group['high']:.4g})" if interval else ""
        mean = f"mean {group['mean']:.6g}{spread}, "
    weight = f", weight {group['weight']:.3g}" * (group["weight"] != group["count"])
    mean += f"{group['share']:.0%} of the time, " if "share" in group else ""
    return f"{name}: {mean}count {group['count']}{weight}, last {_when(group['last_seen'])}"


def _change(change: Fields) -> str:
    """Each side's text, with the values of its context that the other side does not have."""
    said = ("name=", "place=", "last_place=", "present=", "since=") * is_thing(change["key"])

    def side(own: str, other: str) -> str:
        same = set(_assignments(change[other] or {}))
        details = [d for d in _assignments(change[own]) if d not in same and not d.startswith(said)]
        return " ".join([one_line(shortened(change[f"{own}_text"], _SHORTEST_CUT)), *details])

    head = f"#{change['id']} {_when(change['at'], with_time=True)} {change['kind']}"
    earlier = f" Before: {side('before', 'after')}" if change["before_text"] else ""
    return f"{head}: {side('after', 'before')}{earlier}"


def _fitted(lines: list[str], count: int, notes: list[str], room: int) -> str:
    """Whole lines, of the `count` that there are, for as long as they fit."""
    text = "\n".join([*lines, *notes])
    if len(text) <= room and len(lines) >= count:
        return text
    room -= len("\n".join([f"{count} more left out for length.", *notes]))
    kept = []
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    return "\n".join([*kept, f"{count - len(kept)} more left out for length.", *notes])


# Any value as strict JSON, which says where it was cut


def one_line(value: object) -> str:
    """Plain JSON values as text that nothing in them can break out of."""
    return escaped(dumps(value))


def escaped(json_text: str) -> str:
    return UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], json_text)


def abridged(value: object, room: int) -> Any:
    """`value` in plain JSON values, with as much detail as `one_line` fits in `room` characters."""
    for most in _MOST_ITEMS:
        try:
            plain = _Abridger(most, room).plain(value)
        except _NoRoomError:
            continue
        if len(one_line(plain)) <= room:
            return plain
    return "… too long to show"


def brief(value: object, room: int) -> str:
    return one_line(abridged(value, room))


def shortened(text: str, longest: int) -> str:
    rest = len(text) - longest
    return text if rest <= 0 else f"{text[:longest]}… {rest} more characters"


class _NoRoomError(Exception):
    pass


class _Abridger:
    """Keeps `most` items of each container, and gives up early on what cannot fit."""

    def __init__(self, most: int, room: int) -> None:
        self._most = most
        self._longest = most * _CHARACTERS_PER_ITEM
        self._room = room

    def plain(self, value: Any) -> Any:
        self._room -= 2
        if self._room < 0:
            raise _NoRoomError
        if isinstance(value, np.ndarray | np.generic):
            return self._array(np.asarray(value))
        if isinstance(value, float):
            return value if math.isfinite(value) else json.dumps(value)
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, Mapping):
            return dict(self._fields(value))
        if isinstance(value, list | tuple):
            numbers = as_numbers(value) if _has_only_numbers(value) else None
            if numbers is not None and self._is_large(numbers):
                return self._summary(numbers)
            return self._items(value)
        if isinstance(value, Video):
            return {"…": "a video", "shape": list(value.shape), "fps": value.fps}
        if isinstance(value, bytes):
            return f"… {len(value)} bytes"
        text = value.isoformat() if isinstance(value, date) else str(value)
        return shortened(text, self._longest)

    def _fields(self, value: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        most = max(self._most, _RECORD_FIELDS)
        for key, item in islice(value.items(), most):
            yield shortened(str(key), max(self._longest, 200)), self.plain(item)
        if len(value) > most:
            yield "…", f"{len(value) - most} more keys"

    def _items(self, values: Any) -> list[Any]:
        kept = [self.plain(item) for item in values[: self._most]]
        return kept + [f"… {len(values) - len(kept)} more"] * (len(values) > len(kept))

    def _is_large(self, numbers: NDArray[Any]) -> bool:
        return numbers.size > max(self._most, _FEW_NUMBERS)

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype.names:
            return self.plain({name: array[name] for name in array.dtype.names})
        if array.dtype.kind in "biuf" and self._is_large(array):
            return self._summary(array)
        if array.ndim:
            return self._items(array)
        if array.dtype.kind == "f":
            return self.plain(printed(array.flat[0]))
        return self.plain(str(array) if array.dtype.kind in "mM" else array.item())

    def _summary(self, array: NDArray[Any]) -> dict[str, Any]:
        summary = {"…": "summary of an array", "shape": [*array.shape], "dtype": str(array.dtype)}
        is_finite = np.isfinite(array) if array.dtype.kind == "f" else None
        finite = array if is_finite is None or is_finite.all() else array[is_finite]
        figures: dict[str, Any] = {}
        if finite.size:
            with np.errstate(over="ignore"):
                mean = float(f"{finite.mean(dtype=np.float64):.5g}")
            figures = {"min": finite.min(), "max": finite.max(), "mean": mean}
        if finite.size < array.size:
            figures["not_finite"] = array.size - finite.size
        if array[0].size <= min(self._most, _FEW_NUMBERS):
            figures |= {"first": array[0], "last": array[-1]}
        return summary | dict(self._fields(figures))


def _has_only_numbers(value: Any) -> bool:
    """One long string among numbers would make every item of their array that wide."""
    if isinstance(value, list | tuple):
        return all(map(_has_only_numbers, value))
    return isinstance(value, int | float | np.number | np.ndarray)
