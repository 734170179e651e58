"""From a detector's frames to beliefs about things. docs/things.md explains the rules.

Each detection joins the track of its name at that spot, or else begins a candidate. A candidate
turns out to be a stray, the new spot of a thing that has moved, or one more thing of that name.
Which it is follows from odds: how often things move here, against how often the detector errs.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import median, median_low
from typing import Any, TypeAlias

from robotmem.core.documents import Document
from robotmem.core.things import Spot, distance, labels_of, spot_of
from robotmem.core.times import DAY, MINUTE, iso

# A frame's instant and its number, which orders the frames of one instant.
Stamp: TypeAlias = tuple[int, int]

# The chance of a change between two looks, however little time lies between them.
_SUDDEN = 1e-4
# How much likelier than a stray a detection is, if the thing has moved: to a new spot, or to a
# place where it has been before. Each further detection at the spot counts like the second.
_SOMEWHERE_NEW, _SOMEWHERE_KNOWN = 3, 100
# The odds from which a thing is gone, and the higher ones while the next look may yet show it.
_GONE, _GONE_IN_VIEW = 10, 100
# So many detections in a row move a thing even if no two agree, or if they may be mislabelled.
_MANY = 6
# A thing that slid to its spot counts as moving until it has stayed for so many detections.
_RESTING = 150
# Of many tracks with one name, a detection is compared with so many on each side of it.
_NEAR = 16
# A detector may repeat one error in so many frames.
_RUN = 3
_SECOND = 1_000_000


class Scatter:
    """How detections scatter, and so how far is a move."""

    def __init__(self, most: int) -> None:
        # For each: how far it lay from the one before, and from the estimate.
        self.samples: deque[tuple[float, float]] = deque(maxlen=most)
        self.reach = self.step = 0.0
        self._added = 0

    def add(self, step: float, offset: float) -> None:
        self.samples.append((step, offset))
        self._added += 1
        if 8 * self._added < (count := len(self.samples)) or count < 2:
            return
        steps, offsets = map(sorted, zip(*self.samples, strict=True))
        step, usual = median_low(steps), median_low(offsets)
        self.step, self._added, self.reach = step, 0, 0
        if step and usual:
            # Far ones are moves and strays. For normal noise this is 5.7 standard deviations, and
            # noise with a longer tail gets more.
            wide = offsets[int(0.9 * bisect_left(offsets, 15 * usual))]
            reach = wide * min(1.4 * wide / usual, 3.2)
            # Errors that last for many frames are few errors. But a steady drift is no error.
            independent = count * min(step / usual, 1) ** 2
            self.reach = min(reach * (1 + 4 / independent), 40 * step)


@dataclass
class Tally:
    """Of one thing or of all: how often it was missed while there, and how often it moved."""

    looks: int = 0
    misses: int = 0
    watched: int = 0
    moves: int = 0
    strays: int = 0


@dataclass
class Absence:
    """What speaks against a track since it was last seen."""

    misses: int = 0
    # The latest look that missed it, and the one before which it most likely went.
    latest: Stamp = (0, 0)
    begun: Stamp = (0, 0)
    # That it has gone, and that it has gone all of a sudden.
    odds: float = 0.0
    sudden_odds: float = _SUDDEN
    # The frames that had its name elsewhere.
    elsewhere: int = 0

    @property
    def is_telling(self) -> bool:
        """Whether it is more than a miss or two at the end of a visit."""
        return self.odds > 0.01


@dataclass(eq=False)
class Track:
    """A thing at one spot, or a candidate. `labels` are the detector's other keys."""

    labels: Document
    place: str | None
    position: list[float] | None
    # The first few and the last few frames that saw it here.
    times: list[Stamp]
    # When it came here, or went.
    since: Stamp
    # None while it is a candidate that is not stored.
    key: str | None = None
    is_candidate: bool = True
    is_confirmed: bool = False
    is_present: bool = True
    # For a spot that a thing has left unseen. It may be there still, as a second thing.
    is_vacated: bool = False
    # Where it was at `since`, if it keeps moving.
    moving_from: list[float] | None = None
    hits: int = 1
    # Its latest detections, and the weight of all in `position`.
    recent: list[list[float]] = field(default_factory=list)
    weight: float = 1.0
    absence: Absence = field(default_factory=Absence)
    # What it was before, while its coming here may be a run of errors.
    former: "Track | None" = None
    # The rest moves with a thing. How often it came back to a vacated spot, and its last places.
    returns: int = 0
    places: list[str] = field(default_factory=list)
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
        track = noted or cls({}, place, position, [(seen, 0)], (seen, 0))
        track.labels = labels_of(context)
        track.key, track.place, track.position = key, place, position
        track.is_present = context["present"] is not False
        track.is_candidate &= noted is not None
        if track.is_present and seen > track.times[-1][0] + _SECOND:  # By another robot.
            track.times, track.absence = [(seen, 0)], Absence()
        return track

    def refine(self, new: list[float], reach: float) -> None:
        """The median of the first few, and then an average in which far detections count less."""
        old, is_young = self.position or new, self.hits <= 11 and not self.moving_from
        step, self.recent = math.dist(old, new), [*self.recent * is_young, new]
        share = 1.0 if 16 * step <= reach else reach / (16 * step)
        self.weight = min(self.weight * (1 - 0.5 / self.hits) + share, 1000)
        gain = 0.4 if self.moving_from else share / self.weight
        averaged = [a + gain * (b - a) for a, b in zip(old, new, strict=True)]
        self.position = list(map(median, zip(*self.recent, strict=True))) if is_young else averaged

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
    # How near to each other two of them have lately been in one frame.
    spacing: float = math.inf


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
        # The tracks whose stored move never happened.
        self.retracted: set[Track] = set()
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
        if len(own.samples) >= 3 and own.reach:
            usual = max(own.reach, min(usual, own.reach * (4 + 64 / len(own.samples))))
        # Among equal things, what looks like a long tail of noise is the neighbour.
        return min(usual, max(group.spacing / 2, 3 * (own.step or self.scatter.step)))

    def join(self, group: Group, theirs: Track, is_new_value: bool) -> None:
        """Takes in a stored thing. Of theirs and an unsaved one of ours, the later seen counts."""
        key, now = str(theirs.key), theirs.times[-1]
        self.frames = max(self.frames, now[1], theirs.absence.latest[1])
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
            track.since, track.absence = min(track.since, (now, 0)), Absence()

    def look(self, detections: Sequence[Document], region: Document | None, at: int) -> list[str]:
        """Takes in one frame. Returns the names that it has at a spot which is still in doubt."""
        self.frames += 1
        self._repeats, self._region = (self._repeats + 1) * (region == self._region), region
        now, frame, seen = (at, self.frames), dict[Group, list[Document]](), set[Track]()
        for detection in detections:
            frame.setdefault(self.group(detection), []).append(detection)
        steady = [group for group, own in frame.items() if self._is_steady(group, own, now, seen)]
        self.unsaved.update(steady)
        for group in steady:
            del frame[group]
        for group, own in [(group, self._measured(group, own)) for group, own in frame.items()]:
            self._match(group, own, now, seen)
        for group in self.groups.values() if region else frame:
            for track in group.tracks.copy():
                if track not in seen and track.is_present and self._is_in_view(group, track):
                    self._miss(group, track, now, seen)
                    frame.setdefault(group, [])
        for group in dict.fromkeys([*frame, *self._in_doubt]):
            self._settle(group)
        self.unsaved.update(frame, self._in_doubt)
        self._in_doubt = [g for g in frame if len(g.tracks) != 1 or g.tracks[0].absence.misses]
        doubted = (t for g in self._in_doubt for t in g.tracks if t.is_candidate and t in seen)
        return list(dict.fromkeys(track.labels["name"] for track in doubted))

    def _is_steady(self, group: Group, own: list[Document], now: Stamp, seen: set[Track]) -> bool:
        """A short cut that takes in the usual detection: of a lone thing, where it has been."""
        if len(own) != 1 or len(group.tracks) != 1 or not (track := group.tracks[0]).is_confirmed:
            return False
        spot, reach = (own[0].get("place"), own[0].get("position")), self.reach(group)
        if not track.is_present or (offset := distance(spot, track.spot)) > reach:
            return False
        if spot[1] and track.recent:
            self.measure(group, math.dist(spot[1], track.recent[-1]), offset)
        self._hit(track, labels_of(own[0]), spot, now, reach)
        seen.add(track)
        return True

    def measure(self, group: Group, step: float, offset: float) -> None:
        group.scatter.add(step, offset)
        self.scatter.add(step, offset)

    def _measured(self, group: Group, detections: list[Document]) -> list[Document]:
        """Adds them to the scatter, and returns them with the nearest to a track first."""
        placed, measures = [track for track in _present(group) if track.recent], []
        for number, each in enumerate(detections):
            spot = each.get("place"), each.get("position")
            near = [
                (distance(spot, (track.place, track.recent[-1])), distance(spot, track.spot))
                for track in placed[_around(placed, spot)]
            ]
            measures.append((*(min(near) if near and spot[1] else (math.inf, 0)), number))
        measures.sort()
        points = [each["position"] for each in detections[:_NEAR] if "position" in each]
        if len(points) > 1 and not group.has_id:
            gaps = (math.dist(*pair) for pair in combinations(points, 2))
            group.spacing = min(1.05 * group.spacing or math.inf, *gaps)
        for step, offset, _ in measures[: len(placed)]:  # Any more are of other things.
            # A step that is wider than the whole view is no noise either.
            if step < (2 * (self._region or {}).get("within", 0) or math.inf):
                self.measure(group, step, offset)
        return [detections[number] for *_, number in measures]

    def _match(self, group: Group, own: list[Document], now: Stamp, seen: set[Track]) -> None:
        reach, free = self.reach(group), _present(group)
        things = [track for track in group.tracks if not track.is_candidate]
        # A frame from before a thing's present state, or well before its last sighting, is too
        # late to change anything.
        is_late = any(t.since > now or t.times[-1][0] > now[0] + MINUTE for t in things)
        for each in own:
            spot = place, position = each.get("place"), each.get("position")
            labels = labels_of(each)
            around = _around(free, spot)
            near = [t for t in free[around] if distance(spot, t.spot) <= reach]
            near.sort(key=lambda t: (t.is_candidate, distance(spot, t.spot), t.labels != labels))
            if near and not (is_late and near[0].is_candidate):
                del free[free.index(near[0], around.start)]
                seen.add(near[0])
                self._hit(near[0], labels, spot, now, reach)
            elif not is_late:
                new = Track(labels, place, position, [now], now)
                new.recent = [position] if position else []
                new.tally.misses = min(self._repeats, 4) if place else 0
                seen.add(new)
                group.tracks.append(new)
        if len(things) == 1 and not is_late and things[0].times[-1] < now:
            things[0].absence.elsewhere += 1

    def _hit(self, track: Track, labels: Document, spot: Spot, now: Stamp, reach: float) -> None:
        track.hits += 1
        track.former = track.former if track.hits <= _RUN else None
        if spot[1]:
            track.refine(spot[1], reach)
        if now < track.times[-1]:
            return
        for tally in (track.tally, self.tally)[: 1 + track.is_confirmed]:
            tally.looks += 1 + track.absence.misses
            tally.misses += track.absence.misses
            tally.watched += now[0] - track.times[-1][0]
        track.absence = Absence()
        track.times.append(now)
        del track.times[4:-4]
        if (start := track.moving_from) and distance((None, start), track.spot) > reach:
            self._change(track, now, replace(track, position=start))
            track.moving_from, track.hits, track.since = track.position, _MANY, now
        elif track.hits > _RESTING:
            track.moving_from = None
        if spot[0] and not track.place:
            self._change(track, now)
            track.place = spot[0]
        if labels != track.labels or track.doubts:
            self._relabel(track, labels, now)

    def _relabel(self, track: Track, labels: Document, now: Stamp) -> None:
        """A label changes once a run of another value is too long to be its usual noise."""
        for name, value in labels.items():
            other, run, wrong = track.doubts.get(name, (None, 0, 0))
            if value != other:
                run, wrong = 0, wrong + run
            noise = (wrong + 0.05) / (max(track.tally.looks, track.hits) + 1)
            chance = _SUDDEN + self._hazard(track, now[0] - track.times[-run - 2 :][0][0]) / 10
            if name not in track.labels or noise > 0.5:  # A reading, such as a score.
                track.labels = {**track.labels, name: value}
            elif value != track.labels[name] and run and noise ** (run + 1) < chance:
                self._change(track, now)
                track.labels, run = {**track.labels, name: value}, 0
            is_other = value != track.labels[name] or noise > 0.5
            track.doubts[name] = (value, run + 1, wrong) if is_other else (None, 0, wrong)

    def _is_in_view(self, group: Group, track: Track) -> bool:
        """Without a region, only a candidate is missed: when its name is seen elsewhere."""
        if (region := self._region) is None:
            return track.key is None and track.is_candidate and not track.is_vacated
        if "position" not in region or not track.position:
            return track.place in region["places"]
        # At the edge, noise decides whether it is in view.
        margin = min(self.reach(group) / 2, region["within"] / 4)
        return bool(math.dist(track.position, region["position"]) + margin <= region["within"])

    def _miss(self, group: Group, track: Track, now: Stamp, seen: set[Track]) -> None:
        absence = track.absence
        if now < (before := absence.latest if absence.misses else track.times[-1]):
            return
        # Of equal things at one place, any may be the one that is missed.
        others = [] if track.position else group.tracks[:_NEAR]
        equals = sum(other in seen for other in others if other.place == track.place)
        chance = 1 - (1 - self._miss_rate(track)) ** (1 + equals)
        if (hazard := self._hazard(track, now[0] - before[0]) + _SUDDEN) > absence.odds:
            absence.begun = now
        absence.misses, absence.latest = absence.misses + 1, now
        absence.odds = (absence.odds + hazard) / chance
        absence.sudden_odds /= chance
        if not track.is_confirmed and absence.misses >= (2 if track.key else 4):
            self._drop(group, track)

    def _miss_rate(self, track: Track) -> float:
        usual = (self.tally.misses + 0.6) / (self.tally.looks + 3)
        return min(max((track.tally.misses + 50 * usual) / (track.tally.looks + 50), 0.02), 0.9)

    def _hazard(self, track: Track, span: int) -> float:
        """The chance that it moves within `span`, going by its own past and that of all things."""
        usual_stay = (self.tally.watched + DAY / 2) / (self.tally.moves + 0.5)
        return min(span * (track.tally.moves + 1) / (track.tally.watched + usual_stay), 1.0)

    def _settle(self, group: Group) -> None:
        """Decides what the evidence allows."""
        for track in group.tracks.copy():
            if track.former and track.absence.misses and track in group.tracks:
                self._review(group, track, track.former)
        things = [track for track in group.tracks if not track.is_candidate]
        if candidates := [track for track in group.tracks if track.is_candidate]:
            things.sort(key=lambda track: track.times[-1])
            for candidate in sorted(candidates, key=lambda track: -track.hits):
                self._judge(group, candidate, things)
            spare = [t for t in group.tracks if t.is_candidate and t.times[-1][1] < self.frames]
            for candidate in spare[: -len(things) - _NEAR]:
                self._drop(group, candidate)
        for track in things:
            absence = track.absence
            needed = _GONE_IN_VIEW if absence.latest[1] == self.frames else _GONE
            is_likely_gone = absence.odds >= needed or absence.sudden_odds >= _GONE
            if not track.is_confirmed and track.hits > 1:
                self._admit(track, is_sure=True)
            elif track.is_present and absence.misses > 1 and is_likely_gone:
                self._change(track, absence.begun)
                self._count_move(track)
                track.is_present, track.since, track.former = False, absence.begun, None

    def _review(self, group: Group, track: Track, former: Track) -> None:
        """Takes back a move, or one more thing of a name, that the very next frames contradict."""
        since = [t for t in group.tracks if t.times[0] >= former.times[-1]]
        near = [t for t in since if distance(t.spot, former.spot) <= self.reach(group)]
        stayed = [t for t in near if t is not track and (t.key is None or t.is_vacated)]
        against = track.absence.misses + sum(t.hits - 1 - t.absence.misses for t in stayed)
        if track.absence.latest[0] > track.since[0] + MINUTE:
            track.former = None
        elif against > track.hits and former.is_candidate:
            self._drop(group, track)
        elif against > track.hits:
            self._change(track, track.absence.begun)
            self.retracted.add(track)
            vars(track).update(vars(former), key=track.key)
            for twin in stayed:
                self._drop(group, twin)

    def _judge(self, group: Group, new: Track, things: list[Track]) -> None:
        """`things` are in the order in which they were last seen."""
        apart = [t for t in things[:_NEAR] if group.has_id or set(new.times).isdisjoint(t.times)]
        unseen = [track for track in apart if track.times[-1] < new.times[-1]]
        # It may be a thing's own noise, from a time when the scatter seemed smaller.
        near = (distance(new.spot, t.spot) <= self.reach(group) for t in apart if t.is_present)
        if not things and not (group.has_id and any(not t.is_candidate for t in group.tracks)):
            self._admit(new, is_sure=True)
        elif (group.has_id and not unseen) or (new.position and any(near)):
            self._drop(group, new)
        elif self._may_be_mislabelled(group, new):
            return
        elif not unseen:  # All the others have been seen since, so it is none of them.
            begun = min(track.since for track in things[:_NEAR])
            beside = sum(time >= begun for time in new.times) - new.tally.misses / 2
            if beside >= 3 or new.key or (new.hits > 1 and not things[0].is_confirmed):
                new.former = replace(new) if _is_slight(new, things[0]) else None
                self._admit(new, is_sure=True)
        elif old := self._mover(group, new, unseen):
            is_soon = self._region and self._hazard(old, new.times[-1][0] - old.since[0]) < 0.02
            may_be_second = new.is_vacated and not old.absence.is_telling
            if may_be_second and (is_soon or old.returns > old.tally.moves):
                self._admit(new, is_sure=False)
            elif new.key is None or old.absence.is_telling:
                things.remove(old)
                things.append(self._move(group, old, new))

    def _mover(self, group: Group, new: Track, unseen: list[Track]) -> Track | None:
        """The thing that has moved to `new`, if that is likelier than not."""
        *rest, old = sorted(unseen, key=lambda t: (t.absence.odds, t.labels == new.labels))
        # Which of several it is shows once the robot has looked at their spots.
        is_ahead = not rest or old.absence.odds > 50 * rest[-1].absence.odds
        is_known = is_ahead or not old.is_present or new.is_vacated
        if not is_known and new.times[-1][0] - new.times[0][0] < DAY / 2:
            return None
        doubt = self._miss_rate(old) ** (new.tally.misses + new.absence.misses)
        if (hits := sum(time > old.times[-1] for time in new.times)) > 1:
            hazard = self._hazard(old, new.times[-1][0] - old.times[-1][0])
            odds = max(hazard * doubt, old.absence.odds)
            odds += max(_SUDDEN, doubt * old.hits**-2 * (len(group.tracks) == 2))
            # Noise reaches just beyond a thing now and then, and for several frames.
            is_near = old.is_present and distance(old.spot, new.spot) < 1.5 * self.reach(group)
            is_likely = 20 * odds * _SOMEWHERE_KNOWN ** (hits - 1) >= 1
            return old if is_likely and (hits >= _MANY or not is_near) else None
        # One detection needs its old spot found empty, and the robot to have looked on.
        odds = old.absence.odds if old.is_present else 0.3
        odds *= _SOMEWHERE_KNOWN if new.place in (*old.places, old.place or "") else _SOMEWHERE_NEW
        is_over = max(new.absence.latest[1], new.times[-1][1]) < self.frames
        return old if (odds * doubt >= 1 and is_over) or old.absence.elsewhere >= _MANY else None

    def _may_be_mislabelled(self, group: Group, new: Track) -> bool:
        """Whether it is a short burst where another thing should have been seen, and was not."""
        is_burst = 1 < new.hits < _MANY and new.times[-1][0] - new.since[0] < 5 * _SECOND
        return bool(new.position and is_burst) and any(
            distance(new.spot, track.spot) <= self.reach(group) / 2
            for track in self.stored.values()
            if track.position and track.is_present and track.times[-1] < new.since
        )

    def _move(self, group: Group, old: Track, new: Track) -> Track:
        """`new` takes over as the thing. `old` may stay, as a candidate for a second one."""
        new.times = [time for time in new.times if time > old.times[-1]]
        self._drop(group, new)
        group.tracks[group.tracks.index(old)] = new
        new.since, new.key, new.hits = max(new.times[0], old.since), old.key, len(new.times)
        self._change(old, new.since)
        self.changed[new] = new.since[0], self.changed.pop(old, (0, None))[1]
        self.stored.update({old.key: new} if old.key in self.stored else {})
        is_near = old.hits < _RESTING and distance(old.spot, new.spot) < 2.5 * self.reach(group)
        new.moving_from = new.position if old.moving_from or is_near else None
        new.labels, new.returns = {**old.labels, **new.labels}, old.returns + new.is_vacated
        new.places = list(dict.fromkeys(filter(None, [new.place, old.place, *old.places])))[:8]
        new.tally, new.doubts, old.former = old.tally, old.doubts, None
        has_left = old.is_present and old.absence.odds >= 1
        new.former = old if _is_slight(new, old) and not has_left else None
        new.is_candidate, new.is_vacated, new.is_confirmed = False, False, True
        if old.is_present and old.absence.is_telling:
            self._count_move(new)
        elif old.is_present and old.is_confirmed and not (group.has_id or new.moving_from):
            vacated = Track(old.labels, *old.spot, old.times[-1:], old.since, is_vacated=True)
            group.tracks.append(vacated)
        return new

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

    def _change(self, track: Track, when: Stamp, before: Track | None = None) -> None:
        """Call it before the change. Only a stored track has a history."""
        before = before or track
        if track.key and not self.changed.get(track, (0, None))[1]:
            self.changed[track] = when[0], (before.context(), min(before.times[-1][0], when[0] - 1))

    def _drop(self, group: Group, track: Track) -> None:
        group.tracks.remove(track)
        self.changed.pop(track, None)
        if self.stored.pop(str(track.key), None):
            self.dropped.add(str(track.key))
            self.tally.strays += not track.is_vacated


def _present(group: Group) -> list[Track]:
    """In an order in which those at one spot are neighbours, to find them among many."""
    return sorted((t for t in group.tracks if t.is_present), key=lambda track: _order(track.spot))


def _around(tracks: list[Track], spot: Spot) -> slice:
    middle = _NEAR
    if len(tracks) > 2 * _NEAR:
        middle = bisect_left(tracks, _order(spot), _NEAR, key=lambda track: _order(track.spot))
    return slice(middle - _NEAR, middle + _NEAR)


def _is_slight(new: Track, known: Track) -> bool:
    """Whether it may be a run of errors, beside a thing that has been seen much more."""
    return 1 < new.hits <= _RUN and 2 * new.hits < known.hits and not new.is_vacated


def _order(spot: Spot) -> tuple[str, float]:
    """Along a slanting line, so that the rows of a grid do not tie."""
    return spot[0] or "", sum(x * math.e**-axis for axis, x in enumerate(spot[1] or ()))
