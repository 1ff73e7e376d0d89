"""Takes a download into submitted/ and the gradebook."""

from collections import defaultdict
from pathlib import Path

from nbgrader.utils import parse_utc

from nbjudge.course import people
from nbjudge.course.database import transaction
from nbjudge.course.settings import Course
from nbjudge.intake import archives, attempts
from nbjudge.intake.downloads import Sorter
from nbjudge.intake.identity import Matcher
from nbjudge.intake.remarks import Remarks
from nbjudge.model import Plan


def take_in(course: Course, plan: Plan, download: Path | None) -> Remarks:
    said, name = Remarks(), plan.assignment.name
    attempts.finish(course.layout)
    if download is None:
        return said
    shelf = attempts.Shelf(course.layout, name, parse_utc, said)
    with archives.members(download, plan.limits) as members:
        with transaction(course) as connection:
            students = people.load(connection)
            parcels = Sorter(plan, course.source_assignments(), students, said).parcels(members)
            claims = list(dict.fromkeys(parcel.claim for parcel in parcels))
            ids = Matcher(students, people.accounts(connection, name), said).match(claims)
            people.save(
                connection, name, ids, create=course.autograde.create_student, overwrite=False
            )
        own = defaultdict(list)
        for parcel in parcels:
            own[ids[parcel.claim]].append(parcel)
        for student, found in own.items():
            shelf.offer(student, found, None, attempts.Arrival())
    shelf.commit()
    return said
