"""Graders' pages of similar work. Another process compares the class, so no other page waits."""

import asyncio
from collections import defaultdict
from functools import partial

from starlette.responses import Response
from starlette.routing import Route

from nbjudge.course.similar import authors
from nbjudge.intake.folders import INBOX
from nbjudge.reports.similar.authors import Author
from nbjudge.reports.similar.compare import compare
from nbjudge.reports.similar.findings import NOT_PROOF, Findings
from nbjudge.web.apart import in_another_process
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition
from nbjudge.web.staff import StaffDoor, Visit

SMALL_CLASS = 200  # works; a grader waits for these, and gets a notice for more
PATIENCE = 30  # seconds


class Latest:
    """One assignment's last findings, and the comparison that is under way."""

    def __init__(self) -> None:
        self.found: Findings | None = None
        self.running: asyncio.Task[Findings] | None = None
        self._made_of: object = None

    async def update(self, edition: Edition, students: list[Author], made_of: object) -> None:
        """Compares again if the work has changed, but never twice at once."""
        self._take_result()
        if not self.running and made_of != self._made_of:
            self.running, self._made_of = asyncio.create_task(_apart(edition, students)), made_of
        if self.running and len(students) <= SMALL_CLASS:
            await asyncio.wait([self.running], timeout=PATIENCE)
            self._take_result()

    def _take_result(self) -> None:
        if self.running and self.running.done():
            done, self.running = self.running, None
            if done.exception():
                self._made_of = None  # so that the next view tries again
            self.found = done.result()


class SimilarPages:
    def __init__(self, door: StaffDoor) -> None:
        self._door = door
        self._latest: dict[str, Latest] = defaultdict(Latest)

    def routes(self) -> list[Route]:
        return [self._door.route("/{name}/similar", self.page)]

    async def page(self, visit: Visit) -> Response:
        latest = self._latest[visit.edition.name]
        await latest.update(visit.edition, *await asyncio.to_thread(_class_of, visit.edition))
        return await asyncio.to_thread(_render, visit, latest.found, bool(latest.running))


def _class_of(edition: Edition) -> tuple[list[Author], object]:
    """The authors, and a value that changes whenever the findings could."""
    standings = edition.standings.get()
    students = authors(edition.course, edition.name, standings)
    # Grading gives the same work another folder, which is no reason to compare again. But an upload
    # may leave the inbox before we have read it.
    people = [(each.id, each.team, each.name) for each in students]
    works = [(s.desk.work, INBOX in folder.parts) for s in standings if (folder := s.desk.folder)]
    return students, (edition.version, people, works)


def _render(visit: Visit, found: Findings | None, is_running: bool) -> Response:
    wanted, pair = (visit.query("first"), visit.query("second")), None
    if found and any(wanted):
        pair = next((p for p in found.shown if (p.first.id, p.second.id) == wanted), None)
        if not pair:
            raise Refusal(404, "This pair is not among the most similar now. Open the list again.")
    values = {"found": found, "pair": pair, "is_running": is_running, "not_proof": NOT_PROOF}
    return visit.page("similar.html", **values)


async def _apart(edition: Edition, students: list[Author]) -> Findings:
    job = partial(compare, edition.plan, edition.course.layout.ignore, students)
    try:
        return await in_another_process(job)
    except EOFError:
        raise Refusal(503, "The comparison was stopped. Reload the page to try again.") from None
