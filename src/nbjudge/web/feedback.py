"""Draws feedback pages in limited processes, since a student's text may be costly to draw."""

import asyncio
import multiprocessing
import signal
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import NoReturn

import psutil
from markupsafe import Markup
from msgspec.structs import replace
from starlette.responses import Response

from nbjudge.course.forks import follow_parent
from nbjudge.model.assignment import MB
from nbjudge.model.marks import Standing
from nbjudge.reports.feedback import Page
from nbjudge.settings import Course
from nbjudge.web.replies import Refusal, html
from nbjudge.web.site import Site

PROCESSES = 4
CPU_SECONDS, MEMORY_MB = 8, 1024  # for one page
_site: Site


class Renderer:
    """To be made before any thread or socket is, since it forks where it can."""

    def __init__(self) -> None:
        self._pool = _pool("fork" if sys.platform == "linux" else "spawn")
        self._pool.submit(int)  # the first job starts the processes

    async def page(
        self, name: str, owner: str, standing: Standing, notebook: str, top: Markup
    ) -> Response:
        pool, standing = self._pool, replace(standing, history=(), rival=None)
        try:
            text = await asyncio.wrap_future(
                pool.submit(_render, name, owner, standing, notebook, top)
            )
        except BrokenExecutor:
            if pool is self._pool:
                self._pool = _pool("spawn")
            raise Refusal.try_later() from None
        return html(text)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _pool(method: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(PROCESSES, multiprocessing.get_context(method), _start)


def _start() -> None:
    global _site
    follow_parent()
    _site = Site(Course.here())
    if sys.platform == "linux":
        process = psutil.Process()
        most = process.memory_info().data + MEMORY_MB * MB
        process.rlimit(psutil.RLIMIT_DATA, (most, most))
        signal.signal(signal.SIGPROF, _give_up)


class _OutOfTime(BaseException):
    """Not an Exception, which a parser might catch and go on."""


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime


def _allow(seconds: float) -> None:
    if sys.platform == "linux":
        # The signal repeats, because the sanitiser drops an exception that its callback raises.
        signal.setitimer(signal.ITIMER_PROF, seconds, 1)


def _render(name: str, owner: str, standing: Standing, notebook: str, top: Markup) -> str:
    edition = _site.edition(name)
    pages = edition.pages
    try:
        _allow(CPU_SECONDS)
        return pages.render(standing, owner, top)[notebook]
    except (_OutOfTime, MemoryError):
        _allow(0)
        found = next(each for each in edition.assignment.notebooks if each.name == notebook)
        return Page(edition.assignment, found).render(standing, top=top)  # the marks alone
    finally:
        _allow(0)
