"""`memory.aio`: any call of a store, an episode or a recorder, made in a worker thread."""

import asyncio
from collections.abc import Callable, Generator
from functools import partial, wraps
from typing import Any

# What these return is entered, and has calls of its own.
_OPENERS = ("session", "recorder")


class Awaiting:
    """Its target with every call awaitable. Other attributes are the target's own."""

    def __init__(self, target: object) -> None:
        vars(self)["_target"] = target

    def __repr__(self) -> str:
        return f"{self._target!r}.aio"

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._target) if not name.startswith("_")]

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._target, name)
        if not callable(found):
            return found
        if name in _OPENERS:
            return wraps(found)(lambda *args, **kwargs: _Opening(partial(found, *args, **kwargs)))

        @wraps(found)
        async def call(*args: Any, **kwargs: Any) -> Any:
            return await asyncio.to_thread(found, *args, **kwargs)

        return call

    async def __aenter__(self) -> "Awaiting":
        return self

    async def __aexit__(self, *error: object) -> None:
        # Shielded, or a cancelled task would drop the call while it waits for a free thread.
        await asyncio.shield(asyncio.to_thread(self._target.__exit__, *error))


class _Opening:
    """For `async with`, or for `await` if the caller will end it."""

    def __init__(self, open_: Callable[[], object]) -> None:
        self._open = open_

    def __await__(self) -> Generator[Any, None, Awaiting]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Awaiting:
        opening = asyncio.ensure_future(asyncio.to_thread(self._open))
        try:
            self._opened = Awaiting(await asyncio.shield(opening))
        except asyncio.CancelledError:
            # A thread cannot be stopped, and nobody else could end the session that it starts.
            await Awaiting(await opening).__aexit__(None, None, None)
            raise
        return self._opened

    async def __aexit__(self, *error: object) -> None:
        await self._opened.__aexit__(*error)
