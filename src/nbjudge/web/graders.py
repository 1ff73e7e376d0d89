"""Graders' pages: the term, and each assignment's live report with its exports."""

import asyncio
import hashlib
from functools import partial
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nbjudge.course import export
from nbjudge.course.feedback import executed_by_student
from nbjudge.errors import CannotRun
from nbjudge.gradebook import store, teams
from nbjudge.gradebook.concerns import Titles, needs_a_person
from nbjudge.gradebook.database import reading, transaction
from nbjudge.model.marks import Standing
from nbjudge.platforms.remarks import Remarks
from nbjudge.platforms.teams import report as report_teams
from nbjudge.reports import class_report
from nbjudge.web import fill, replies, work, work_form
from nbjudge.web.feedback import Renderer
from nbjudge.web.grading import Grading
from nbjudge.web.overview import Overview, overview
from nbjudge.web.questions import questions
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
            route("/term.{kind}", self.term_table),
            route("/{name}", self.report),
            route("/{name}/marks.{kind}", table),
            route("/{name}/fill", fill.show),
            route("/{name}/fill", fill.filled, "POST", takes_file=True),
            route("/{name}/pack", fill.feedback, "POST"),
            route("/{name}/feedback.zip", fill.feedback_zip),
            route("/{name}/publish", confirm_release),
            route("/{name}/publish", publish, "POST"),
            route("/{name}/student", work.show),
            route("/{name}/feedback", self.feedback),
            route("/{name}/file", work.file),
            route("/{name}/notebook", work.notebook),
            route("/{name}/marks", work_form.save, "POST"),
            route("/{name}/flag", partial(work_form.save, job=work_form.flag), "POST"),
            route("/{name}/undo", partial(work_form.save, job=work_form.undo), "POST"),
            route("/{name}/excuse", partial(work_form.save, job=work_form.excuse), "POST"),
            route("/{name}/reissue", self.reissue, "POST"),
        ]

    def _troubles(self) -> list[str]:
        troubles = self._grading.workers.troubles().items()
        found = [f"Hand-ins for {name} are kept, but wait. {why}" for name, why in troubles]
        return [*filter(None, [self._site.config_error]), *found]

    def home(self, visit: Visit) -> Response:
        found: dict[str, Overview] = {}
        troubles = self._troubles()
        for name in self._site.released():
            try:
                edition = self._site.edition(name)
                found[name] = overview(edition, edition.standings.get())
            except CannotRun as error:  # one assignment must not hide the others
                troubles.append(f"{name}: {error}")

        def date(name: str) -> tuple[bool, float]:
            end = found[name].due or found[name].closes
            return not end, end.timestamp() if end else 0

        term = {name: found[name] for name in sorted(found, key=date)}
        zone = self._site.course().settings.timezone
        return visit.page("grader.html", term=term, zone=zone, troubles=troubles)

    def term_table(self, visit: Visit) -> Response:
        suffix, semicolon = _format(visit)
        written, _ = export.term(self._site.course(), suffix, semicolon)
        return replies.download(f"term{suffix}", written.content)

    def reissue(self, visit: Visit) -> Response:
        response = work_form.save(visit, work_form.reissue)
        self._site.remember_links()  # so that the old link takes no more uploads
        return response

    def report(self, visit: Visit) -> Response:
        """Its links are relative, so one copy serves every grader."""
        edition, instructor = visit.edition, visit.staff.instructor
        standings, said = edition.standings.get(), Remarks()
        with reading(edition.course) as connection:
            sharing = teams.load_sharing(connection, edition.course, edition.name)
            mates = teams.load_mates(connection, sharing)
        report_teams(sharing, (), edition.name, said)
        values = {
            "edition": edition,
            "overview": overview(edition, standings),
            "instructor": instructor,
            "troubles": self._troubles() + said.concerns,
        }
        made_of, text = self._reports.get((edition.name, instructor), (None, ""))
        if made_of != (standings, mates, values):
            text = _report(edition, standings, mates, values)
            self._reports[edition.name, instructor] = (standings, mates, values), text
        response = replies.html(text)
        tag = hashlib.sha256(response.body).hexdigest()
        # A proxy that compresses the page adds to the tag: nginx puts W/ in front.
        if tag in visit.request.headers.get("if-none-match", ""):
            response = Response(status_code=304)
        response.headers["ETag"] = f'"{tag}"'
        return response

    async def feedback(self, visit: Visit) -> Response:
        """The student's page, with manual marks whether or not they are released."""
        history = await asyncio.to_thread(work.history_of, visit)
        upload, name = work.upload_of(visit, history, history.standing), work.notebook_of(visit)
        top = replies.render("grader_bar.html", visit=visit, upload=upload, notebook=name)
        return await self._renderer.page(
            visit.edition.name, history.owner, upload, name, Markup(top)
        )


def _report(
    edition: Edition,
    standings: list[Standing],
    mates: class_report.Mates,
    values: dict[str, object],
) -> str:
    here = quote(edition.name, safe="")
    contents = class_report.contents(
        edition.assignment,
        standings,
        needs_a_person(edition.assignment, standings),
        executed_by_student(edition.course, edition.name, standings),
        lambda id: f"{here}/student?id={quote(id, safe='')}",
        mates,
    )
    progress = [(question, question.progress(standings)) for question in questions(edition)]
    own = {"here": here, "progress": progress, "titles": Titles(edition.assignment)}
    return replies.render("class.html", **own, **contents, **values)


def table(visit: Visit) -> Response:
    edition, (suffix, semicolon) = visit.edition, _format(visit)
    written = export.Exporter(edition.course, edition.plan).table(suffix, semicolon)
    return replies.download(edition.name + suffix, written.content)


def _format(visit: Visit) -> tuple[str, bool]:
    if (kind := visit.request.path_params["kind"]) not in ("xlsx", "csv", "json"):
        raise Refusal.not_found()
    return f".{kind}", bool(visit.query("semicolon"))


def confirm_release(visit: Visit) -> Response:
    visit.require_instructor("release marks, or take them back")
    found = overview(visit.edition, visit.edition.standings.get())
    return visit.page("release.html", overview=found)


def publish(visit: Visit) -> Response:
    visit.require_instructor("release marks, or take them back")
    with transaction(visit.edition.course) as connection:
        store.set_marks_released(connection, visit.edition.name, visit.text("published") == "yes")
    return RedirectResponse(visit.address(), 303)
