"""Writes the feedback pages, beside the files that nbgrader's exchange needs to deliver them."""

import stat
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from markupsafe import Markup

from nbjudge.course.assignment import load_plan
from nbjudge.course.book import load_standings
from nbjudge.course.forks import map_on_cores
from nbjudge.disk import write_atomically
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, run_files
from nbjudge.intake.folders import small_file
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Standing, Status
from nbjudge.model.results import Graded
from nbjudge.platforms.remarks import some
from nbjudge.reports import transcript
from nbjudge.reports.feedback import Page
from nbjudge.settings import Course
from nbjudge.submission.files import EXCHANGE_FILES, collect
from nbjudge.submission.recognise import prepare


def load_marks(
    course: Course, assignment: str, only: Sequence[str] | None = None
) -> tuple[Plan, list[Standing]]:
    """For pages or a report. Raises if nothing is handed in, or no cell has points."""
    plan = load_plan(course, assignment)
    if not plan.assignment.notebooks:
        raise CannotRun(f"{assignment} has no graded cell, so there are no marks to show.")
    standings = load_standings(course, plan, only)
    if all(standing.status is Status.NOT_SUBMITTED for standing in standings):
        raise CannotRun(
            f"Nothing is handed in for {assignment}. Run `nbjudge grade {assignment} PATH` first."
        )
    return plan, standings


def write_pages(
    course: Course, plan: Plan, standings: Sequence[Standing], reveal: bool = False
) -> dict[str, list[Path]]:
    """The pages by student id. Someone who handed in nothing has none."""
    written = map_on_cores(Pages(course, plan, reveal).write, standings)
    return {s.student.id: paths for s, paths in zip(standings, written, strict=True) if paths}


def reveal_warnings(course: Course, plan: Plan, standings: Sequence[Standing]) -> list[str]:
    """Who could still use the hidden tests, if a classmate showed them."""
    grace = _grace(course, plan)
    working = [standing for standing in standings if _has_time(standing, grace)]
    warnings = [
        f"{s.student.id}: their extension runs until {s.due or s.closes:%Y-%m-%d %H:%M %Z}, so "
        "the hidden tests are held back from them. The other students' pages reveal the tests."
        for s in working
        if s.extended
    ]
    if any(not standing.extended for standing in working):
        warnings.append(f"{plan.assignment.name} is not due yet, and the pages reveal its tests.")
    elif closes := [s.closes for s in standings if _is_open(s) and not _has_time(s, grace)]:
        warnings.append(
            f"{plan.assignment.name} takes late work until {_last(closes)}, and the pages reveal "
            "its tests."
        )
    return warnings


def held_warnings(course: Course, plan: Plan, standings: Sequence[Standing]) -> list[str]:
    """Who would get a page with marks that the server still holds back from them."""
    is_held = course.settings_for(plan.assignment.name).marks == "after_close"
    held = [s for s in standings if _is_open(s) and s.status is not Status.NOT_SUBMITTED]
    if not (is_held and held):
        return []
    return [
        f"{some([s.student.id for s in held], 30)}: their marks are held until their close, but "
        f"their pages show them. Do not send these pages before {_last(s.closes for s in held)}."
    ]


def _is_open(standing: Standing) -> bool:
    return standing.closes is not None and calendar.now().replace(tzinfo=UTC) <= standing.closes


def _last(times: Iterable[datetime | None]) -> str:
    return f"{max(filter(None, times)):%Y-%m-%d %H:%M %Z}"


def _grace(course: Course, plan: Plan) -> timedelta:
    return timedelta(minutes=course.settings_for(plan.assignment.name).grace_minutes)


def _has_time(standing: Standing, grace: timedelta) -> bool:
    end = standing.due or standing.closes
    return end is not None and calendar.now().replace(tzinfo=UTC) - grace < end


def run_of(course: Course, assignment: str, owner: str, place: int) -> Graded | None:
    return run_files.load(run_files.path_of(course.layout, assignment, owner, place))


def executed(course: Course, assignment: str, owner: str, place: int, notebook: str) -> bytes:
    """One attempt's notebook as it was run. Empty if there is none."""
    if graded := run_of(course, assignment, owner, place):
        return graded.executed.get(notebook, b"")
    # nbgrader and earlier formats kept only the notebook of the attempt that counted.
    folder = course.layout.folder(course.layout.autograded, assignment, owner)
    try:
        return (folder / f"{notebook}.ipynb").read_bytes()
    except FileNotFoundError:
        return b""


