"""`release`: checks an assignment, and only then replaces what students get."""

import shutil
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.authoring import lint
from nbjudge.course import book, preflight, reference, source, version
from nbjudge.course.assignment import load_plan, plan_of
from nbjudge.course.changes import changes
from nbjudge.course.convert import converter_for
from nbjudge.course.writing import settle
from nbjudge.errors import CannotRun
from nbjudge.gradebook import cells, releases
from nbjudge.gradebook.database import back_up, reading, transaction
from nbjudge.gradebook.releases import Version
from nbjudge.model.assignment import MB, File, Plan, Role
from nbjudge.notebook import template
from nbjudge.platforms.remarks import some
from nbjudge.settings import Course

MOST_LISTED = 10
Confirm = Callable[[Mapping[str, int]], bool]  # asked before cells with manual marks are removed


class Released(Struct, frozen=True):
    summary: str
    remarks: list[str]  # what the instructor should know, a line each
    backup: Path | None


def release(course: Course, name: str, confirm: Confirm) -> Released:
    """The caller holds the course's lock."""
    course.require(name)
    converter = converter_for(course, name)
    converter.run_pre_convert_hook()
    refuse(name, list(lint.in_source(course, name)))
    content = version.from_source(course, name)
    refuse(name, list(lint.in_files(course, name, content)))
    plan = plan_of(course, name, content)
    refuse(name, list(lint.in_release(course, content, plan)))
    preflight.check_kernels(course, plan)
    report = reference.prove(course, plan)
    if report.faults and plan.hidden:
        advice = (
            f"Note that only tests can read {some(plan.hidden, MOST_LISTED)}. If an answer "
            f"needs one of these, keep it out of {source.HIDDEN} and link to it in the statement."
        )
        refuse(name, [*report.faults, advice])
    refuse(name, report.faults)
    backup, about_marks = publish(course, name, content, confirm)
    converter.run_post_convert_hook()
    remarks = about_files(course, name, content) + report.unprotected + about_marks
    return Released(_summary(plan), remarks, backup)


def refuse(name: str, faults: list[str]) -> None:
    if faults:
        raise CannotRun("\n  ".join([f"{name} was not released:", *faults]))


def _summary(plan: Plan) -> str:
    assignment = plan.assignment
    bonus = f" and {assignment.bonus:g} bonus" if assignment.bonus else ""
    found = "The reference passes every test, and the student version earns nothing."
    unanswered = {
        task
        for notebook in assignment.notebooks
        for task in template.unanswered(notebook)
        if any(cell.role is Role.TEST and cell.task == task for cell in notebook.cells)
    }
    if unanswered:
        found = (
            "The student version earns nothing. There is no reference answer for "
            f"{some(unanswered, MOST_LISTED)}, so nothing proves that those tests can be passed."
        )
    return f"Released {assignment.name}: {assignment.maximum:g} points{bonus}. {found}"


def about_files(course: Course, name: str, content: Version) -> list[str]:
    """Which files are kept from students, and which can no longer be."""
    unreleased, hidden = set(content.unreleased), set(content.hidden)
    kinds = {
        "Released as a stub, to be handed in with the notebook": {m.path for m in content.modules},
        "Not released, and read by tests alone": hidden,
        "Not released, but answers can read it, as a test needs that": unreleased - hidden,
        "Not hidden, since students already have it (to hide it, delete it from release/)": (
            version.secret_files(course, name, content) - unreleased
        ),
    }
    return [f"{words}: {some(paths, MOST_LISTED)}" for words, paths in kinds.items() if paths]


def publish(
    course: Course, name: str, content: Version, confirm: Confirm
) -> tuple[Path | None, list[str]]:
    """Changes release/ and the gradebook together. Returns the gradebook's backup, if any, and
    what the instructor should know about manual marks."""
    notebooks = content.describe()
    with reading(course) as connection:
        lost = cells.losses(connection, name, notebooks)
        before = cells.read_masters(connection, name)
    if lost and not confirm(lost):
        raise CannotRun(
            f"{name} was not released, so that the manual marks of {some(lost, MOST_LISTED)} stay. "
            f"To remove them, run `nbjudge release {name} --yes`."
        )
    backup = None
    if lost:  # on record, they come back if their cells do
        settle(course, load_plan(course, name), book.owners_of(course, name)[0])
        with transaction(course) as connection:
            backup = back_up(connection, course)
    with staged(course, name, content) as folder, transaction(course) as connection:
        cells.register(connection, course, name, notebooks)
        releases.save(connection, name, replace(content, written_at=source.written_at(folder)))
    return backup, _about_raised_points(course, name, content, before)


def _about_raised_points(
    course: Course, name: str, content: Version, before: cells.Masters
) -> list[str]:
    """A manual mark is a number of points, so full marks are no longer full after a raise."""
    raised = {
        (notebook.name, cell.name): (old, cell.points)
        for notebook in content.describe()
        for cell in notebook.graded
        if (old := before.get(notebook.name, {}).get(cell.name, {}).get("points")) is not None
        if old < cell.points
    }
    if not raised:
        return []
    known = book.read(course, plan_of(course, name, content))
    marks = Counter(
        (change.after.notebook, change.after.cell)
        for owner in known.owners
        for change in changes(known.dossier(owner).records)
        if change.is_in_force and change.after.points is not None
    )
    return [
        f"{notebook}.ipynb, cell {cell}: its points rose from {old:g} to {new:g}, but manual marks "
        f"stay as they are ({old:g} of {old:g} becomes {old:g} of {new:g}). "
        f"Marks to review: {marks[notebook, cell]}."
        for (notebook, cell), (old, new) in raised.items()
        if marks[notebook, cell]
    ]


@contextmanager
def staged(course: Course, name: str, content: Version) -> Iterator[Path]:
    """Writes the student version aside. It replaces the earlier one if the block succeeds."""
    folder, archive = course.layout.folder(course.layout.release, name), course.layout.archive(name)
    new, old = (folder.with_name(f".{folder.name}.{age}") for age in ("new", "old"))
    packed = new.with_name(f"{new.name}.zip")
    files = [File(f"{stem}.ipynb", nb.released.encode()) for stem, nb in content.notebooks.items()]
    files = sorted(files + content.given, key=lambda file: file.path.split("/"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        for parent in {file.path.rpartition("/")[0] for file in files}:
            (new / parent).mkdir(parents=True, exist_ok=True)
        for file in files:
            (new / file.path).write_bytes(file.content)
        _zip(packed, folder.name, files)
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        packed.replace(archive)
    finally:
        shutil.rmtree(new, ignore_errors=True)
        packed.unlink(missing_ok=True)
    shutil.rmtree(old, ignore_errors=True)
    converter_for(course, name).set_permissions(name, ".")


def _zip(path: Path, top: str, files: list[File]) -> None:
    """Without the files' times, so that the same source gives the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            member = zipfile.ZipInfo(f"{top}/{file.path}")
            member.external_attr = 0o100644 << 16
            level = 1 if len(file.content) > MB else None  # a tenth larger, several times faster
            archive.writestr(member, file.content, zipfile.ZIP_DEFLATED, level)
