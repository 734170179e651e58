"""From a detector's frames to beliefs about things. docs/things.md explains the rules.

Each detection joins the track of its name at that spot, or else begins a candidate. A candidate
turns out to be a stray, the new spot of a thing that has moved, or one more thing of that name.
Which it is follows from odds: how often things move here, against how often the detector errs.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypeAlias

from robotmem.core.documents import Document
from robotmem.core.things import WHEREABOUTS, Spot, distance, spot_of
from robotmem.core.times import DAY, iso

# A frame's instant and its number, which orders the frames of one instant.
Stamp: TypeAlias = tuple[int, int]

# The chance of a change between two looks, however little time lies between them.
_SUDDEN = 1e-4
# How much likelier a thing that is there makes its first detection, and each further one.
_FIRST_HIT, _FURTHER_HIT = 20, 100
# The odds from which a thing is gone, and the higher ones while further looks may yet show it.
_GONE, _GONE_IN_VIEW = 10, 1000
# So many detections in a row elsewhere move a thing, even if no two of them agree.
_ELSEWHERE = 6
# A candidate at another thing's spot may be that thing mislabelled, and needs so many detections.
_MISLABELLED = 6
# A thing that slid to its spot counts as moving until it has stayed for so many detections.
_RESTING = 150
# Of many tracks with one name, a detection is compared with so many on each side of it.
_NEAR = 16
# Scatter of more than so many steps is movement.
_MOST_STEPS = 40
_FEW = 11
CAP,K=.4,100
_SECOND = 1_000_000


class Scatter:
    """How detections scatter, and so how far is a move."""

    def __init__(self, most: int) -> None:
        # For each: how far it lay from the one before, and from the estimate.
        self.samples: deque[tuple[float, float]] = deque(maxlen=most)
        self.reach = 0.0
        self._added = 0

    def add(self, step: float, offset: float) -> None:
        self.samples.append((step, offset))
        self._added += 1
        if 8 * self._added < (count := len(self.samples)) or count < 2:
            return
        steps, offsets = map(sorted, zip(*self.samples, strict=True))
        step, usual, self._added, self.reach = steps[count - 1 >> 1], offsets[count - 1 >> 1], 0, 0
        if step and usual:
            # Far ones are moves and strays. For normal noise this is 5.7 standard deviations, and
            # noise with a longer tail gets more.
            wide = offsets[max(int(0.9 * bisect_left(offsets, 15 * usual)), count // 2)]
            reach = wide * min(1.4 * wide / usual, 3.2)
            # Errors that last for many frames are few errors. But a steady drift is no error.
            independent = count * min(step / usual, 1) ** 2
            self.reach = min(reach * (1 + 4 / independent), _MOST_STEPS * step)


@dataclass
class Tally:
    """Of one thing or of all: how often it was missed while there, and how often it moved."""

    looks: int = 0
    misses: int = 0
    watched: int = 0
    moves: int = 0


@dataclass(eq=False)
class Track:
    """A thing, or a candidate. `labels` are the detector's keys, but for its whereabouts."""

    labels: Document
    place: str | None
    position: list[float] | None
    # The frames that saw it at this spot: the first few and the last few.
    times: list[Stamp]
    # When it came here, or went.
    since: Stamp
    # The latest detection, and the position when it came here.
    last: list[float] | None
    anchor: list[float] | None
    # None while it is a candidate that is not stored.
    key: str | None = None
    is_candidate: bool = True
    is_confirmed: bool = False
    is_present: bool = True
    is_moving: bool = False
    # For a spot that a thing left unseen. It may be there still, as a second thing.
    is_vacated: bool = False
    hits: int = 1
    weight: float = 1.0
    first: list[list[float]] = field(default_factory=list)
    # Since it was last seen: the looks that missed it, and its name's detections elsewhere.
    missed: list[Stamp] = field(default_factory=list)
    elsewhere: int = 0
    # That it has gone.
    odds: float = 0.0
    surprise: float = 1.0
    left_at: Stamp = (0, 0)
    haunts: list[str] = field(default_factory=list)
    # How often it came back to a vacated spot.
    returns: int = 0
    tally: Tally = field(default_factory=Tally)
    # By label: another value, how often in a row that was seen, and how often one was wrong.
    doubts: dict[str, tuple[Any, int, int]] = field(default_factory=dict)

    @property
    def spot(self) -> Spot:
        return self.place, self.position

    @classmethod
    def stored(cls, key: str, context: Document, seen: int, noted: "Track | None") -> "Track":
        """As a memory has it. `noted` is the track that wrote its value, if that is known."""
        place, position = spot_of(context)
        track = noted or cls({}, place, position, [(seen, 0)], (seen, 0), position, position)
        track.labels = {name: value for name, value in context.items() if name not in WHEREABOUTS}
        track.key, track.place, track.position = key, place, position
        track.is_present = context["present"] is not False
        track.is_candidate &= noted is not None
        if track.is_present and seen > track.times[-1][0] + _SECOND:  # By another robot.
            track.times, track.missed, track.odds = [(seen, 0)], [], 0.0
        return track

    def refine(self, old: list[float], new: list[float], reach: float) -> None:
        """The median of the first few, and then an average in which far detections count less."""
        step = math.dist(old, new)
        share = 1.0 if 16 * step <= reach else reach / (16 * step)
        self.weight = min(self.weight * (1 - 0.5 / self.hits) + share, 1000)
        gain = 0.4 if self.is_moving else share / self.weight
        self.position = [a + gain * (b - a) for a, b in zip(old, new, strict=True)]
        self.first = [*(self.first or [old]), new] if self.hits <= _FEW and not self.is_moving else []
        if self.first:
            self.position = list(map(median, zip(*self.first, strict=True)))

    def context(self) -> Document:
        prefix = "" if self.is_present else "last_"
        where = {f"{prefix}place": self.place, f"{prefix}position": self.position}
        known = {key: value for key, value in where.items() if value}
        return {**self.labels, **known, "present": self.is_present, "since": iso(self.since[0])}


