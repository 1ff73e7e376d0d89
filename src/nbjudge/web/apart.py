"""Does one long computation in a process of its own, so that the server stays quick."""

import asyncio
import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar

from nbjudge.course.forks import follow_parent

T = TypeVar("T")


async def in_another_process(job: Callable[[], T]) -> T:
    """Raises EOFError if the process ends without a result. If we are cancelled, it is ended."""
    context = multiprocessing.get_context("spawn")  # a fork is unsafe where there are threads
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(job, sender.send), daemon=True)
    try:
        with sender:
            await asyncio.to_thread(process.start)
        result: T = await asyncio.to_thread(receiver.recv)
        return result
    finally:
        if process.is_alive():
            process.kill()


def _run(job: Callable[[], object], send: Callable[[Any], None]) -> None:
    follow_parent()
    send(job())
