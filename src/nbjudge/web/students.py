"""A student's pages. Each takes the student from the link, and from nowhere else."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from markupsafe import Markup
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, links
from nbjudge.gradebook.database import reading
from nbjudge.intake import folders
from nbjudge.model.marks import Standing
from nbjudge.web import held, replies, uploads
from nbjudge.web.attempts import StudentAttempts, check, receipt, require_modules
from nbjudge.web.feedback import Renderer
from nbjudge.web.grading import WRITERS, Grading
from nbjudge.web.guards import Allowance
from nbjudge.web.replies import Refusal, wants_json
from nbjudge.web.site import Edition, Site

T = TypeVar("T")
PATIENCE = 2.0  # seconds for which a reply to an upload waits for the marks
HURRY = 2.0  # seconds for which an upload waits for the gradebook, before it is stored unchecked


class StudentPages:
    def __init__(self, site: Site, grading: Grading, renderer: Renderer, base: str) -> None:
        self._site, self._grading, self._renderer, self._base = site, grading, renderer, base
        self._allowances: dict[str, Allowance] = defaultdict(Allowance)  # by the link's hash
        self._busy_until = 0.0  # the gradebook has just kept an upload waiting
        self._writers = ThreadPoolExecutor(WRITERS)  # the usual threads may all wait for a lock

    def routes(self) -> list[Route]:
        link = f"{self._base}/s/{{secret}}"
        return [
            Route(link, self.home),
            Route(link + "/", self.home),
            Route(link + "/{name}", self.assignment),
            Route(link + "/{name}", self.hand_in, methods=["POST"]),
            Route(link + "/{name}/release", self.release),
            Route(link + "/{name}/{place}", self.attempt),
        ]

    async def _admit(self, request: Request) -> tuple[str, Allowance, list[Edition]]:
        """With the open assignments, or only the one that the address names."""
        key = links.hashed(request.path_params["secret"])
        if key in self._allowances:  # before the gradebook is asked, so that a flood costs little
            self._allowances[key].requests.spend()
        student, editions = await asyncio.to_thread(self._look_up, request)
        return student, self._allowances[key], editions

    def _home(self, secret: str) -> str:
        return f"{self._base}/s/{secret}"

    def _look_up(self, request: Request) -> tuple[str, list[Edition]]:
        secret, name = request.path_params["secret"], request.path_params.get("name")
        course = self._site.course()
        with reading(course) as connection:
            student = links.find_student(connection, secret)
        if student is None or student in course.excluded:
            raise Refusal.not_found()
        request.state.home = self._home(secret)
        names = [each for each in self._site.open() if name in (None, each)]
        editions = []
        for each in names:
            # One assignment that cannot be loaded must not hide the others.
            with contextlib.suppress(*([] if name else [CannotRun])):
                editions.append(self._site.edition(each))
        editions = [edition for edition in editions if edition.assignment.notebooks]
        if name is not None and not editions:
            raise Refusal.not_found()
        if editions:
            request.state.language = editions[0].language
        return student, editions

    async def _history(
        self, student: str, allowance: Allowance, edition: Edition
    ) -> StudentAttempts:
        async with allowance.turn:
            history = await asyncio.to_thread(StudentAttempts, edition, student)
        if history.waits:  # it may have come by another way than an upload
            self._grading.ask(edition.name, history.owner)
        return history

    async def home(self, request: Request) -> Response:
        student, allowance, editions = await self._admit(request)
        histories = [await self._history(student, allowance, edition) for edition in editions]
        if wants_json(request):
            return JSONResponse({h.edition.name: _summary(h, h.standing) for h in histories})
        return _overview(request, histories)

    async def assignment(self, request: Request) -> Response:
        student, allowance, [edition] = await self._admit(request)
        history = await self._history(student, allowance, edition)
        if wants_json(request):
            return self._json(request, history, (history.uploads or (history.standing,))[-1])
        return _overview(request, [history])

    async def release(self, request: Request) -> Response:
        _, allowance, [edition] = await self._admit(request)
        async with allowance.turn:
            return replies.download(*await asyncio.to_thread(lambda: edition.release))

    async def hand_in(self, request: Request) -> Response:
        secret, name = request.path_params["secret"], request.path_params["name"]
        if known := self._site.remembered(secret, name):
            (student, edition), allowance = known, self._allowances[links.hashed(secret)]
            request.state.home, request.state.language = self._home(secret), edition.language
            allowance.requests.spend()
        else:
            student, allowance, [edition] = await self._admit(request)
        allowance.uploads.spend()
        async with uploads.receive(request, edition.plan.limits.notebook_mb) as form:
            arrived, now = time.monotonic(), calendar.now()
            async with allowance.arrival, self._grading.arriving():
                files = await self._write(lambda: {n: f.file.read() for n, f in form.items()})
                history = await self._checked(request, student)
                if not (same := history and check(history, files, now)):
                    await self._write(partial(_store, edition, student, files, now))
        owner = history.owner if history else student
        grading = self._grading.ask(name, owner, retry=True)
        address = f"{_address(request, edition)}/{same.place if same else receipt(now)}"
        if not history or self._grading.is_crowded:
            # With no time to see whether an earlier upload was refused.
            number = same.attempt if same else history.standing.attempts + 1 if history else None
            if wants_json(request):
                return self._waiting(address, number)
            values = {"edition": edition, "number": number, "home": request.state.home}
            response = replies.page("waiting.html", edition.language, 202, time=None, **values)
            response.headers["Refresh"] = f"{self._grading.pause}; url={address}"
            return response
        await asyncio.wait([grading], timeout=max(0, arrived + PATIENCE - time.monotonic()))
        if not wants_json(request):
            return RedirectResponse(address + "?again=1" * bool(same), 303)
        edition = await asyncio.to_thread(self._site.edition, name)
        history = await self._history(student, allowance, edition)
        upload = history.upload(same.place if same else receipt(now))
        return self._json(
            request, history, replace(upload, same_as=upload.attempt) if same else upload
        )

    async def _write(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writers, work)

    async def _checked(self, request: Request, student: str) -> StudentAttempts | None:
        """None if the gradebook is busy. The limits are then applied once it can be written."""

        def look() -> StudentAttempts:
            return StudentAttempts(self._look_up(request)[1][0], student)

        if time.monotonic() < self._busy_until:
            return None
        try:
            return await asyncio.wait_for(asyncio.to_thread(look), HURRY)
        except (TimeoutError, CannotRun):
            self._busy_until = time.monotonic() + HURRY
            return None

    async def attempt(self, request: Request) -> Response:
        student, allowance, [edition] = await self._admit(request)
        history = await self._history(student, allowance, edition)
        upload = history.upload(request.path_params["place"])
        if wants_json(request):
            return self._json(request, history, upload)
        same = upload.same_as or (upload.attempt if "again" in request.query_params else 0)
        values = {"history": history, "upload": upload, "home": request.state.home, "same": same}
        if upload.waiting:
            about = {"edition": edition, "number": upload.attempt, "time": upload.handed_in}
            response = replies.page("waiting.html", edition.language, 202, **about, **values)
            response.headers["Refresh"] = str(self._grading.pause)
            return response
        if upload.unreadable and upload.score is None:
            return _overview(request, [history], refused=upload)
        if history.is_held and upload.score is not None:
            checks = list(held.checks(edition, upload))
            return replies.page("held.html", edition.language, checks=checks, **values)
        notebook = request.query_params.get("notebook") or next(iter(edition.outlines))
        if notebook not in edition.outlines:
            raise Refusal.not_found()
        top = replies.render("attempt_bar.html", edition.language, notebook=notebook, **values)
        async with allowance.turn:
            return await self._renderer.page(
                edition.name, history.owner, upload, notebook, Markup(top)
            )

    def _json(self, request: Request, history: StudentAttempts, upload: Standing) -> Response:
        if upload.waiting:
            address = f"{_address(request, history.edition)}/{upload.place}"
            return self._waiting(address, upload.attempt)
        refused = upload.unreadable and upload.score is None
        return JSONResponse(_summary(history, upload), 422 if refused else 200)

    def _waiting(self, address: str, attempt: int | None) -> Response:
        headers = {"Location": address, "Retry-After": str(self._grading.pause)}
        return JSONResponse({"status": "waiting", "attempt": attempt}, 202, headers)


def _store(edition: Edition, student: str, files: dict[str, bytes], now: datetime) -> None:
    require_modules(edition, files)
    folders.receive(edition.course.layout, edition.name, student, files, now)
    edition.standings.changed([student])


def _address(request: Request, edition: Edition) -> str:
    return f"{request.state.home}/{quote(edition.name, safe='')}"


def _overview(
    request: Request, histories: list[StudentAttempts], refused: Standing | None = None
) -> Response:
    now = calendar.now().replace(tzinfo=UTC)

    def urgency(history: StudentAttempts) -> tuple[int, float]:
        """What is due next, then what has no deadline, then the most recently due."""
        due = history.standing.due
        return (1, 0) if due is None else (0 if due > now else 2, abs((due - now).total_seconds()))

    return replies.page(
        "student.html",
        replies.language_for(request),
        422 if refused else 200,
        histories=sorted(histories, key=urgency),
        refused=refused,
        now=now,
        home=request.state.home,
        address=partial(_address, request),
    )


def _summary(history: StudentAttempts, upload: Standing) -> dict[str, object]:
    """All that JSON tells a student."""
    told: dict[str, object] = {"attempt": upload.attempt, "attempts_left": history.left}
    if upload.waiting:
        return {"status": "waiting", **told}
    if upload.score is None and (cause := history.cause(upload)):
        told["error"] = history.edition.say(cause)
    if upload.same_as:
        told["same_as"] = upload.same_as
    if history.is_held:
        visible = {check.name: check.verdict for check in held.checks(history.edition, upload)}
        status = "held" if upload.score is not None else upload.status.value
        unknown = dict.fromkeys(("score", "bonus", "penalty", "counts", "counted_score"))
        return {"status": status, **unknown, "tasks": {}, "visible": visible, **told}
    return {
        "status": upload.status.value,
        "score": upload.score,
        "bonus": upload.bonus,
        "penalty": upload.penalty,
        "tasks": upload.tasks,
        "counts": upload.counts,
        "counted_score": history.standing.score,
        **told,
    }
