"""The feedback pages that an offline report links to.

A page in feedback/ is removed when its marks change, so the report keeps its own beside it.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from nbjudge.course.feedback import Pages
from nbjudge.course.forks import map_on_cores
from nbjudge.disk import write_atomically
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Standing, Status
from nbjudge.settings import Course


def keep_pages(
    course: Course, plan: Plan, standings: Sequence[Standing], report: Path
) -> dict[str, str]:
    """Their addresses from the report, by owner. There are none until feedback has been written."""
    layout, name, notebook = course.layout, plan.assignment.name, plan.assignment.notebooks[0].name
    folder = report.with_name(f"{report.stem}.pages")
    was_kept = folder.is_dir()
    for old in list(folder.glob("*.html")):
        old.unlink()
    if not (was_kept or layout.students(layout.feedback, name)):
        return {}
    folder.mkdir(parents=True, exist_ok=True)
    present = [each for each in standings if each.status is not Status.NOT_SUBMITTED]
    paths = {each.student.id: folder / f"{each.student.id}.html" for each in present}
    missing = []
    for standing in present:
        page = layout.folder(layout.feedback, name, standing.student.id) / f"{notebook}.html"
        if page.is_file():
            _link(page, paths[standing.student.id])
        else:
            missing.append(standing)
    if missing:
        pages = Pages(course, plan)

        def write(standing: Standing) -> None:
            html = pages.render(standing)[notebook]
            write_atomically(paths[standing.student.id], html.encode(errors="replace"))

        map_on_cores(write, missing)
    return {id: quote(f"{folder.name}/{path.name}") for id, path in paths.items()}


def _link(page: Path, target: Path) -> None:
    """A second name for the same file takes no room, but not every disk allows one."""
    try:
        os.link(page, target)
    except OSError:
        shutil.copyfile(page, target)
