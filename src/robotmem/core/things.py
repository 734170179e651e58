"""Things in the world: a detector's frame, a thing's key and words, and what is the same spot."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from robotmem.core import limits
from robotmem.core.documents import Document, checked_text, parse_document, parse_json, refusal
from robotmem.core.errors import ValidationError, too_many
from robotmem.core.points import point_of
from robotmem.core.records import Memory
from robotmem.core.text import terms

PREFIX = "thing:"
# A thing's confidence. One detection is doubtful if its detector is known to invent things.
DOUBTFUL, UNCONFIRMED, CONFIRMED = 0.2, 0.4, 0.9
# The keys of a context that say where it is, or was, and since when.
WHEREABOUTS = frozenset({"place", "position", "last_place", "last_position", "present", "since"})
_OURS = WHEREABOUTS - {"place", "position"}
_FARTHEST = 1e100
# Words that may stand before a name without describing the thing.
_ASKING = {*terms("find locate bring fetch get grab show see saw put left need"), *"我你他她找拿把"}

Spot: TypeAlias = tuple[str | None, list[float] | None]


def is_thing(key: str | None) -> bool:
    return bool(key and key.startswith(PREFIX))


def key_for(name: str, id_: str | None, number: int) -> str:
    """`number` counts those of one name that have no id."""
    escaped = re.sub("[#~]", r"\g<0>\g<0>", name)
    return PREFIX + escaped + (f"#{id_}" if id_ else f"~{number}" * (number > 1))


def spot_of(context: Document) -> Spot:
    """Where it is, or where it last was."""
    prefix = "last_" * (context.get("present") is False)
    return context.get(f"{prefix}place"), point_of(context.get(f"{prefix}position"))


def distance(a: Spot, b: Spot) -> float:
    """Infinite between two places. What only one of them says makes no difference."""
    if a[0] != b[0] and None not in (a[0], b[0]):
        return math.inf
    return math.dist(a[1], b[1]) if a[1] and b[1] and len(a[1]) == len(b[1]) else 0.0


def is_same_spot(memory: Memory, a: Document, b: Document) -> bool:
    """For two versions of a key. Two robots' estimates of one spot are well within its reach."""
    return bool(distance(spot_of(a), spot_of(b)) <= memory.metadata.get("reach", 0) / 2)


def labels_of(context: Document) -> Document:
    return {name: value for name, value in context.items() if name not in WHEREABOUTS}


def label_of(context: Document) -> str:
    name, id_ = str(context.get("name")), str(context.get("id", ""))
    return name if id_ in ("", name) else f"{name} {id_}"


def text_of(context: Document) -> str:
    label, place = label_of(context), spot_of(context)[0]
    if context["present"]:
        return f"{label} is at {place}" if place else f"{label} is present"
    return f"{label} is gone from {place}" if place else f"{label} is gone"


def not_asked_for(query: str, found: Iterable[Memory]) -> set[int]:
    """If `query` has a word of a thing's name: the things that it does not mean.

    It means those with the longest whole name in it, or else those that it does not describe
    otherwise, as "the green mug" does "red mug". It also means the rest at a place that it names.
    """
    things = {memory.id: memory.version.context for memory in found if is_thing(memory.key)}
    asked, wanted = (["", *_words(query), ""], set(terms(query))) if things else ([], set())
    names = {i: list(filter(None, _words(label_of(context)))) for i, context in things.items()}
    held = {i: own for i, name in names.items() if (own := [w for w in name if w in asked])}

    def is_another(context: Document, name: list[str], own: list[str]) -> bool:
        is_described = any(type(context[k]) is str for k in context.keys() - WHEREABOUTS - {"name"})
        # The words on either side, where the name or a description has one that the query lacks.
        sides = [(own[0], -1)] * (own[0] != name[0] or is_described)
        sides += [(own[-1], 1)] * (own[-1] != name[-1])
        beside = {asked[i + step] for word, step in sides for i, w in enumerate(asked) if w == word}
        return bool(beside - {"", *_ASKING, *terms(" ".join(map(str, context.values())))})

    meant = {i for i, own in held.items() if not is_another(things[i], names[i], own)}
    if whole := {frozenset(names[i]) for i in meant if held[i] == names[i]}:
        longest = {name for name in whole if not any(name < other for other in whole)}
        meant = {i for i in meant if frozenset(names[i]) in longest}
    places = {i: set(terms(str(spot_of(context)[0] or ""))) for i, context in things.items()}
    meant |= {i for i, at in places.items() if at and wanted >= at >= set(held.get(i, ()))}
    return things.keys() - meant if held else set()


