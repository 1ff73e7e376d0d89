"""Reads an earlier class's code for `similar --against`. It enrols nobody and stores nothing.

The assignment may have had other tasks or another name then, so any notebook is read.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from nbjudge.errors import CannotRun
from nbjudge.model.assignment import File, Plan, Role
from nbjudge.model.work import Contents
from nbjudge.notebook.read import Unreadable, python_text, read_notebook
from nbjudge.notebook.template import role_of
from nbjudge.platforms import downloads
from nbjudge.platforms.identity import KnownNames
from nbjudge.platforms.parcels import Context
from nbjudge.platforms.remarks import Remarks
from nbjudge.reports.similar.authors import OTHER_CELLS, Author, Parts, joined
from nbjudge.settings import Course
from nbjudge.submission import archives
from nbjudge.submission.archives import Member
from nbjudge.submission.files import unzip


def load(course: Course, plan: Plan, path: Path) -> tuple[dict[Author, Parts], list[str]]:
    """The code of each author, and the paths of the files that could not be read."""
    layout, label = course.layout, path.resolve().name
    folder = path / layout.submitted if (path / layout.submitted).is_dir() else path
    if (layout.root / layout.submitted).resolve().is_relative_to(folder.resolve()):
        raise CannotRun(f"{path} holds this class's own work. Name the work of another class.")
    found: dict[Author, Parts] = {}
    unread: list[str] = []
    with archives.members(folder, plan.limits) as members:
        if len(members) > plan.limits.archive_entries:
            most = plan.limits.archive_entries
            raise CannotRun(f"{path} holds more than {most} files (c.NbJudge.archive_entries).")
        for name, own in _by_author(_submitted(members, layout.submitted), course, plan):
            id = f"{label}/{name}"
            if parts := joined(_code(own, plan, unread)):
                found[Author(id, id)] = parts
    if not found:
        raise CannotRun(f"{path} holds no notebook or .py file that can be read.")
    return found, unread


def _submitted(members: list[Member], name: str) -> list[Member]:
    """Of a whole course, as in a zip of its folder, only what students handed in."""
    inside = [m for m in members if name in m.parts[:-1][:2] and len(m.parts) > 2]
    return [replace(m, parts=m.parts[m.parts.index(name) + 1 :]) for m in inside] or members


def _by_author(
    members: list[Member], course: Course, plan: Plan
) -> Iterable[tuple[str, list[Member]]]:
    """All of an author's attempts together, since any of them may have been passed on."""
    name = plan.assignment.name
    members = [member for member in members if member.parts[1:2] == (name,)] or members
    context = Context(plan, (), KnownNames({}, {}), course.zone, Remarks())
    found: dict[str, list[Member]] = {}
    for parcel in downloads.read(members, context)[1]:
        claim = parcel.claim
        namesake = f" ({claim.key})" if claim.key != claim.title else ""
        found.setdefault(claim.title + namesake, []).extend(parcel.files.values())
    # A file such as tasks.ipynb does not say whose it is, but is still worth a comparison.
    taken = {member.path for own in found.values() for member in own}
    return (found | {m.path: [m] for m in members if m.path not in taken}).items()


def _code(members: list[Member], plan: Plan, unread: list[str]) -> Iterator[tuple[str, str]]:
    files = []
    for member in members:
        if not (_is_code(member.path) or archives.is_zip(member.path)):
            continue
        try:
            if member.refusal:
                unread.append(member.path)
            else:
                files.append(File(member.path, member.read()))
        except archives.DAMAGE:
            unread.append(member.path)
    for file in [*files, *unzip(Contents(files), plan.limits, _is_code).files]:
        try:
            yield from _pieces(file, plan)
        except Unreadable:
            unread.append(file.path)


def _is_code(path: str) -> bool:
    return archives.is_notebook(path) or path.lower().endswith(".py")


def _pieces(file: File, plan: Plan) -> Iterator[tuple[str, str]]:
    """Each has the title that it would have in this class, where that can be told."""
    if archives.is_notebook(file.path):
        notebooks = plan.assignment.notebooks
        homes = {c.name: nb.name for nb in notebooks for c in nb.cells if len(notebooks) > 1}
        for cell in read_notebook(file.content, file.path).cells:
            role = role_of(cell.stamp)
            if cell.type == "code" and role is Role.ANSWER:
                prefix = f"{homes[cell.name]}/" if cell.name in homes else ""
                yield prefix + cell.name, cell.source
            elif cell.type == "code" and role is Role.OPEN:
                yield OTHER_CELLS, cell.source
    elif _is_code(file.path):
        name = file.path.rpartition("/")[2]
        ours = (f.path for f in plan.files if name.endswith(f.path.rpartition("/")[2]))
        yield next(ours, name), python_text(file.content)