def executed_by_student(
    course: Course, assignment: str, standings: Sequence[Standing]
) -> Callable[[str, str], bytes]:
    """Reads a notebook of the attempt that counts, given the owner's id and its name."""
    places = {standing.student.id: standing.place for standing in standings}
    return lambda owner, notebook: executed(course, assignment, owner, places[owner], notebook)


class Pages:
    """An assignment's pages, one for each graded notebook."""

    def __init__(self, course: Course, plan: Plan, reveal: bool = False) -> None:
        self._course = course
        self._plan = plan
        self._name = plan.assignment.name
        self._reveal = reveal
        self._grace = _grace(course, plan)
        self._pages = {
            (notebook.name, revealing): Page(plan.assignment, notebook, revealing)
            for notebook in plan.assignment.notebooks
            for revealing in {False, reveal}
        }
        usual = 664 if course.coursedir.groupshared else 644
        self._mode = int(str(course.config.GenerateFeedback.get("permissions", usual)), 8)

    def render(
        self, standing: Standing, owner: str = "", top: Markup | None = None
    ) -> dict[str, str]:
        """By notebook name. `owner` is their team's id, if they have one. `top` opens each page."""
        owner = owner or standing.student.id
        course, plan = self._course, self._plan
        extension_runs = standing.extended and _has_time(standing, self._grace)
        reveal = self._reveal and not extension_runs
        handed_in, modules = {}, []
        if graded := self._handed_in(standing, owner):
            handed_in = transcript.handed_in(graded, plan)
            paths = {module.path for module in plan.modules}
            modules = [file for file in graded.files if file.path in paths]
        graded_by_us = {result.name for result in standing.result.notebooks}
        pages = {}
        for notebook in plan.assignment.notebooks:
            name, ran = notebook.name, []
            if reveal or not (handed_in and name in graded_by_us):
                content = executed(course, self._name, owner, standing.place, name)
                ran = transcript.executed(notebook, content)
            pages[name] = self._pages[name, reveal].render(
                standing, handed_in.get(name, ()), ran, top, modules
            )
        return pages

    def _handed_in(self, standing: Standing, owner: str) -> Graded | None:
        course, plan = self._course, self._plan
        if not standing.folder or standing.score is None:
            return None
        if graded := run_of(course, self._name, owner, standing.place):
            return graded
        # The work has not been graded by this version of nbjudge yet.
        submission = prepare(collect(standing.folder, plan, course.layout.ignore), plan)
        return Graded(standing.result, files=submission.job.files, handed_in=submission.as_json())

    def files(self, standing: Standing) -> dict[str, bytes]:
        """By file name. Someone who handed in nothing has none."""
        pages = {} if standing.status is Status.NOT_SUBMITTED else self.render(standing)
        return {f"{name}.html": html.encode(errors="replace") for name, html in pages.items()}

    def write(self, standing: Standing) -> list[Path]:
        layout, student = self._course.layout, standing.student.id
        folder = layout.folder(layout.feedback, self._name, student)
        pages, files = self.files(standing), {}
        if pages:
            files = pages | _exchange_files(layout.folder(layout.submitted, self._name, student))
        # `release_feedback` sends every page that it finds, however old.
        for path in [*folder.glob("*.html"), *(folder / name for name in EXCHANGE_FILES)]:
            if path.name not in files and not path.is_dir():
                path.unlink(missing_ok=True)
        for name, content in files.items():
            if not _holds(folder / name, content, self._mode):
                write_atomically(folder / name, content, self._mode)
        return [folder / name for name in pages]


def _holds(path: Path, content: bytes, mode: int) -> bool:
    """Most pages are as the last run left them, and replacing a file makes ext4 flush it."""
    try:
        return path.lstat().st_mode == stat.S_IFREG | mode and path.read_bytes() == content
    except FileNotFoundError:
        return False


def _exchange_files(folder: Path) -> dict[str, bytes]:
    return {name: content for name in EXCHANGE_FILES if (content := small_file(folder, name))}
