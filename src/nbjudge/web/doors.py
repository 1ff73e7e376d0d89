"""Whose request this is. A student comes by their personal link, or by the address of their desk.

Code in a notebook can read the desk's address, and a team-mate may have written that code. So the
address has a key of its own. It opens one assignment, and the link cannot be worked out from it.
"""

import asyncio
import contextlib
import hmac
import time
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import Request

from nbjudge.disk import write_atomically
from nbjudge.errors import CannotRun
from nbjudge.gradebook import links, teams
from nbjudge.gradebook.database import reading
from nbjudge.web import drafts
from nbjudge.web.guards import Allowance
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition, Site

KEY = ".key"  # among a student's drafts: the hash by which their desk's key is checked
TEAM_SECONDS = 10  # for which a team is remembered, since drafts are saved every few seconds


class Visit(NamedTuple):
    student: str
    allowance: Allowance
    editions: list[Edition]  # the open assignments, or only the one that the address names


class StudentDoor:
    def __init__(self, site: Site, base: str) -> None:
        self._site, self._base = site, base
        self.link = f"{base}/s/{{secret}}"
        self.desk = f"{base}/d/{{student}}/{{key}}"
        self._allowances: dict[str, Allowance] = defaultdict(Allowance)  # by student
        self._known: dict[str, Allowance] = {}  # by the hash of a secret or a key
        self._teams: dict[tuple[str, str], tuple[float, list[str]]] = {}

    async def admit(self, request: Request, for_file: bool = False) -> Visit:
        """A desk loads many files at once, so those have a rate of their own."""
        offered = links.hashed(request.path_params.get("secret") or request.path_params["key"])
        if known := self._known.get(offered):  # before the gradebook, so a flood costs little
            (known.files if for_file else known.requests).spend()
        student, editions = await asyncio.to_thread(self.look_up, request)
        self._known[offered] = self._allowances[student]
        return Visit(student, self._allowances[student], editions)

    async def admit_upload(self, request: Request) -> Visit:
        """By a link that is already known, it waits for nothing."""
        secret, name = request.path_params.get("secret", ""), request.path_params["name"]
        if not (known := self._site.remembered(secret, name)):
            return await self.admit(request)
        student, edition = known
        self._describe(request, [edition])
        self._allowances[student].requests.spend()
        return Visit(student, self._allowances[student], [edition])

    def look_up(self, request: Request) -> tuple[str, list[Edition]]:
        name, course = request.path_params.get("name"), self._site.course()
        names = [each for each in self._site.open() if name in (None, each)]
        if is_at_desk(request):
            student = self._at_desk(request, names[0]) if names else None
        else:
            with reading(course) as connection:
                student = links.find_student(connection, request.path_params["secret"])
        if student is None or student in course.excluded:
            raise Refusal.not_found()
        self._describe(request, [])
        editions = []
        for each in names:
            # One assignment that cannot be loaded must not hide the others.
            with contextlib.suppress(*([] if name else [CannotRun])):
                editions.append(self._site.edition(each))
        editions = [edition for edition in editions if edition.assignment.notebooks]
        if name is not None and not editions:
            raise Refusal.not_found()
        self._describe(request, editions)
        return student, editions

    def _describe(self, request: Request, editions: list[Edition]) -> None:
        """For the pages. At a desk there is no `home`, since that is the link itself."""
        given = {name: quote(value, safe="") for name, value in request.path_params.items()}
        request.state.root = (self.desk if is_at_desk(request) else self.link).format_map(given)
        request.state.home = "" if is_at_desk(request) else request.state.root
        if len({edition.language for edition in editions}) == 1:
            request.state.language = editions[0].language

    def open_desk(self, secret: str, student: str, name: str) -> str:
        """Returns its address, which is the same on each of their computers."""
        self._teams.pop((student, name), None)
        team, layout = self.team(student, name), self._site.course().layout
        for mate in set(team) - {student}:  # a desk from their earlier team must save no more
            self._teams.pop((mate, name), None)
        drafts.Drafts(layout, name, student, team).join()
        key = links.hashed(repr(("desk", secret, name, team)))[:32]
        check = self._check(key, links.hashed(secret), student, name)
        write_atomically(drafts.folder(layout, name, student) / KEY, check)
        return f"{self._base}/d/{quote(student, safe='')}/{key}/{quote(name, safe='')}"

    def _at_desk(self, request: Request, name: str) -> str | None:
        course, student = self._site.course(), str(request.path_params["student"])
        with reading(course) as connection:
            link = links.hash_of(connection, student) if student.isprintable() else None
        if not (link and course.settings_for(name).browser):
            return None
        try:
            stored = (drafts.folder(course.layout, name, student) / KEY).read_bytes()
        except FileNotFoundError:
            return None
        offered = self._check(request.path_params["key"], link, student, name)
        return student if hmac.compare_digest(stored, offered) else None

    def _check(self, key: str, link: str, student: str, name: str) -> bytes:
        """A new link or another team ends the key."""
        return links.hashed(repr((key, link, self.team(student, name)))).encode()

    def team(self, student: str, name: str) -> list[str]:
        """All who would share the mark if this student handed in now, the student too."""
        found_at, members = self._teams.get((student, name), (0.0, []))
        if not members or time.monotonic() - found_at > TEAM_SECONDS:
            course = self._site.course()
            with reading(course) as connection:
                sharing = teams.load_sharing(connection, course, name, [student])
            owner = sharing.holders.get(student, student)
            others = (id for id, holder in sharing.holders.items() if holder == owner)
            members = sorted({owner, *others} - sharing.teams)
            self._teams[student, name] = time.monotonic(), members
        return members


def is_at_desk(request: Request) -> bool:
    return "key" in request.path_params


def address(request: Request, edition: Edition) -> str:
    """Of the assignment, behind the door by which this request came."""
    return f"{request.state.root}/{quote(edition.name, safe='')}"
