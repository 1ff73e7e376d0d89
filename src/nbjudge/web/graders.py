"""Graders' pages: the assignments, the live class report, and one student's work."""

import asyncio
import hashlib
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nbjudge.course import decisions
from nbjudge.course.feedback import executed, executed_by_student
from nbjudge.course.writing import writing
from nbjudge.gradebook import calendar, store, teams
from nbjudge.gradebook.concerns import needs_a_person
from nbjudge.gradebook.database import reading, transaction
from nbjudge.model.assignment import Role
from nbjudge.model.marks import Standing
from nbjudge.platforms.remarks import Remarks
from nbjudge.platforms.teams import report as report_teams
from nbjudge.reports import class_report, transcript
from nbjudge.submission.archives import Member
from nbjudge.web import replies
from nbjudge.web.attempts import StudentAttempts, handed_in_files
from nbjudge.web.feedback import Renderer
from nbjudge.web.grading import Grading
from nbjudge.web.questions import Given, given, own_files, questions
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition, Site
from nbjudge.web.staff import StaffDoor, Visit


class GraderPages:
    def __init__(self, door: StaffDoor, site: Site, grading: Grading, renderer: Renderer) -> None:
        self._door, self._site, self._grading, self._renderer = door, site, grading, renderer
        self._reports: dict[tuple[str, bool], tuple[object, str]] = {}  # with what each was made of

    def routes(self) -> list[Route]:
        route = self._door.route
        return [
            route("", self.home),
            route("/", self.home),
            route("/{name}", self.report),
            route("/{name}/publish", publish, "POST"),
            route("/{name}/student", student),
            route("/{name}/feedback", self.feedback),
            route("/{name}/file", file),
            route("/{name}/notebook", notebook),
            route("/{name}/marks", override, "POST"),
            route("/{name}/flag", flag, "POST"),
            route("/{name}/extend", extend, "POST"),
        ]

    def _troubles(self) -> list[str]:
        troubles = self._grading.workers.troubles().items()
        found = [f"Hand-ins for {name} are kept, but wait. {why}" for name, why in troubles]
        return [*filter(None, [self._site.config_error]), *found]

    def home(self, visit: Visit) -> Response:
        names, opened = self._site.released(), self._site.open()
        return visit.page("grader.html", names=names, opened=opened, troubles=self._troubles())

    def report(self, visit: Visit) -> Response:
        """Its links are relative, so one copy serves every grader."""
        edition, instructor = visit.edition, visit.staff.instructor
        standings, said = edition.standings.get(), Remarks()
        with reading(edition.course) as connection:
            is_released = store.are_marks_released(connection, edition.name)
            report_teams(
                teams.load_sharing(connection, edition.course, edition.name), (), edition.name, said
            )
        values = {
            "edition": edition,
            "published": is_released,
            "is_open": edition.name in self._site.open(),
            "instructor": instructor,
            "troubles": self._troubles() + said.concerns,
        }
        made_of, text = self._reports.get((edition.name, instructor), (None, ""))
        if made_of != (standings, values):
            text = _report(edition, standings, values)
            self._reports[edition.name, instructor] = (standings, values), text
        response = replies.html(text)
        tag = f'"{hashlib.sha256(response.body).hexdigest()}"'
        if visit.request.headers.get("if-none-match") == tag:
            response = Response(status_code=304)
        response.headers["ETag"] = tag
        return response

    async def feedback(self, visit: Visit) -> Response:
        """The student's page, with manual marks whether or not they are released."""
        history = await asyncio.to_thread(_history, visit)
        upload, name = _upload(visit, history), _notebook(visit)
        top = replies.render("grader_bar.html", visit=visit, upload=upload, notebook=name)
        return await self._renderer.page(
            visit.edition.name, history.owner, upload, name, Markup(top)
        )


def _report(edition: Edition, standings: list[Standing], values: dict[str, object]) -> str:
    here = quote(edition.name, safe="")
    contents = class_report.contents(
        edition.assignment,
        standings,
        needs_a_person(edition.assignment, standings),
        executed_by_student(edition.course, edition.name, standings),
        lambda id: f"{here}/student?id={quote(id, safe='')}",
    )
    progress = [(question, question.progress(standings)) for question in questions(edition)]
    return replies.render("class.html", here=here, progress=progress, **contents, **values)


def _history(visit: Visit) -> StudentAttempts:
    id = visit.query("id")
    if all(standing.student.id != id for standing in visit.edition.standings.get()):
        raise Refusal.not_found()
    return StudentAttempts(visit.edition, id, for_grader=True)


def _upload(visit: Visit, history: StudentAttempts) -> Standing:
    place = visit.query("upload")
    return history.upload(place) if place else history.standing