@dataclass(eq=False)
class Group:
    """The tracks of one name, or of one name and id. With an id there is only one thing."""

    has_id: bool
    tracks: list[Track] = field(default_factory=list)
    scatter: Scatter = field(default_factory=lambda: Scatter(256))


class Scene:
    """All the things of one collection. What a frame does to them waits here to be stored."""

    def __init__(self) -> None:
        self.groups: dict[tuple[str, str | None], Group] = {}
        self.scatter, self.tally, self.frames = Scatter(2048), Tally(), 0
        self.tolerance: float | None = None
        self.stored: dict[str, Track] = {}
        self._in_doubt: list[Group] = []
        # What the last frame looked at, and how many frames just before it had too.
        self._region: Document | None = None
        self._repeats = 0
        # The groups with any news, and the keys of the tracks that were strays.
        self.unsaved: set[Group] = set()
        self.dropped: set[str] = set()
        # By track: when it changed, and its context and last sighting before that.
        self.changed: dict[Track, tuple[int, tuple[Document, int] | None]] = {}

    def group(self, labels: Document) -> Group:
        name = labels["name"], str(labels["id"]) if "id" in labels else None
        return self.groups.get(name) or self.groups.setdefault(name, Group("id" in labels))

    def reach(self, group: Group) -> float:
        """How far from a thing its detections may lie. Its own scatter gives the scale."""
        own, usual = group.scatter, self.scatter.reach
        if self.tolerance is not None:
            return self.tolerance
        if len(own.samples) < 3 or not own.reach:
            return usual
        return max(own.reach, min(usual, own.reach * (4 + 64 / len(own.samples))))

    def join(self, group: Group, theirs: Track, is_new_value: bool) -> None:
        """Takes in a stored thing. Of theirs and an unsaved one of ours, the later seen counts."""
        key, now = str(theirs.key), theirs.times[-1]
        self.frames = max(self.frames, (theirs.missed or theirs.times)[-1][1])
        self.dropped.discard(key)
        if (ours := self.stored.setdefault(key, theirs)) is theirs:
            for track in [t for t in self.changed if self.group(t.labels) is group]:
                if self.stored.get(str(track.key)) is not track:  # It may be this very thing.
                    track.key, track.is_candidate, track.is_confirmed = None, True, False
                    del self.changed[track]
            group.tracks.append(theirs)
        elif group not in self.unsaved or ours.times[-1][0] < now[0] + is_new_value:
            vars(ours).update(vars(theirs))
            self.changed.pop(ours, None)
        elif is_new_value:
            self.changed.pop(ours, None)
            is_near = distance(ours.spot, theirs.spot) <= self.reach(group)
            if is_near and ours.is_present == theirs.is_present:
                ours.labels, ours.since = theirs.labels, theirs.since
            else:
                ours.since = max(ours.since, ours.times[-1])
                self.changed[ours] = ours.since[0], (theirs.context(), now[0])

    def remove(self, key: str) -> None:
        """A thing that was forgotten or purged, with all that was suspected of its name."""
        if track := self.stored.pop(key, None):
            group = self.group(track.labels)
            group.tracks = [each for each in group.tracks if each.key and each is not track]
            self.changed = {t: change for t, change in self.changed.items() if t is not track}

    def turn_back(self, now: int) -> None:
        """For a clock that was ahead, after which every frame would seem late."""
        for track in (track for group in self.groups.values() for track in group.tracks):
            track.times = [min(time, (now, 0)) for time in track.times]
            track.since, track.missed = min(track.since, (now, 0)), []

    def look(self, detections: Sequence[Document], region: Document | None, at: int) -> list[str]:
        """Takes in one frame. Returns the names that it has at a spot which is still in doubt."""
        self.frames += 1
        self._repeats, self._region = (self._repeats + 1) * (region == self._region), region
        now, frame, seen = (at, self.frames), dict[Group, list[Document]](), set[Track]()
        for detection in detections:
            frame.setdefault(self.group(detection), []).append(detection)
        ranked = [self._ranked(group, own) for group, own in frame.items()]
        for group, own in zip(frame, ranked, strict=True):
            self._match(group, own, now, seen)
        for group in self.groups.values() if region else frame:
            if missed := [
                t for t in group.tracks if t not in seen and self._misses(group, t, region)
            ]:
                self._miss(group, missed, now, seen)
                frame.setdefault(group, [])
        for group in dict.fromkeys([*frame, *self._in_doubt]):
            self._settle(group, region is not None)
            self.unsaved.add(group)
        self._in_doubt = [g for g in frame if any(t.missed or t.is_candidate for t in g.tracks)]
        doubted = (t for group in frame for t in group.tracks if t.is_candidate and t in seen)
        return list(dict.fromkeys(track.labels["name"] for track in doubted))

    def _ranked(self, group: Group, detections: list[Document]) -> list[Document]:
        """The nearest to a track first. Their steps join the scatter."""
        tracks, steps = _Sorted([t for t in group.tracks if t.is_present and t.last]), []
        for each in detections:
            spot = each.get("place"), each.get("position")
            near = [
                (distance(spot, (t.place, t.last)), distance(spot, t.spot))
                for t in tracks.near(spot)
            ]
            step, offset = min(near, default=(math.inf, 0))
            steps.append(step)
            if spot[1] and step < math.inf:
                group.scatter.add(step, offset)
                self.scatter.add(step, offset)
        return [detections[i] for i in sorted(range(len(steps)), key=steps.__getitem__)]

    def _match(self, group: Group, own: list[Document], now: Stamp, seen: set[Track]) -> None:
        reach, free = self.reach(group), _Sorted([t for t in group.tracks if t.is_present])
        things = [track for track in group.tracks if not track.is_candidate]
        # A frame from before a thing's present state is too late to change anything.
        is_late = any(track.since > now for track in things)
        for each in own:
            spot = place, position = each.get("place"), each.get("position")
            labels = {key: value for key, value in each.items() if key not in WHEREABOUTS}
            near = [t for t in free.near(spot) if distance(spot, t.spot) <= reach]
            if len(near) > 1:
                near.sort(
                    key=lambda t: (t.is_candidate, distance(spot, t.spot), t.labels != labels)
                )
            if near and (not is_late or not near[0].is_candidate):
                free.remove(near[0])
                seen.add(near[0])
                self._hit(near[0], labels, spot, now, reach)
            elif not is_late:
                seen.add(new := Track(labels, place, position, [now], now, position, position))
                new.tally.misses = self._repeats if place else 0
                group.tracks.append(new)
        for track in things:
            track.elsewhere += len(things) == 1 and not is_late and track.times[-1] < now

    def _hit(self, track: Track, labels: Document, spot: Spot, now: Stamp, reach: float) -> None:
        times, (place, position) = track.times, spot
        track.hits += 1
        if position and track.position:
            track.refine(track.position, position, reach)
        if now < times[-1]:
            return
        for tally in [track.tally, *[self.tally] * track.is_confirmed]:
            tally.looks += 1 + len(track.missed)
            tally.misses += len(track.missed)
            tally.watched += now[0] - times[-1][0]
        track.missed, track.odds, track.surprise, track.elsewhere = [], 0.0, 1.0, 0
        track.is_moving &= track.hits < _RESTING
        track.last, track.position = position or track.last, track.position or position
        track.anchor = track.anchor or position
        times.append(now)
        del times[4:-4]
        if track.is_moving and distance((None, track.anchor), track.spot) > reach:
            track.position, track.anchor = track.anchor, track.position
            self._change(track, now)
            track.position, track.hits, track.since = track.anchor, 1, now
        if place and not track.place:
            self._change(track, now)
            track.place = place
        if labels != track.labels or track.doubts:
            self._relabel(track, labels, now)

    def _relabel(self, track: Track, labels: Document, now: Stamp) -> None:
        """A label changes once a run of another value is too long to be its usual noise."""
        for name, value in labels.items():
            other, run, wrong = track.doubts.get(name, (None, 0, 0))
            if value != other:
                run, wrong = 0, wrong + run
            noise = (wrong + 0.05) / (max(track.tally.looks, track.hits) + 1)
            if name not in track.labels or noise > 0.5:  # A reading, such as a score.
                track.labels = {**track.labels, name: value}
            elif value != track.labels[name] and run and noise ** (run + 1) < _SUDDEN:
                self._change(track, now)
                track.labels, run = {**track.labels, name: value}, 0
            is_other = value != track.labels[name] or noise > 0.5
            track.doubts[name] = (value, run + 1, wrong) if is_other else (None, 0, wrong)

    def _misses(self, group: Group, track: Track, region: Document | None) -> bool:
        """Without a region, only a candidate is missed: when its name is seen elsewhere."""
        if region is None:
            return track.key is None and track.is_candidate and not track.is_vacated
        if "position" not in region or not track.position:
            return track.place in region["places"]
        # At the edge, noise decides whether it is in view.
        margin = min(self.reach(group) / 2, region["within"] / 4)
        return bool(math.dist(track.position, region["position"]) + margin <= region["within"])

    def _miss(self, group: Group, tracks: list[Track], now: Stamp, seen: set[Track]) -> None:
        for track in tracks:
            before = (track.missed or track.times)[-1]
            if not track.is_present or now < before:
                continue
            track.missed.append(now)
            # Of equal things at one place, any may be the one that is missed.
            equals = 0 if track.position else sum(t in seen for t in group.tracks[:_NEAR])
            chance = 1 - (1 - self._miss_rate(track)) ** (1 + equals)
            if (hazard := self._hazard(track, now[0] - before[0]) + _SUDDEN) > track.odds:
                track.left_at = now
            track.odds = (track.odds + hazard) / chance
            track.surprise /= chance
            if not track.is_confirmed and len(track.missed) >= (2 if track.key else 4):
                self._drop(group, track)
                for thing in group.tracks[:1] if track.is_vacated else ():
                    self._count_move(thing)

    def _miss_rate(self, track: Track) -> float:
        usual = (self.tally.misses + 0.6) / (self.tally.looks + 3)
        return min(max((track.tally.misses + 50 * usual) / (track.tally.looks + 50), 0.02), 0.9)

    def _hazard(self, track: Track, span: int) -> float:
        """The chance that it moves within `span`, going by its own past and that of all things."""
        usual_stay = (self.tally.watched + DAY / 2) / (self.tally.moves + 0.5)
        return min(span * (track.tally.moves + 1) / (track.tally.watched + usual_stay), 1.0)

    def _settle(self, group: Group, has_region: bool) -> None:
        things = [track for track in group.tracks if not track.is_candidate]
        candidates = [track for track in group.tracks if track.is_candidate]
        if candidates:
            # The longest unseen are the ones that a candidate may be.
            things.sort(key=lambda track: track.times[-1])
            for candidate in sorted(candidates, key=lambda track: -track.hits):
                self._judge(group, candidate, things, has_region)
            spare = [t for t in group.tracks if t.is_candidate and t.times[-1][1] < self.frames]
            for candidate in spare[: -len(things) - _NEAR]:
                self._drop(group, candidate)
        for track in things:
            if not track.is_confirmed and track.hits > 1:
                track.is_confirmed = True
                self.changed.setdefault(track, (track.since[0], None))
            elif track.is_present and len(track.missed) >= 2 and self._is_gone(track):
                self._change(track, track.left_at)
                self._count_move(track)
                track.haunts = list(dict.fromkeys(filter(None, [track.place, *track.haunts])))[:8]
                track.is_present, track.since = False, track.left_at

    def _is_gone(self, track: Track) -> bool:
        is_in_view = track.missed[-1][1] == self.frames
        is_sure = track.odds >= _GONE_IN_VIEW or _SUDDEN * track.surprise >= _GONE
        return is_sure or (not is_in_view and track.odds >= _GONE)

    def _judge(self, group: Group, new: Track, things: list[Track], has_region: bool) -> None:
        unseen = [track for track in things[:_NEAR] if track.times[-1] < new.times[-1]]
        if not group.has_id:  # Two that were in one frame are two.
            unseen = [track for track in unseen if set(new.times).isdisjoint(track.times)]
        if not things and not (group.has_id and any(not t.is_candidate for t in group.tracks)):
            self._admit(new, is_sure=True)
        elif not unseen and group.has_id:
            self._drop(group, new)
        elif any(self._is_noise(group, new, thing) for thing in things[-_NEAR:]):
            self._drop(group, new)
        elif self._is_mislabelled(group, new):
            return
        elif not unseen:  # All the others have been seen since, so it is none of them.
            begun = min(track.since for track in things[:_NEAR])
            beside = sum(time >= begun for time in new.times)
            if beside - new.tally.misses * (not new.is_vacated) / 2 >= 3 or (new.is_vacated and new.key):
                self._admit(new, is_sure=True)
        elif old := self._mover(group, new, unseen):
            is_soon = has_region and self._hazard(old, new.times[-1][0] - old.since[0]) < 0.02
            if new.is_vacated and not old.missed and (is_soon or old.returns > old.tally.moves):
                self._admit(new, is_sure=False)
            elif new.key is None or old.missed:
                self._move(group, old, new)
                things.append(things.pop(things.index(old)))

    def _is_noise(self, group: Group, new: Track, thing: Track) -> bool:
        """Whether it is just `thing`, from a time when the scatter seemed smaller."""
        is_near = new.position and distance(new.spot, thing.spot) <= self.reach(group)
        return bool(is_near and thing.is_present and set(new.times).isdisjoint(thing.times))

    def _mover(self, group: Group, new: Track, unseen: list[Track]) -> Track | None:
        """The thing that has moved to `new`, if that is likelier than not."""

        def odds(old: Track) -> float:
            hits = sum(time > old.times[-1] for time in new.times)
            chance = self._hazard(old, new.times[-1][0] - old.times[-1][0])
            if hits == 1:  # Alone, one detection is never enough.
                is_last_word = (new.missed or new.times)[-1][1] < self.frames
                found = min(old.odds, CAP) * (is_last_word and new.place in old.haunts)
                found *= self._miss_rate(old) ** (new.tally.misses + len(new.missed))
                return max(found * K, old.elsewhere / _ELSEWHERE)
            chance = max(chance, old.odds) + max(_SUDDEN, old.hits**-2 * (len(group.tracks) == 2))
            return float(chance * _FIRST_HIT * _FURTHER_HIT ** (hits - 1))

        # Which of several it is shows once the robot has looked at their spots.
        old = max(unseen, key=lambda t: (bool(t.missed), t.labels == new.labels, t.odds))
        is_known = old.missed or len(unseen) == 1 or new.is_vacated
        is_overdue = new.times[-1][0] - new.times[0][0] > DAY / 2
        return old if (is_known or is_overdue) and odds(old) >= 1 else None

    def _is_mislabelled(self, group: Group, new: Track) -> bool:
        """Whether it lies where another thing should have been seen, and was not."""
        if (
            not new.position
            or new.hits >= _MISLABELLED
            or new.times[-1][0] - new.since[0] > 5 * _SECOND
        ):
            return False
        others = (t for g in self.groups.values() if g is not group for t in g.tracks[:_NEAR])
        return new.hits > 1 and any(
            distance(new.spot, track.spot) <= self.reach(group) / 2
            for track in others
            if track.position and track.is_confirmed and track.is_present
            if track.times[-1] < new.since
        )

    def _move(self, group: Group, old: Track, new: Track) -> None:
        times = [time for time in new.times if time > old.times[-1]]
        since = max(times[0], old.since)
        self._drop(group, new)
        self._change(old, since)
        is_near = distance(old.spot, new.spot) < 1.5 * self.reach(group)
        old.is_moving = bool(new.position) and (old.is_moving or (is_near and old.hits < _RESTING))
        if old.missed and old.is_present:
            self._count_move(old)
        elif old.is_present and old.is_confirmed and not (group.has_id or old.is_moving):
            left = Track(old.labels, *old.spot, old.times[-1:], old.since, old.last, old.anchor)
            left.is_vacated, old.returns = True, old.returns + new.is_vacated
            group.tracks.append(left)
        old.haunts = list(dict.fromkeys(filter(None, [old.place, *old.haunts])))[:8]
        old.labels, old.times, old.since = {**old.labels, **new.labels}, times, since
        old.place, old.position, old.last, old.anchor = *new.spot, new.last, new.position
        old.hits, old.weight, old.missed, old.odds = len(times), new.weight, new.missed, new.odds
        old.surprise = 1.0
        old.is_present, old.is_confirmed, old.elsewhere, old.first = True, True, 0, new.first

    def _count_move(self, track: Track) -> None:
        """One that is sure, as the old spot was found empty."""
        track.tally.moves += 1
        self.tally.moves += 1

    def _admit(self, track: Track, is_sure: bool) -> None:
        """As a thing of its own. One that is not sure is stored, and stays a candidate."""
        if track.is_vacated and track.key is None:
            track.since = track.times[1]
        track.is_candidate, track.is_confirmed = not is_sure, is_sure and track.hits > 1
        if track.key is None or is_sure:
            self.changed.setdefault(track, (track.since[0], None))

    def _change(self, track: Track, when: Stamp) -> None:
        """Call it before the change. Only a stored track has a history."""
        if track.key and not self.changed.get(track, (0, None))[1]:
            self.changed[track] = when[0], (track.context(), min(track.times[-1][0], when[0] - 1))

    def _drop(self, group: Group, track: Track) -> None:
        group.tracks.remove(track)
        self.changed.pop(track, None)
        if self.stored.pop(str(track.key), None):
            self.dropped.add(str(track.key))


class _Sorted:
    """Tracks in an order in which those at one spot are neighbours, to find them among many."""

    def __init__(self, tracks: list[Track]) -> None:
        self._tracks, self._is_long = tracks, len(tracks) > _NEAR
        self._keys: list[tuple[str, float]] = []
        if self._is_long:
            tracks.sort(key=lambda track: _order(track.spot))
            self._keys = [_order(track.spot) for track in tracks]

    def near(self, spot: Spot) -> list[Track]:
        self._start = max(bisect_left(self._keys, _order(spot)) - _NEAR, 0) if self._is_long else 0
        return self._tracks[self._start : self._start + 2 * _NEAR]

    def remove(self, track: Track) -> None:
        """One of the last that `near` gave."""
        place = self._tracks.index(track, self._start)
        del self._tracks[place], self._keys[place : place + 1]


def _order(spot: Spot) -> tuple[str, float]:
    """Along a slanting line, so that the rows of a grid do not tie."""
    return spot[0] or "", sum(x * math.e**-axis for axis, x in enumerate(spot[1] or ()))
