"""Admits graders, and reads what their forms send."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nbjudge.errors import CannotRun
from nbjudge.gradebook import links
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.links import Staff
from nbjudge.model.assignment import MB
from nbjudge.web import replies
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition, Site

SHOWN = "shown-"
LARGEST_FILE_MB = 10


class Conflict(Refusal):
    """Someone else has changed what the grader was looking at."""

    def __init__(self, cause: str) -> None:
        super().__init__(409, cause)


class Visit:
    """One request of a grader's.

    Each field of text has a hidden twin, `shown-NAME`, with what the page first showed in it.
    That tells what the grader has typed, and whether a colleague has changed it meanwhile.
    """

    edition: Edition  # if the address names an assignment

    def __init__(self, request: Request, staff: Staff, home: str) -> None:
        self.request, self.staff, self.home = request, staff, home
        self.form = FormData()
        self.decided: set[str] = set()  # the students whose marks it has changed
        self._has_met_conflict = False

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def text(self, name: str) -> str:
        return str(self.form.get(name, "")).replace("\r\n", "\n").strip()

    def number(self, name: str) -> float | None:
        """None if it is blank."""
        if not (typed := self.text(name)):
            return None
        try:
            value = float(typed.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise Refusal(400, f"{typed!r} is not a number. Nothing was saved.")
        return value

    def is_typed(self, name: str) -> bool:
        return name in self.form and self.text(name) != self.text(SHOWN + name)

    def field(self, name: str, stored: str) -> tuple[str, str]:
        """What a field and its twin hold in the page that answers this request. Once the grader
        has been told of a conflict, saving again replaces what is stored."""
        if not self.is_typed(name):
            return stored, stored
        return self.text(name), stored if self._has_met_conflict else self.text(SHOWN + name)

    def refused(self, error: Refusal | CannotRun) -> tuple[str, int]:
        """The cause and the status, for the page that gives the grader their form back."""
        self._has_met_conflict = isinstance(error, Conflict)
        return (error.text(), error.status) if isinstance(error, Refusal) else (str(error), 409)

    def require_instructor(self, to: str) -> None:
        if not self.staff.instructor:
            raise Refusal(403, f"Only the instructor can {to}.")

    def time(self, moment: datetime | None) -> str:
        """A time in UTC, by the course's clock."""
        if moment is None:
            return "time unknown"
        return f"{moment.replace(tzinfo=UTC).astimezone(self.edition.course.zone):%Y-%m-%d %H:%M}"

    def address(self, page: str = "", **query: object) -> str:
        path = "/".join(filter(None, [self.home, quote(self.edition.name, safe=""), page]))
        return f"{path}?{urlencode(query)}" if query else path

    def page(self, name: str, status: int = 200, /, **values: object) -> Response:
        return replies.page(name, "en", status, visit=self, **values)


class StaffDoor:
    """The only way to make a route under a grader's link."""

    def __init__(self, site: Site, base: str, is_instructors: Callable[[str], bool]) -> None:
        self._site, self._base = site, base
        self._is_instructors = is_instructors

    def route(
        self,
        path: str,
        handle: Callable[[Visit], Response | Awaitable[Response]],
        method: str = "GET",
        takes_file: bool = False,
    ) -> Route:
        """`handle` runs in a thread, unless it is a coroutine function."""

        async def endpoint(request: Request) -> Response:
            try:
                visit = await asyncio.to_thread(self._admit, request)
            except Refusal as refusal:
                if method != "POST" or takes_file:
                    raise
                return await _turn_away(request, refusal)
            if method == "POST":
                visit.form = await read_form(request, takes_file)
            try:
                response = await asyncio.to_thread(handle, visit)
            except (Refusal, CannotRun) as error:
                if not _typed(visit):
                    raise
                response = unsaved(visit, *visit.refused(error))
            if visit.decided:
                visit.edition.standings.changed(visit.decided)
            return response if isinstance(response, Response) else await response

        return Route(f"{self._base}/g/{{secret}}{path}", endpoint, methods=[method])

    def _admit(self, request: Request) -> Visit:
        secret, name = request.path_params["secret"], request.path_params.get("name")
        with reading(self._site.course()) as connection:
            staff = links.find_staff(connection, secret)
        if self._is_instructors(secret):
            staff = Staff("the instructor", instructor=True)
        if staff is None:
            raise Refusal.not_found()
        visit = Visit(request, staff, f"{self._base}/g/{secret}")
        request.state.home, request.state.language, request.state.is_staff = visit.home, "en", True
        if name is not None:
            if name not in self._site.released():
                raise Refusal.not_found()
            visit.edition = self._site.edition(name)
        return visit


async def _turn_away(request: Request, refusal: Refusal) -> Response:
    """A link may end while its page is open. The grader still gets back what they have typed."""
    visit = Visit(request, Staff(""), home="")
    visit.form = await read_form(request)
    if not _typed(visit):
        raise refusal
    return unsaved(visit, refusal.text(), refusal.status)


def unsaved(visit: Visit, cause: str, status: int) -> Response:
    """For a form that cannot be shown again, as when its answer is gone. It keeps the text."""
    return visit.page("unsaved.html", status, cause=cause, typed=_typed(visit))


def _typed(visit: Visit) -> list[str]:
    names = (name for name in visit.form if SHOWN + name in visit.form and visit.is_typed(name))
    return list(filter(None, map(visit.text, names)))


async def read_form(request: Request, takes_file: bool = False) -> FormData:
    headers, limit = request.headers, LARGEST_FILE_MB if takes_file else 1
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit * MB:
        raise Refusal(413, f"The form is past the limit of {limit} MB. Nothing was saved.")
    return await request.form(max_files=int(takes_file), max_fields=10_000)
