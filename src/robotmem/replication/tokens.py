"""How two stores know what the other has.

A transfer ends by giving both stores one new token, the sender with its cursor. Whoever holds a
token has had all that any other holder had at its cursor. That stays true of a file's copy and of a
restored backup, which a store's name or UUID would not tell from the original. Two stores with no
token in common compare everything.
"""

import uuid
from collections.abc import Mapping
from typing import TypeAlias

from robotmem.storage.sql.connection import Cursor

# The oldest first.
Tokens: TypeAlias = Mapping[str, Cursor | None]

# Marks the target of a copy until that is whole, so that it may be run again.
UNFINISHED = "unfinished copy of "
_LIGHT = "without payloads "


def new_token(payloads: bool) -> str:
    return _LIGHT * (not payloads) + str(uuid.uuid4())


def sent_until(
    sender: Tokens, receiver: Tokens | None = None, payloads: bool = True
) -> Cursor | None:
    """How much of `sender` the receiver has had, or without one, any other store."""
    usable = _usable(sender, sender if receiver is None else receiver, payloads)
    return sender[usable[-1]] if usable else None


def outdone(sender: Tokens, receiver: Tokens, payloads: bool) -> set[str]:
    """Those that say no more of the sender than a new token will."""
    usable = _usable(sender, receiver, payloads=False)
    return {token for token in usable if payloads or token.startswith(_LIGHT)}


def _usable(sender: Tokens, receiver: Tokens, payloads: bool) -> list[str]:
    unfit = (UNFINISHED, _LIGHT) if payloads else UNFINISHED
    shared = [token for token in sender if token in receiver and not token.startswith(unfit)]
    return [token for token in shared if sender[token] is not None]
