"""A store as a few dicts, for the stateful test. It shares no code with the product."""

from dataclasses import dataclass, field
from datetime import datetime

# Each text, with its claim and its cause.
TEXTS = {
    "the red cup slips from the gripper": ("slips", None),
    "the red cup slips from the gripper because it is wet": ("slips", "wet"),
    "the red cup slips from the gripper because it is oily": ("slips", "oily"),
    "hold the plate with 12.5N": ("12.5N", None),
    "hold the plate with 21.5N": ("21.5N", None),
    "用UR5e抓取红色杯子": ("抓取", None),
}


@dataclass(eq=False)
class Entry:
    id: int
    collection: str
    content: str
    context: dict
    category: str | None
    session_id: str | None
    accessed_at: datetime
    confidence: float
    data: object = None
    status: str = "active"
    reason: str | None = None
    keeper: "Entry | None" = None
    times_seen: int = 1
    history: list = field(default_factory=lambda: ["created"])

    def covers(self, other):
        (claim, cause), (other_claim, other_cause) = TEXTS[self.content], TEXTS[other.content]
        return (
            bool(self.category and other.category)
            and (self.collection, self.context) == (other.collection, other.context)
            and claim == other_claim
            and other_cause in (None, cause)
        )

    def become(self, action, status, *, reason=None, keeper=None):
        self.history.append(action)
        self.status, self.reason, self.keeper = status, reason, keeper


@dataclass(eq=False)
class Episode:
    id: str
    collection: str
    entries: list = field(default_factory=list)
    ending: dict | None = None


@dataclass(eq=False)
class Model:
    entries: list = field(default_factory=list)
    episodes: list = field(default_factory=list)
    decayed_at: dict = field(default_factory=dict)
    purged: int = 0

    def active(self, collection):
        return [e for e in self.entries if e.status == "active" and e.collection == collection]

    def by_id(self, memory_id):
        (entry,) = (entry for entry in self.entries if entry.id == memory_id)
        return entry

    def replay(self, episode):
        shown = {entry for entry in self.entries if entry.status != "forgotten"}
        return [entry.id for entry in episode.entries if entry in shown]

    def release(self, keeper):
        for entry in self.entries:
            if entry.keeper is keeper:
                entry.become("unmerged", "active")

    def purge(self, keeper):
        self.entries.remove(keeper)
        self.purged += 1
        for entry in [entry for entry in self.entries if entry.keeper is keeper]:
            self.purge(entry)

    def confidence(self, entry):
        idle = self.decayed_at.get(entry.collection, entry.accessed_at) - entry.accessed_at
        floor = min(0.5, entry.confidence) if entry.category == "constraint" else 0
        return max(floor, entry.confidence * 0.99 ** max(0, idle.days))
