"""Makes personal links to the server, and the file that lists them."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from nbjudge.disk import write_atomically
from nbjudge.errors import CannotRun
from nbjudge.gradebook import links
from nbjudge.gradebook.database import transaction
from nbjudge.gradebook.students import load_students
from nbjudge.gradebook.teams import team_ids
from nbjudge.reports.exports import Value, to_csv
from nbjudge.settings import Course

HEADINGS = ("student", "name", "email", "link")


class Invited(Struct, frozen=True):
    new: int
    kept: int  # links that the file already held
    elsewhere: list[str]  # students whose link works, but is not in this file


def invite_staff(course: Course, staff: links.Staff) -> str:
    with transaction(course) as connection:
        return f"{course.settings.url}/g/{links.invite_staff(connection, staff)}"


def invite_students(course: Course, path: Path, reissue: Collection[str] | None = ()) -> Invited:
    """Links that were sent out keep working, except for those in `reissue`; None means all."""
    listed = _secrets_in(path)
    with transaction(course) as connection:
        students = load_students(connection)
        people = sorted(students.keys() - team_ids(connection) - course.excluded)
        if not people:
            raise CannotRun("The gradebook has no students. Name a class list with --roster.")
        if unknown := sorted(set(reissue or ()) - set(people)):
            raise CannotRun(f"The gradebook has no student {unknown[0]!r}.")
        hashes = links.hashes(connection)
        wanted = [id for id in people if id not in hashes or reissue is None or id in reissue]
        secrets = {id: listed[digest] for id, digest in hashes.items() if digest in listed}
        secrets |= links.invite_students(connection, wanted)
        rows: list[list[Value]] = [[*HEADINGS]]
        for id in filter(secrets.__contains__, people):
            link = f"{course.settings.url}/s/{secrets[id]}"
            rows.append([id, students[id].name, students[id].email, link])
        # Within the transaction, so that no link is issued that nobody was told.
        write_atomically(path, to_csv(rows), 0o600)
    elsewhere = [id for id in people if id not in secrets]
    return Invited(len(wanted), len(rows) - 1 - len(wanted), elsewhere)


def _secrets_in(path: Path) -> dict[str, str]:
    """By hash. The gradebook cannot give a link again, so an earlier file's are carried over."""
    text = ""
    with contextlib.suppress(FileNotFoundError):
        text = path.read_text("utf-8", "replace")
    found = links.SECRET.findall(text)
    if text.strip() and not found and ",".join(HEADINGS) not in text:
        raise CannotRun(f"{path} is not a file of links, and would be lost. Name another.")
    return {links.hashed(secret): secret for secret in found}
