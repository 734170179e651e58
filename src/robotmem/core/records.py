"""What a store holds."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from typing_extensions import dataclass_transform

from robotmem.core.documents import Document
from robotmem.core.payloads import Payload
from robotmem.core.times import Stamp

Record = TypeVar("Record")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[Record]) -> type[Record]:
    """mypy holds it to that. `dataclass(frozen=True)` would take four times as long to make one."""
    return dataclass(cls, slots=True, unsafe_hash=True)


# Never consolidated, and never decayed far.
PROTECTED_CATEGORIES = ("constraint", "postmortem", "gotcha")

PerceptionType: TypeAlias = Literal["visual", "tactile", "auditory", "proprioceptive", "procedural"]
Status: TypeAlias = Literal["active", "merged", "forgotten"]
Action: TypeAlias = Literal["created", "updated", "forgotten", "restored", "merged", "unmerged"]
# The state of a lesson that another store learned too, and the event that leads to it.
Twin: TypeAlias = Literal["twin"]
# An event that puts an earlier value of a key on record, and changes nothing.
Noted: TypeAlias = Literal["noted"]
_TWIN_REASON = "the same lesson was learned earlier in another store"


def shown(state: Any, reason: str | None) -> tuple[Any, str | None]:
    """A status or action, and its reason, as results and exports have them."""
    return ("merged", _TWIN_REASON) if state == "twin" else (state, reason)


def as_stored(state: Any, reason: str | None) -> tuple[Any, str | None]:
    return ("twin", None) if state == "merged" and reason else (state, reason)


@frozen
class Version:
    """The part of a memory that `update` replaces. `confidence` is before decay.

    `chosen` is for `core.labels`. `value` tells the values of a key apart, and is else empty.
    `replaces` has the UUIDs of the memories that a caller said this one replaces.
    """

    content: str
    context: Document
    category: str | None
    tags: tuple[str, ...]
    confidence: float
    chosen: tuple[str, ...] | None = None
    value: str = ""
    replaces: tuple[str, ...] = ()

    @property
    def protected(self) -> bool:
        return self.category in PROTECTED_CATEGORIES


@frozen
class Memory:
    """`uuid` names it everywhere, `id` in one store, and `id` is 0 until it is stored."""

    uuid: str
    collection: str
    perception_type: PerceptionType | None
    version: Version
    metadata: Document
    session_id: str | None
    position: int
    created_at: int
    updated_at: int
    accessed_at: int
    status: Status | Twin = "active"
    reason: str | None = None
    merged_into: str | None = None
    times_seen: int = 1
    id: int = 0
    last_seen: int = 0
    key: str | None = None
    # The `value` that it was created with.
    first_value: str = ""

    @property
    def type(self) -> Literal["fact", "perception"]:
        return "fact" if self.perception_type is None else "perception"


@frozen
class Event:
    """One step in a memory's history, with the version that the memory had after it.

    `at` orders it after all that its writer knew. `dated` is what the writer's clock said, or None
    for a consequence of other events.
    """

    uuid: str
    action: Action | Twin | Noted
    at: int
    version: Version
    reason: str | None = None
    merged_into: str | None = None
    dated: int | None = None


@frozen
class Sighting:
    """A lesson learned again. The first sighting is the memory itself.

    It is evidence for the memory, and counts in `times_seen`, while its `value` is the version's.
    """

    uuid: str
    session_id: str | None
    position: int
    at: int
    value: str = ""


@frozen
class Ending:
    """`result` names related memories by UUID, so it holds no text that a purge must remove."""

    at: int
    outcome_score: float | None
    decay_rate: float
    result: Document
    rate_set_at: int = 0


@frozen
class Session:
    """`id` names it everywhere, `key` in one store."""

    id: str
    collection: str
    context: Document
    started_at: int
    ending: Ending | None = None
    key: int = 0
    # When `update_session` last set each of the two.
    context_stamp: Stamp = (0, 0)
    score_stamp: Stamp = (0, 0)
    # And when it last set each key of the context as a label, if that was later. In order of key.
    label_stamps: tuple[tuple[str, Stamp], ...] = ()


@frozen
class Model:
    name: str
    dimension: int


@frozen
class Dossier:
    """Everything about one memory, as it travels between stores."""

    memory: Memory
    events: tuple[Event, ...]
    sightings: tuple[Sighting, ...]
    payload: Payload | None
    vector: bytes | None
    model: Model | None
    earlier_accesses: tuple[int, ...] = ()
    # False if it leaves out history or payload that the receiver was sent before. Its events
    # then begin with the creation, or with an update that the receiver has.
    is_whole: bool = True
    # A `Derived`, where it comes from a store with this code's rules. Deriving is slow.
    derived: Any = None


@frozen
class Purged:
    uuid: str


Item: TypeAlias = Session | Dossier | Purged