def _words(text: str) -> list[str]:
    """A term for each word or Chinese character, and "" for a stop word."""
    words = re.findall(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+", text.replace("的", ""))
    return [("", *terms(f"{word} x")[:-1])[-1] for word in words]


def detections_of(value: object) -> list[Document]:
    """Each as a new dict, with its position as a list."""
    frame = parse_json(value, "detections") if isinstance(value, str) else value
    if not isinstance(frame, list | tuple):
        raise refusal(("detections",), "a list with a dict for each thing", value)
    if len(frame) > limits.DETECTIONS:
        raise too_many("detections", limits.DETECTIONS, "things", len(frame))
    return [_detection(each, f"detections[{place}]") for place, each in enumerate(frame)]


def _detection(given: object, name: str) -> Document:
    if not isinstance(given, Mapping):
        raise refusal((name,), 'a dict such as {"name": "mug", "place": "table"}', given)
    found = {key: value for key, value in given.items() if value is not None}
    # A frame is mostly names and positions, and these are quicker to check than any JSON.
    if rest := {key: found[key] for key in found if key not in ("name", "place", "position")}:
        found |= parse_document(rest, name)
    found["name"] = _name(found.get("name"), (name, "name"))
    if type(found.get("id")) is int:
        _name(str(found["id"]), (name, "id"))
    elif "id" in found:
        found["id"] = _name(found["id"], (name, "id"))
    if "place" in found:
        found["place"] = _name(found["place"], (name, "place"), limits.NAME_CHARACTERS)
    if "position" in found:
        found["position"] = _position(found["position"], name)
    elif "place" not in found:
        raise ValidationError(f"{name}: expected a place, a position or both, found neither.")
    for key in _OURS.intersection(found):
        raise refusal((name, key), "no such key, because observe sets it", found[key])
    return found


def _name(value: object, path: tuple[str, str], longest: int = limits.THING_CHARACTERS) -> str:
    if not (isinstance(value, str) and value.strip() and len(value) <= longest):
        raise refusal(path, f"text of 1 to {longest} characters", value)
    return checked_text(value, path).strip()


def _position(value: object, name: str) -> list[float]:
    plain = value.tolist() if hasattr(value, "tolist") else value
    point = point_of(plain) or point_of(parse_document({"position": value}, name)["position"])
    if not (point and all(abs(each) < _FARTHEST for each in point)):
        raise refusal((name, "position"), "a list of finite numbers", value)
    return list(map(float, point))


def region_of(value: Any) -> Document | None:
    """`looked_at` as a dict with `places`, and perhaps `position` and `within`."""
    if value is None:
        return None
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        value = parse_json(value, "looked_at")
    if isinstance(value, Mapping) and value.keys() == {"position", "within"}:
        circle = parse_document(value, "looked_at")
        if type(circle["within"]) not in (int, float) or circle["within"] < 0:
            raise refusal(("looked_at", "within"), "a distance", circle["within"])
        return circle | {"places": set(), "position": _position(circle["position"], "looked_at")}
    places = [value] if isinstance(value, str) else value
    if isinstance(places, list | tuple | set) and all(isinstance(each, str) for each in places):
        return {"places": set(map(str.strip, places))}
    expected = 'a place, a list of places, or {"position": [...], "within": 1.5}'
    raise refusal(("looked_at",), expected, value)
