"""Records that never change, for where many are made in one call."""

from dataclasses import dataclass, field
from typing import TypeVar

from typing_extensions import dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[Record]) -> type[Record]:
    """mypy holds it to that. `dataclass(frozen=True)` would take four times as long to make one."""
    return dataclass(cls, slots=True, unsafe_hash=True)
