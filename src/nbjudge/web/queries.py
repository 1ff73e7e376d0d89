"""The page on which a student asks about a mark, and reads the reply."""

import asyncio
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nbjudge.course import queries
from nbjudge.course.writing import writing
from nbjudge.errors import CannotRun
from nbjudge.model.marks import Standing
from nbjudge.model.notes import note
from nbjudge.web import replies
from nbjudge.web.attempts import StudentAttempts
from nbjudge.web.doors import StudentDoor, address
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition, log
from nbjudge.web.staff import read_form

LONGEST = 1000  # characters


def routes(door: StudentDoor) -> list[Route]:
    """Only behind the student's own link, since code in a notebook can read a desk's address."""

    async def endpoint(request: Request) -> Response:
        student, allowance, [edition] = await door.admit(request)
        form = await read_form(request) if request.method == "POST" else None
        async with allowance.turn:
            return await asyncio.to_thread(_answer, request, edition, student, form)

    return [Route(door.link + "/{name}/{place}/queries", endpoint, methods=["GET", "POST"])]


def _answer(
    request: Request, edition: Edition, student: str, form: Mapping[str, object] | None
) -> Response:
    history = StudentAttempts(edition, student)
    if history.is_held:
        raise Refusal.not_found()
    upload, refusal = history.upload(request.path_params["place"]), None
    here = f"{address(request, edition)}/{upload.place}"
    label, text = (str((form or {}).get(name, "")) for name in ("task", "text"))
    if form is not None:
        try:
            _ask(edition, student, upload, label, text.replace("\r\n", "\n").strip())
            return RedirectResponse(f"{here}/queries", 303)
        except Refusal as error:
            refusal = error
    waiting = {(query.notebook, query.task) for query in history.standing.open_queries}
    tasks = edition.assignment.tasks if _takes_queries(edition, upload) else []
    return replies.page(
        "queries.html",
        edition.language,
        refusal.status if refusal else 200,
        history=history,
        upload=upload,
        back=here,
        tasks=[task for task in tasks if (task.notebook, task.name) not in waiting],
        title=edition.task_title,
        chosen=label,
        text=text,
        longest=LONGEST,
        cause=refusal.text(edition.language) if refusal else "",
    )


def _takes_queries(edition: Edition, upload: Standing) -> bool:
    return edition.settings.queries and upload.score is not None


def _ask(edition: Edition, student: str, upload: Standing, label: str, text: str) -> None:
    task = next((task for task in edition.assignment.tasks if task.label == label), None)
    if not _takes_queries(edition, upload):
        raise Refusal(403, note("You cannot ask about this work here. Write to your teacher."))
    if not (task and text):
        raise Refusal(400, note("Choose a task, and write what you want to ask."))
    if len(text) > LONGEST:
        raise Refusal(400, note("Please use at most {longest} characters.", longest=LONGEST))
    try:
        with writing(edition.course, edition.plan, [student]) as book:
            is_taken = queries.ask(book, student, task, upload.place, text)
    except CannotRun as error:
        log.error(error)
        raise Refusal.try_later() from None
    edition.standings.changed([student])
    if not is_taken:
        raise Refusal(409, note("A query about this task still waits for its reply."))
