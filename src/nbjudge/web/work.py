"""A grader's page about one student's or team's work."""

from datetime import datetime

from msgspec.structs import replace
from starlette.responses import Response

from nbjudge.course.book import read
from nbjudge.course.changes import Change, changes
from nbjudge.gradebook.concerns import Titles, needs_a_person
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.store import Grant, load_grants
from nbjudge.model.assignment import Role
from nbjudge.model.marks import Standing
from nbjudge.model.records import Decision, Review
from nbjudge.web import replies
from nbjudge.web.attempts import StudentAttempts, handed_in_files
from nbjudge.web.papers import Paper, show_notebook
from nbjudge.web.questions import given, questions
from nbjudge.web.replies import Refusal
from nbjudge.web.staff import Visit


def history_of(visit: Visit) -> StudentAttempts:
    id = visit.query("id")
    if all(standing.student.id != id for standing in visit.edition.standings.get()):
        raise Refusal.not_found()
    return StudentAttempts(visit.edition, id, for_grader=True)


def upload_of(visit: Visit, history: StudentAttempts, usual: Standing) -> Standing:
    """The attempt that the address names."""
    place = visit.query("upload")
    return history.upload(place) if place else usual


def notebook_of(visit: Visit) -> str:
    name = visit.query("notebook") or next(iter(visit.edition.outlines), "")
    if name not in visit.edition.outlines:
        raise Refusal.not_found()
    return name


def show(visit: Visit, notice: str = "", status: int = 200, link: str = "") -> Response:
    history, edition = history_of(visit), visit.edition
    standing, book = history.standing, read(edition.course, edition.plan, [history.owner])
    # A form that comes back unsaved stays with the attempt that it was typed for.
    typed_for = (s for s in reversed(history.uploads) if s.work == visit.text("work") and s.marks)
    named = (each for each in history.uploads if str(each.place) == visit.query("upload"))
    attempt = next(typed_for, None) or next(named, standing.desk)
    if visit.text("work") and not (visit.text("work") == attempt.work and attempt.marks):
        raise Refusal(status, notice)
    records = book.dossier(history.owner).records
    people = sorted({history.owner, *book.members(history.owner)} - book.sharing.teams)
    # A flag has a record for each notebook, and they say the same.
    first = next(iter(edition.outlines), "")
    marks = {id(change.after): change for change in changes(records)}
    events: list[tuple[Decision | Review | Grant, Change | None, str]] = [
        (event, marks.get(id(event)), "")
        for event in records.decisions
        if isinstance(event, Decision) or (isinstance(event, Review) and event.notebook == first)
    ]
    names = {id: book.student(id).name or id for id in sorted(book.team(history.owner))}
    with reading(edition.course) as connection:
        grants = load_grants(connection, edition.name, list(names))
    events += [(grant, None, names[id] if len(names) > 1 else "") for id, grant in grants]
    events.sort(key=lambda each: each[0].time or datetime.min)
    return visit.page(
        "work.html",
        status,
        edition=edition,
        history=history,
        standing=standing,
        attempt=attempt,
        paper=Paper(edition, attempt),
        notebooks={notebook.name: notebook for notebook in edition.assignment.notebooks},
        titles=Titles(edition.assignment),
        numbers={each.place: each.attempt for each in history.uploads},
        events=events[::-1],
        mates=[name for id, name in names.items() if id != history.owner],
        people=[(book.student(id), id in book.excused) for id in people],
        more_attempts=(history.limit or 0) - (edition.settings.attempts or 0),
        decision=lambda *key: given(attempt, key),
        concerns=needs_a_person(edition.assignment, [replace(standing, excused=False)]),
        files=handed_in_files,
        commented={
            (notebook.name, cell.name)
            for notebook in edition.assignment.notebooks
            for cell in notebook.cells
            if cell.role in (Role.ANSWER, Role.TASK)
        },
        task_cells={each.key[1:] for each in questions(edition) if each.cell.role is Role.TASK},
        notice=notice,
        link=link,
    )


def file(visit: Visit) -> Response:
    history = history_of(visit)
    for member in handed_in_files(upload_of(visit, history, history.standing).folder):
        if member.path == visit.query("path"):
            return replies.download(member.path.rpartition("/")[2], member.read())
    raise Refusal.not_found()


def notebook(visit: Visit) -> Response:
    history = history_of(visit)
    attempt = upload_of(visit, history, history.standing.desk)
    return show_notebook(visit, attempt, notebook_of(visit))