def _notebook(visit: Visit) -> str:
    name = visit.query("notebook") or next(iter(visit.edition.outlines), "")
    if name not in visit.edition.outlines:
        raise Refusal.not_found()
    return name


def student(visit: Visit) -> Response:
    history, edition = _history(visit), visit.edition
    standing = history.standing
    return visit.page(
        "work.html",
        edition=edition,
        history=history,
        standing=standing,
        handed_in=bool(standing.history),
        decision=lambda *key: given(standing.desk, key),
        concerns=needs_a_person(edition.assignment, [standing]),
        files=handed_in_files,
        commented={
            (notebook.name, cell.name)
            for notebook in edition.assignment.notebooks
            for cell in notebook.cells
            if cell.role in (Role.ANSWER, Role.TASK)
        },
    )


def file(visit: Visit) -> Response:
    return send_file(visit, handed_in_files(_upload(visit, _history(visit)).folder))


def send_file(visit: Visit, files: list[Member]) -> Response:
    for member in files:
        if member.path == visit.query("path"):
            return replies.download(member.path.rpartition("/")[2], member.read())
    raise Refusal.not_found()


def notebook(visit: Visit) -> Response:
    return show_notebook(visit, _history(visit).standing.desk, _notebook(visit))


def show_notebook(visit: Visit, attempt: Standing, name: str) -> Response:
    """As it was executed, with the hidden tests and what they printed. It names no student."""
    edition = visit.edition
    found = next(nb for nb in edition.assignment.notebooks if nb.name == name)
    content = executed(edition.course, edition.name, attempt.student.id, attempt.place, name)
    cells, modules = transcript.executed(found, content), graded_modules(edition, attempt)
    return visit.page("notebook.html", outline=edition.outlines[name], cells=cells, modules=modules)


def graded_modules(edition: Edition, attempt: Standing) -> dict[str, Markup]:
    paths = {module.path for module in edition.plan.modules}
    files = own_files(edition, attempt.student.id, attempt) if paths else []
    return transcript.modules([file for file in files if file.path in paths])


def publish(visit: Visit) -> Response:
    if not visit.staff.instructor:
        raise Refusal(403, "Only the instructor can release marks, or take them back.")
    with transaction(visit.edition.course) as connection:
        store.set_marks_released(connection, visit.edition.name, visit.text("published") == "yes")
    return RedirectResponse(visit.address(), 303)


def override(visit: Visit) -> Response:
    """Only fields that the grader has changed are written, and only if no one else has."""
    edition, id = visit.edition, _history(visit).owner
    with writing(edition.course, edition.plan, [id]) as book:
        attempt = decisions.attempt_with(book, id, visit.text("work"))
        for key in ((nb.name, c.name) for nb in edition.assignment.notebooks for c in nb.cells):
            field, now = "/".join(key), given(attempt, key)
            typed, shown = _typed(visit, field, ""), _typed(visit, field, "shown-")
            values: dict[str, object] = {}
            if typed.points != shown.points or (now.waiting and visit.text(f"confirm:{field}")):
                _refuse_if(now.points not in (shown.points, typed.points))
                values["points"] = typed.points
            if typed.comment != shown.comment:
                _refuse_if(now.comment not in (shown.comment, typed.comment))
                values["comment"] = typed.comment
            if values:
                decisions.enter(book, attempt, key, visit.staff.name, **values)
    return _done(visit, id)


def _typed(visit: Visit, key: str, prefix: str) -> Given:
    return Given(visit.number(f"{prefix}points:{key}"), visit.text(f"{prefix}comment:{key}"))


def _refuse_if(changed: bool) -> None:
    if changed:
        raise Refusal(
            409, "Another grader has just changed this, so nothing was saved. Go back and reload."
        )


def flag(visit: Visit) -> Response:
    edition, id = visit.edition, _history(visit).owner
    with writing(edition.course, edition.plan, [id]) as book:
        if visit.text("work") != book.standing(id).desk.work:
            cause = "Other work of theirs counts by now, so nothing was saved. Go back and reload."
            raise Refusal(409, cause)
        decisions.set_flag(book, id, visit.text("flagged") == "yes", visit.staff.name)
    return _done(visit, id)


def extend(visit: Visit) -> Response:
    edition, id = visit.edition, _history(visit).owner
    taken_back = bool(visit.text("take-back"))
    until = None if taken_back else calendar.parse(visit.text("until"), edition.course)
    with writing(edition.course, edition.plan, [id]) as book:
        decisions.extend(book, id, until, None if until else 0)
    return _done(visit, id)


def _done(visit: Visit, student: str) -> Response:
    visit.decided.add(student)
    return RedirectResponse(visit.address("student", id=student, saved=1), 303)
