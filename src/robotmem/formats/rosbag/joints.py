"""`JointState` messages as series with a column for each joint."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document

_MEASURES = ("position", "velocity", "effort")
# More names than this are not those of one robot's joints.
_MOST_JOINTS = 512


def by_joint(fields: Document) -> tuple[Document, dict[str, list[str]]]:
    """With the names of the columns. Arms and grippers often publish apart on one topic."""
    names: list[list[str]] = fields["name"]
    if all(each == names[0] for each in names):
        return fields, dict.fromkeys(_MEASURES, names[0])
    # Sorted, so that the columns do not depend on who spoke first.
    joints = sorted({name for each in names for name in each})
    if len(joints) > _MOST_JOINTS or any(len(set(each)) < len(each) for each in names):
        return fields, {}
    aligned = {
        measure: _held(fields[measure], names, joints)
        for measure in _MEASURES
        if any(map(len, fields[measure]))
        and all(
            len(row) in (0, len(each)) for row, each in zip(fields[measure], names, strict=True)
        )
    }
    return fields | aligned, dict.fromkeys(aligned, joints)


def _held(rows: Sequence[Any], names: list[list[str]], joints: list[str]) -> NDArray[np.float64]:
    """Each joint's latest value as of each message, and NaN before its first."""
    column_of = {joint: column for column, joint in enumerate(joints)}
    table, latest = np.empty((len(rows), len(joints))), np.full(len(joints), np.nan)
    for step, (row, each) in enumerate(zip(rows, names, strict=True)):
        if len(row):
            latest[[column_of[name] for name in each]] = row
        table[step] = latest
    return table
