"""Puts the pages together, and listens."""

import asyncio
import contextlib
import errno
import gc
import hmac
import ipaddress
import logging
import os
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote, urlsplit

import filelock
import uvicorn
from msgspec import Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from nbjudge.engine.pool import cores
from nbjudge.errors import CannotRun
from nbjudge.gradebook import links
from nbjudge.gradebook.database import transaction
from nbjudge.settings import Course
from nbjudge.web import queries
from nbjudge.web.desks import DeskPages
from nbjudge.web.doors import StudentDoor
from nbjudge.web.feedback import Renderer
from nbjudge.web.graders import GraderPages
from nbjudge.web.grading import TICK, Grading
from nbjudge.web.guards import Guard
from nbjudge.web.marking import MarkingPages
from nbjudge.web.rehearsals import Rehearsals
from nbjudge.web.replies import Refusal
from nbjudge.web.similar import SimilarPages
from nbjudge.web.site import Site, check_settings, log
from nbjudge.web.staff import StaffDoor
from nbjudge.web.students import StudentPages

THREADS = 24


class Address(Struct, frozen=True):
    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None


def run(course: Course, address: Address, jobs: int | None, tell: Callable[[str], None]) -> None:
    """Until it is interrupted."""
    url = course.settings.url
    if not course.layout.assignments(course.layout.release):
        raise CannotRun("Nothing is released here. Run `nbjudge release` in the course's folder.")
    _require_tls(address, url)
    check_settings(course)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the sender is told
    with transaction(course):
        pass  # makes our tables, since the pages only read
    _allow_many_connections()
    gc.freeze()  # so that forked processes go on sharing this one's memory
    with contextlib.closing(Renderer()) as renderer, _alone(course), _listen(address) as listener:
        if url == course.settings.trait_defaults("url"):
            url = _own_url(address, listener)
        site, secret = Site(course), links.new_secret()
        site.remember_links()
        size = jobs or len(cores())
        app = _app(site, size, renderer, url, secret, tell)
        config = uvicorn.Config(
            Guard(app, url),
            access_log=False,  # addresses hold secrets
            log_level="error",
            log_config=None,
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=5,
            ssl_certfile=address.certificate,
            ssl_keyfile=address.key,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise CannotRun(f"The certificate or its key cannot be used: {error}.") from None
        _greet(site, address, listener, url, secret, tell)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _app(
    site: Site, jobs: int, renderer: Renderer, url: str, secret: str, tell: Callable[[str], None]
) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        chores = grading.watch(), _refresh(site), _prepare(site, desks), rehearsals.watch()
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            grading.stop()
            rehearsals.close()

    def is_instructors(offered: str) -> bool:
        return hmac.compare_digest(links.hashed(offered), digest)

    digest, base = links.hashed(secret), unquote(urlsplit(url).path)
    grading, rehearsals = Grading(site, jobs), Rehearsals(jobs + 1)
    students_door = StudentDoor(site, base)
    desks = DeskPages(students_door, site, base, tell)
    door = StaffDoor(site, base, is_instructors)
    app = Starlette(
        routes=[
            *desks.routes(),
            *StudentPages(students_door, site, grading, rehearsals, renderer).routes(),
            *queries.routes(students_door),
            *GraderPages(door, site, grading, renderer).routes(),
            *MarkingPages(door).routes(),
            *SimilarPages(door).routes(),
        ],
        exception_handlers={
            **dict.fromkeys((Refusal, HTTPException, CannotRun, OSError), _refuse),
            Exception: _fail,
        },
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False  # it would build the address from the Host header
    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal.not_found()
    elif not isinstance(error, Refusal):
        log.error(error)
        is_staff = getattr(request.state, "is_staff", False)  # the text may name a hidden file
        error = Refusal(409, str(error)) if is_staff else Refusal.try_later()
    return error.reply(request)


def _fail(request: Request, _: Exception) -> Response:
    """Starlette then raises the error again, so the log gets its traceback."""
    return Refusal.failed().reply(request)


async def _refresh(site: Site) -> None:
    while True:
        await asyncio.sleep(TICK)
        with contextlib.suppress(CannotRun):
            await asyncio.to_thread(site.remember_links)
        for edition in site.loaded():
            with contextlib.suppress(Exception):  # a grader's page will meet it too, and say why
                await asyncio.to_thread(edition.standings.refresh)


async def _prepare(site: Site, desks: DeskPages) -> None:
    """Apart from all else, since the first build downloads for a while."""
    while True:
        with contextlib.suppress(CannotRun, OSError):
            for name in await asyncio.to_thread(site.released):
                await asyncio.to_thread(desks.prepare, name)
        await asyncio.sleep(TICK)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _require_tls(address: Address, url: str) -> None:
    if address.key and not address.certificate:
        raise CannotRun("--key needs --certificate.")
    links_are_safe = url.startswith("https:") or _is_loopback(urlsplit(url).hostname or "")
    if not links_are_safe:
        raise CannotRun(
            f"c.NbJudge.url is {url}, so links would cross the network without TLS, and anyone on "
            "the way could use them. Make it an https:// address."
        )
    if not (_is_loopback(address.host) or address.certificate or url.startswith("https:")):
        raise CannotRun(
            f"Beyond this machine, on {address.host}, the server needs TLS. Pass --certificate and "
            "--key, or put it behind a proxy and set c.NbJudge.url to the proxy's https:// address."
        )


def _alone(course: Course) -> contextlib.AbstractContextManager[object]:
    """Two servers would each count attempts, and hand out answers to mark, by themselves."""
    try:
        return filelock.FileLock(course.layout.root / ".nbjudge.lock.server").acquire(timeout=1)
    except filelock.Timeout:
        raise CannotRun("Another `nbjudge serve` is running on this course.") from None


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family, backlog=2048)
    except OSError as error:
        cause = (
            os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is unknown"
        )
        text = f"Cannot listen on {address.host}, port {address.port}: {cause}."
        if error.errno == errno.EADDRINUSE:
            text += (
                " Stop the program that uses this port, or choose another with --port. If the "
                "links hold the port, change it in c.NbJudge.url too, and run `invite` again."
            )
        raise CannotRun(text) from None


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than a large class at its deadline."""
    if sys.platform == "linux":
        import resource

        usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, min(most, 16_384)), most))


def _own_url(address: Address, listener: socket.socket) -> str:
    host = f"[{address.host}]" if ":" in address.host else address.host
    return f"{'https' if address.certificate else 'http'}://{host}:{listener.getsockname()[1]}"


def _greet(
    site: Site,
    address: Address,
    listener: socket.socket,
    url: str,
    secret: str,
    tell: Callable[[str], None],
) -> None:
    if _writes_to_journal():
        tell("The log gets no link. Make one with `nbjudge invite --instructor NAME`.")
    else:
        tell(f"The instructor's link, until the server stops: {url}/g/{secret}")
    opened = ", ".join(site.open()) or "nothing (see `open` in c.NbJudge.assignments)"
    tell(f"Listening on {_own_url(address, listener)}. Open to students: {opened}.")
    if url.startswith("https:") and not address.certificate:
        tell(f"TLS is left to the proxy at {url}. Let nothing else reach this port.")
    if url != site.course().settings.url:
        tell(f"`nbjudge invite` makes links to {site.course().settings.url}: set c.NbJudge.url.")


def _writes_to_journal() -> bool:
    """systemd names the stream that leads to its log."""
    with contextlib.suppress(OSError, ValueError):
        about = os.fstat(sys.stdout.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{about.st_dev}:{about.st_ino}"
    return False
