"""A student's pages. Each takes the student from the link, and from nowhere else."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import TypeVar

from markupsafe import Markup
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar
from nbjudge.intake import folders
from nbjudge.model.marks import Standing
from nbjudge.model.notes import Kind, Note, note
from nbjudge.web import cautions, corrections, held, replies, uploads
from nbjudge.web.attempts import StudentAttempts, check, receipt, require_modules
from nbjudge.web.doors import StudentDoor, address, is_at_desk
from nbjudge.web.feedback import Renderer
from nbjudge.web.grading import WRITERS, Grading
from nbjudge.web.guards import Allowance
from nbjudge.web.rehearsals import Rehearsal, Rehearsals
from nbjudge.web.replies import Refusal, wants_json
from nbjudge.web.site import Edition, Site

T = TypeVar("T")
PATIENCE = 2.0  # seconds for which a reply to an upload waits for the marks
HURRY = 2.0  # seconds for which an upload waits for the gradebook, before it is stored unchecked
NOT_ACCEPTED = note("This upload was not accepted, and used no attempt.")


class StudentPages:
    def __init__(
        self,
        door: StudentDoor,
        site: Site,
        grading: Grading,
        rehearsals: Rehearsals,
        renderer: Renderer,
    ) -> None:
        self._door, self._site, self._renderer = door, site, renderer
        self._grading, self._rehearsals = grading, rehearsals
        self._busy_until = 0.0  # the gradebook has just kept an upload waiting
        self._writers = ThreadPoolExecutor(WRITERS)  # the usual threads may all wait for a lock

    def routes(self) -> list[Route]:
        link = self._door.link
        routes = [
            Route(link, self.home),
            Route(link + "/", self.home),
            Route(link + "/{name}", self.assignment),
            Route(link + "/{name}/release", self.release),
        ]
        for root in (link, self._door.desk):
            routes += [
                Route(root + "/{name}", self.hand_in, methods=["POST"]),
                Route(root + "/{name}/check", self.check, methods=["POST"]),
                Route(root + "/{name}/{place}", self.attempt),
            ]
        return routes

    async def _history(
        self, student: str, allowance: Allowance, edition: Edition
    ) -> StudentAttempts:
        async with allowance.turn:
            history = await asyncio.to_thread(StudentAttempts, edition, student)
        if history.waits:  # it may have come by another way than an upload
            self._grading.ask(edition.name, history.owner)
        return history

    async def home(self, request: Request) -> Response:
        student, allowance, editions = await self._door.admit(request)
        histories = [await self._history(student, allowance, edition) for edition in editions]
        if wants_json(request):
            return JSONResponse({h.edition.name: _summary(h, h.standing) for h in histories})
        return await asyncio.to_thread(_overview, request, histories)

    async def assignment(self, request: Request) -> Response:
        student, allowance, [edition] = await self._door.admit(request)
        history = await self._history(student, allowance, edition)
        if wants_json(request):
            return self._json(request, history, (history.uploads or (history.standing,))[-1])
        return await asyncio.to_thread(_overview, request, [history])

    async def release(self, request: Request) -> Response:
        _, allowance, [edition] = await self._door.admit(request)
        async with allowance.turn:
            await asyncio.to_thread(corrections.of, edition)
            return replies.download(*await asyncio.to_thread(lambda: edition.release))

    async def check(self, request: Request) -> Response:
        """What the student should know before they hand these files in. Nothing is kept."""
        student, allowance, [edition] = await self._door.admit(request)
        async with (
            allowance.rehearsing,
            uploads.receive(request, edition.plan.limits.notebook_mb) as form,
        ):
            files = await self._write(lambda: {n: f.file.read() for n, f in form.items()})
            history = await self._history(student, allowance, edition)
            if await self._write(partial(check, history, files, calendar.now())):
                return JSONResponse({"agreed": ""})  # the same files use no attempt
            await self._write(partial(require_modules, edition, files))
            rehearsal = None
            if (spare := cautions.seconds_to_spare(history, calendar.now())) > 0:
                run = asyncio.shield(self._rehearsal(allowance, edition, files))
                try:
                    rehearsal = await asyncio.wait_for(run, spare)
                except TimeoutError:
                    spare = 0
        return await asyncio.to_thread(_cautions, history, rehearsal, spare > 0)

    async def _rehearsal(
        self, allowance: Allowance, edition: Edition, files: dict[str, bytes]
    ) -> Rehearsal | None:
        """Real hand-ins come first."""
        try:
            allowance.rehearsals.spend()
        except Refusal:
            return None
        return None if self._grading.is_crowded else await self._rehearsals.run(edition.plan, files)

    async def hand_in(self, request: Request) -> Response:
        """Our pages send `agreed`, with the cautions that the student has seen. curl does not."""
        student, allowance, [edition] = await self._door.admit_upload(request)
        name, agreed = edition.name, request.query_params.get("agreed")
        allowance.uploads.spend()
        async with uploads.receive(request, edition.plan.limits.notebook_mb) as form:
            arrived, now = time.monotonic(), calendar.now()
            async with allowance.arrival, self._grading.arriving():
                files = await self._write(lambda: {n: f.file.read() for n, f in form.items()})
                history = await self._checked(request, student)
                if not (same := history and check(history, files, now)):
                    if history and agreed is not None and (stop := _ask(request, history, now)):
                        return stop
                    await self._write(partial(_store, edition, student, files, now))
        owner = history.owner if history else student
        grading = self._grading.ask(name, owner, retry=True)
        where = f"{address(request, edition)}/{same.place if same else receipt(now)}"
        is_hurried = not history or self._grading.is_crowded
        if not is_hurried:
            await asyncio.wait([grading], timeout=max(0, arrived + PATIENCE - time.monotonic()))
        if agreed is not None and wants_json(request):
            return JSONResponse({"address": where + "?again=1" * bool(same)})
        if is_hurried:
            # With no time to see whether an earlier upload was refused.
            number = same.attempt if same else history.standing.attempts + 1 if history else None
            if wants_json(request):
                return self._waiting(where, number)
            values = {"edition": edition, "number": number, "home": request.state.home}
            response = replies.page("waiting.html", edition.language, 202, time=None, **values)
            response.headers["Refresh"] = f"{self._grading.pause}; url={where}"
            return response
        if not wants_json(request):
            return RedirectResponse(where + "?again=1" * bool(same), 303)
        edition = await asyncio.to_thread(self._site.edition, name)
        history = await self._history(student, allowance, edition)
        upload = history.upload(same.place if same else receipt(now))
        if same and not upload.unreadable:  # which has no number of its own
            upload = replace(upload, same_as=upload.attempt)
        return self._json(request, history, upload)

    async def _write(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writers, work)

    async def _checked(self, request: Request, student: str) -> StudentAttempts | None:
        """None if the gradebook is busy. The limits are then applied once it can be written."""

        def look() -> StudentAttempts:
            return StudentAttempts(self._door.look_up(request)[1][0], student)

        if time.monotonic() < self._busy_until:
            return None
        try:
            return await asyncio.wait_for(asyncio.to_thread(look), HURRY)
        except (TimeoutError, CannotRun):
            self._busy_until = time.monotonic() + HURRY
            return None

    async def attempt(self, request: Request) -> Response:
        student, allowance, [edition] = await self._door.admit(request)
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
            if is_at_desk(request):
                cause = edition.say(upload.result.problem) if upload.result.problem else ""
                raise Refusal(422, f"{edition.say(NOT_ACCEPTED)} {cause}")
            return await asyncio.to_thread(_overview, request, [history], upload)
        if history.is_held and upload.score is not None:
            checks = list(held.checks(edition, upload))
            values["missing"] = cautions.about_missing(upload.result)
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
            where = f"{address(request, history.edition)}/{upload.place}"
            return self._waiting(where, upload.attempt)
        refused = upload.unreadable and upload.score is None
        return JSONResponse(_summary(history, upload), 422 if refused else 200)

    def _waiting(self, where: str, attempt: int | None) -> Response:
        headers = {"Location": where, "Retry-After": str(self._grading.pause)}
        return JSONResponse({"status": "waiting", "attempt": attempt}, 202, headers)


def _store(edition: Edition, student: str, files: dict[str, bytes], now: datetime) -> None:
    require_modules(edition, files)
    folders.receive(edition.course.layout, edition.name, student, files, now)
    edition.standings.changed([student])


def _cautions(history: StudentAttempts, rehearsal: Rehearsal | None, has_time: bool) -> Response:
    """With no `html` there is nothing to say, and the page hands the files in at once."""
    problem = rehearsal.result.problem if rehearsal else None
    if rehearsal and (rehearsal.result.untouched or (problem and problem.kind is Kind.REMARK)):
        return JSONResponse({"agreed": ",".join(cautions.ALL)})  # it will be refused at no cost
    is_unchecked = bool(problem and problem.kind is Kind.FAULT) if rehearsal else has_time
    about_attempt = cautions.about_attempt(history, calendar.now())
    failures = (
        list(cautions.failures(history.edition, rehearsal)) if rehearsal and not problem else []
    )
    missing = cautions.about_missing(rehearsal.result) if rehearsal else None
    if not (about_attempt or failures or missing or problem or is_unchecked):
        return JSONResponse({"agreed": ""})
    return _asking(
        history,
        about_attempt,
        problem=None if is_unchecked else problem,
        is_unchecked=is_unchecked,
        missing=missing,
        failures=failures,
        about_files=rehearsal.result.notes if rehearsal else (),
        has_passed=bool(rehearsal and rehearsal.telling and not missing),
    )


def _ask(request: Request, history: StudentAttempts, moment: datetime) -> Response | None:
    """The deadline may have passed, or a team-mate used an attempt, since the student was asked."""
    about_attempt = cautions.about_attempt(history, moment)
    if about_attempt.keys() <= set(request.query_params["agreed"].split(",")):
        return None
    if wants_json(request):
        return _asking(history, about_attempt, 409)
    notes = [*chain(*about_attempt.values()), note("Nothing was handed in. To go on, try again.")]
    raise Refusal(409, " ".join(map(history.edition.say, notes)))


def _asking(
    history: StudentAttempts, about: dict[str, list[Note]], status: int = 200, **checks: object
) -> Response:
    html = replies.render("cautions.html", history.edition.language, cautions=about, checks=checks)
    return JSONResponse({"agreed": ",".join(about), "html": html}, status)


def _overview(
    request: Request, histories: list[StudentAttempts], refused: Standing | None = None
) -> Response:
    now = calendar.now().replace(tzinfo=UTC)

    def urgency(history: StudentAttempts) -> tuple[int, float]:
        """What is due next, then what has no deadline, then the most recently due."""
        due = history.standing.due
        return (1, 0) if due is None else (0 if due > now else 2, abs((due - now).total_seconds()))

    def card(history: StudentAttempts) -> Markup:
        edition = history.edition
        values = {
            "address": address(request, edition),
            "cautions": cautions.about_attempt(history, calendar.now()),
            "corrections": corrections.of(edition),
            "refused": refused,
        }
        return Markup(replies.render("card.html", edition.language, history=history, **values))

    return replies.page(
        "student.html",
        replies.language_for(request),
        422 if refused else 200,
        student=histories[0].standing.student if histories else None,
        cards=[card(history) for history in sorted(histories, key=urgency)],
        home=request.state.home,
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
