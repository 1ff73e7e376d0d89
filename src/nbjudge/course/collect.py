"""Takes a download and a roster into the gradebook."""

import contextlib
from pathlib import Path

from nbjudge.course.enrolment import Enrolment
from nbjudge.course.filing import Filing
from nbjudge.disk import Layout, is_text
from nbjudge.errors import CannotRun
from nbjudge.gradebook.database import transaction
from nbjudge.model.assignment import Limits, Plan
from nbjudge.platforms import downloads, rosters
from nbjudge.platforms.identity import ROW
from nbjudge.platforms.parcels import Context, Parcel
from nbjudge.platforms.remarks import Remarks
from nbjudge.settings import Course
from nbjudge.submission import archives
from nbjudge.submission.archives import Member


def take_in(
    course: Course, plan: Plan, download: Path | None, roster: Path | None, title: str = ""
) -> Remarks:
    """`title` is the assignment's on the platform. The caller holds the course's lock."""
    said, name = Remarks(), plan.assignment.name
    listings = (
        rosters.listings(rosters.open_sheet(roster, said), course.zone, said) if roster else []
    )
    if download and course.layout.root.resolve().is_relative_to(download.resolve()):
        raise CannotRun(f"{download} holds the course itself. Name a folder of submissions.")
    with contextlib.ExitStack() as stack:
        members = _members(stack, download, plan.limits, said) if download else []
        found: list[Parcel] = []
        parcels: dict[str, list[Parcel]] = {}
        with transaction(course) as connection:
            enrolment = Enrolment(connection, course, name, said)
            # Students are named by whichever source has ids, and else after their files.
            has_ids = any(listing.claim.platform != ROW for listing in listings)
            listed = enrolment.add_roster(listings) if has_ids else {}
            if download and members:
                names, source = enrolment.known_names(listings), download.resolve().stem
                assignments = course.source_assignments()
                context = Context(plan, assignments, names, course.zone, said, source, title)
                layout, found = downloads.read(members, context)
                parcels = enrolment.add_parcels(found, listings, names)
                said.notes.insert(0, f"The download's layout: {layout}.")
            enrolment.check_worksheet(listings, found)
            listed = listed or enrolment.add_roster(listings)
            if parcels:
                enrolment.check(parcels, listed)
            enrolment.check_twins()
        Filing(course, plan, said).run(parcels, listed)
    return said


def _members(
    stack: contextlib.ExitStack, download: Path, limits: Limits, said: Remarks
) -> list[Member]:
    members = stack.enter_context(archives.members(download, limits))
    if not members:
        said.concerns.append(f"{download} holds no files.")
    elif len(members) > limits.archive_entries:
        said.concerns.append(
            f"{download.name} was refused: it holds more than {limits.archive_entries} files "
            "(c.NbJudge.archive_entries)."
        )
        return []
    return members


def misplaced(layout: Layout, assignment: str) -> list[str]:
    """Work that someone has put into submitted/ by hand, where `grade` does not look."""
    top = layout.root / layout.submitted
    if layout.folder(layout.submitted, assignment, "student") != top / "student" / assignment:
        return []
    strays = sorted([*top.glob("*.ipynb"), *top.glob("*/*.ipynb")])
    folders = [path / assignment for path in top.glob("*") if not is_text(path.name)]
    found = [f"{path} is not in a folder STUDENT/{assignment}/" for path in strays]
    found += [f"{str(path)!a} has a name that is not UTF-8" for path in folders if path.is_dir()]
    return [f"{place}, so it is not graded." for place in found]
