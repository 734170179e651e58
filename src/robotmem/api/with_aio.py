"""The attribute `aio`, without the cost of importing asyncio before it is used."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from robotmem.api.aio import Awaiting


class WithAio:
    @property
    def aio(self) -> "Awaiting":
        """The same calls for asyncio: `await memory.aio.recall(...)` runs in a worker thread."""
        from robotmem.api.aio import Awaiting

        return Awaiting(self)
