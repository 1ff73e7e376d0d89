"""Gives each cell a running asyncio event loop, as ipykernel does."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class _Deferred(asyncio.SelectorEventLoop):
    """Set up on first use, since a loop holds descriptors and few notebooks need one."""

    def __init__(self) -> None:
        self.is_used = False

    def __getattr__(self, name: str) -> Any:
        if self.is_used:
            raise AttributeError(name)
        self.is_used = True
        super().__init__()
        return getattr(self, name)

    def __del__(self, *_: Any) -> None:
        pass


class EventLoop:
    def __init__(self) -> None:
        self._loop = _Deferred()

    @property
    def is_used(self) -> bool:
        return self._loop.is_used

    def enter(self) -> None:
        asyncio.events._set_running_loop(self._loop)

    def leave(self) -> None:
        """Between two cells the tasks that are ready get their turn."""
        if self._loop.is_used and not self._loop.is_closed():
            self(asyncio.sleep(0.001))

    def __call__(self, cell: Coroutine[Any, Any, Any]) -> Any:
        """Run a cell that has `await` at its top level."""
        asyncio.events._set_running_loop(None)
        try:
            return self._loop.run_until_complete(cell)
        finally:
            self.enter()
