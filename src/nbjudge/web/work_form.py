"""Saves the form on a student's page. Each button saves all that is typed, besides its own job."""

from collections.abc import Callable

from starlette.datastructures import FormData
from starlette.responses import RedirectResponse, Response

from nbjudge.course import changes, decisions, queries
from nbjudge.course.writing import OpenBook, writing
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, links
from nbjudge.gradebook.concerns import Titles
from nbjudge.model.records import CellKey
from nbjudge.web import work
from nbjudge.web.questions import given, questions
from nbjudge.web.replies import Refusal
from nbjudge.web.rubric import Marker
from nbjudge.web.staff import SHOWN, Conflict, Visit

MOST_ATTEMPTS = 10_000
FIELDS = "points", "comment", "confirm"  # of each cell
# A button's own job, given the owner's id. It may return a student's new link.
Job = Callable[[Visit, OpenBook, str], str | None]


def save(visit: Visit, job: Job | None = None) -> Response:
    """All or nothing. If it is refused, the page comes back with what was typed."""
    edition, owner = visit.edition, work.history_of(visit).owner
    try:
        with writing(edition.course, edition.plan, [owner]) as book:
            marks = _typed_marks(visit, book, owner)
            # Until a team hands in, no one id stands for it, and its longest extension holds.
            team = book.sharing.without_work.get(owner, [owner])
            for student in team:
                _extend(visit, book, student)
            link = job(visit, book, owner) if job else None
            for key, values in marks.items():
                attempt = decisions.attempt_with(book, owner, visit.text("work"))
                decisions.enter(book, attempt, key, visit.staff.name, **values)
            _reply(visit, book, owner)
    except (Refusal, CannotRun) as error:
        return work.show(visit, *visit.refused(error))
    visit.decided.update(team)
    if link:  # it is a password, so it must not be put in an address
        visit.form = FormData()
        return work.show(visit, link=link)
    upload = {"upload": visit.query("upload")} if visit.query("upload") else {}
    return RedirectResponse(visit.address("student", id=owner, saved=1, **upload), 303)


def _typed_marks(visit: Visit, book: OpenBook, owner: str) -> dict[CellKey, dict[str, object]]:
    """Only what the grader has changed, and only if no one else has changed it."""
    found, conflicts = {}, []
    for key in ((nb.name, cell.name) for nb in book.assignment.notebooks for cell in nb.cells):
        points, comment, confirm = (f"{kind}:{key[0]}/{key[1]}" for kind in FIELDS)
        if not any(map(visit.is_typed, (points, comment, confirm))):
            continue
        now = given(decisions.attempt_with(book, owner, visit.text("work")), key)
        values: dict[str, object] = {}
        is_overtaken = False
        typed, is_given = visit.number(points), visit.is_typed(points) or visit.is_typed(confirm)
        if is_given and (typed != now.points or now.waiting):
            values["points"] = typed
            is_overtaken = now.points not in (typed, visit.number(SHOWN + points))
        if visit.is_typed(comment) and visit.text(comment) != now.comment:
            values["comment"] = visit.text(comment)
            is_overtaken = is_overtaken or now.comment != visit.text(SHOWN + comment)
        if is_overtaken:
            mark = "no mark" if now.points is None else f"{now.points:g}"
            said = f", with the comment “{now.comment}”" if now.comment else ""
            conflicts.append(f"{Titles(book.assignment).cell(*key)} now has {mark}{said}.")
        if values:
            found[key] = values
    if conflicts:
        raise Conflict(
            f"Nothing was saved, because of a change since you opened this page. "
            f"{' '.join(conflicts)} Save again to replace it with yours."
        )
    return found


def _extend(visit: Visit, book: OpenBook, student: str) -> None:
    if visit.text("take-back"):
        decisions.extend(book, student, None, None, visit.staff.name)
    elif visit.is_typed("until"):
        until = calendar.parse(visit.text("until"), book.course)
        decisions.extend(book, student, until, None, visit.staff.name)
    if visit.is_typed("attempts"):
        visit.require_instructor("give more attempts")
        more = visit.number("attempts") or 0
        if not (0 <= more <= MOST_ATTEMPTS and more == int(more)):
            raise Refusal(400, f"Extra attempts must be a whole number from 0 to {MOST_ATTEMPTS}.")
        decisions.allow_attempts(book, student, int(more), visit.staff.name)


def _reply(visit: Visit, book: OpenBook, owner: str) -> None:
    for name in visit.form:
        kind, _, number = name.partition(":")
        if kind == "reply" and number.isdecimal() and visit.text(name):
            queries.reply(book, owner, int(number), visit.text(name), visit.staff.name)


def flag(visit: Visit, book: OpenBook, owner: str) -> None:
    standing, raised = book.standing(owner), visit.text("flagged") == "yes"
    if raised == standing.flagged:
        return
    if visit.text("work") != standing.desk.work:
        raise Refusal(409, "Other work of theirs counts by now, so nothing was saved.")
    decisions.set_flag(book, owner, raised, visit.staff.name)


def undo(visit: Visit, book: OpenBook, owner: str) -> None:
    change = changes.undo(book, owner, int(visit.number("change") or 0), visit.staff.name)
    if not (change and change.after.marking and change.before.time):
        return
    for question in questions(visit.edition):
        if question.key[1:] == (change.after.notebook, change.after.cell):
            marker = Marker(book, question, visit.staff.name)
            marker.catch_up(owner, change.after, change.before.time)


def excuse(visit: Visit, book: OpenBook, owner: str) -> None:
    visit.require_instructor("excuse a student")
    is_excused = "excuse" in visit.form
    student = _member(visit, book, owner, "excuse" if is_excused else "count")
    decisions.excuse(book.connection, book.name, [student], is_excused, visit.staff.name)


def reissue(visit: Visit, book: OpenBook, owner: str) -> str:
    visit.require_instructor("replace a student's link")
    student = _member(visit, book, owner, "student")
    secret = links.invite_students(book.connection, [student])[student]
    url, settings = visit.request.url, book.course.settings
    is_set = settings.url != settings.trait_defaults("url")
    return f"{settings.url if is_set else f'{url.scheme}://{url.netloc}'}/s/{secret}"


def _member(visit: Visit, book: OpenBook, owner: str, field: str) -> str:
    if visit.text(field) not in {owner, *book.members(owner)} - book.sharing.teams:
        raise Refusal(409, "That student no longer shares this work, so nothing was saved.")
    return visit.text(field)
