"""Serves the notebook in the browser: JupyterLite, each student's desk, and their drafts."""

import asyncio
import mimetypes
import threading
from collections.abc import Callable
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from nbjudge.browser.desk import Desk
from nbjudge.browser.lite import ISOLATION, Lite, policy
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import MB
from nbjudge.web import corrections, drafts, replies, uploads
from nbjudge.web.attempts import StudentAttempts
from nbjudge.web.doors import StudentDoor, Visit, address
from nbjudge.web.drafts import Drafts
from nbjudge.web.replies import SCRIPTS, Refusal
from nbjudge.web.site import Edition, Site, log

FOR_GOOD = "max-age=31536000, immutable"  # the address changes whenever the file does
_FRAMING = "; frame-ancestors 'self'"
# Some systems' own tables lack these, and a browser refuses a script of another type.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


class DeskPages:
    def __init__(self, door: StudentDoor, site: Site, base: str, tell: Callable[[str], None]):
        self._door, self._site, self._base, self._tell = door, site, base, tell
        self._lite: Lite | None = None
        self._desks: WeakKeyDictionary[Edition, Desk] = WeakKeyDictionary()
        self._tried: WeakSet[Edition] = WeakSet()
        self._building = threading.Lock()

    def routes(self) -> list[Route]:
        desk = self._door.desk + "/{name}"
        return [
            Route(self._base + "/lite/{version}/{path:path}", self.lite_file),
            Route(self._door.link + "/{name}/browser", self.enter),
            Route(desk, self.page),
            Route(desk + "/facts", self.facts),
            Route(desk + "/files/{version}/{path:path}", self.released_file),
            Route(desk + "/drafts", self.list_drafts),
            Route(desk + "/drafts/{path:path}", self.read_draft),
            Route(desk + "/drafts/{path:path}", self.write_draft, methods=["PUT"]),
            Route(desk + "/drafts/{path:path}", self.remove_draft, methods=["DELETE"]),
        ]

    def prepare(self, name: str) -> None:
        """Ahead of the first student, so that the instructor learns early what is missing."""
        if not self._site.course().settings_for(name).browser:
            return
        if (edition := self._site.edition(name)) not in self._tried:
            self._tried.add(edition)
            try:
                self._desk(edition)
            except CannotRun as error:
                log.error(error)

    def _desk(self, edition: Edition) -> tuple[Desk, Lite]:
        if not (self._lite and edition in self._desks):
            with self._building:
                self._lite = self._lite or Lite(edition.course.layout.root, self._tell)
                if edition not in self._desks:
                    desk = Desk(edition.name, edition.files, edition.plan.editable)
                    self._desks[edition] = desk
                    if warning := self._lite.libraries.warning(edition.name, desk.imports):
                        self._tell(f"{warning}\n  Then restart the server.")
        return self._desks[edition], self._lite

    async def lite_file(self, request: Request) -> Response:
        """The same for everyone, so it needs no link."""
        lite, path = self._lite, request.path_params["path"]
        if not (lite and request.path_params["version"] == lite.version and path in lite.files):
            raise Refusal.not_found()
        kind = _TYPES.get(Path(path).suffix) or mimetypes.guess_type(path)[0]
        headers = ISOLATION | {
            "Cache-Control": f"public, {FOR_GOOD}",
            "Content-Security-Policy": policy() + _FRAMING,
            "Content-Type": kind or "application/octet-stream",
            "Vary": "Accept-Encoding",
        }
        file = lite.files[path]
        if isinstance(file, bytes):
            return Response(file, headers=headers)
        packed = Path(f"{file}.gz")
        if "gzip" in request.headers.get("accept-encoding", "") and packed.is_file():
            return FileResponse(packed, headers=headers | {"Content-Encoding": "gzip"})
        return FileResponse(file, headers=headers)

    async def enter(self, request: Request) -> Response:
        visit = await self._door.admit(request)
        [edition] = visit.editions
        if not edition.settings.browser:
            raise Refusal.not_found()
        about = request.path_params["secret"], visit.student, edition.name
        async with visit.allowance.turn:
            return RedirectResponse(await asyncio.to_thread(self._door.open_desk, *about), 303)

    async def page(self, request: Request) -> Response:
        visit = await self._door.admit(request)
        [edition] = visit.editions
        async with visit.allowance.turn:
            desk, lite = await asyncio.to_thread(self._desk, edition)
            await asyncio.to_thread(corrections.of, edition)
            copies = await asyncio.to_thread(lambda: self._drafts(visit).take_new_copies())
        bar = await self._part("desk_bar.html", request, visit, copies=copies)
        files = f"{address(request, edition)}/files/{desk.version}"
        response = replies.html(desk.page(lite, f"{self._base}/lite/{lite.version}", files, bar))
        scripts = SCRIPTS["hand_in"].source, SCRIPTS["times"].source
        response.headers["Content-Security-Policy"] = policy(*scripts) + "; frame-ancestors 'none'"
        return response

    async def facts(self, request: Request) -> Response:
        visit = await self._door.admit(request)
        async with visit.allowance.turn:
            desk, _ = await asyncio.to_thread(self._desk, visit.editions[0])
        response = replies.html(await self._part("desk_facts.html", request, visit))
        response.headers["Release-Version"] = desk.version  # the page may hold an earlier release
        return response

    async def _part(self, template: str, request: Request, visit: Visit, **more: object) -> str:
        [edition] = visit.editions
        async with visit.allowance.turn:
            history = await asyncio.to_thread(StudentAttempts, edition, visit.student)
        here = address(request, edition)
        return replies.render(template, edition.language, history=history, address=here, **more)

    async def released_file(self, request: Request) -> Response:
        visit = await self._door.admit(request, for_file=True)
        async with visit.allowance.turn:
            desk, _ = await asyncio.to_thread(self._desk, visit.editions[0])
        path = request.path_params["path"]
        if request.path_params["version"] != desk.version or path not in desk.files:
            raise Refusal.not_found()
        response = replies.download(path, desk.files[path])
        response.headers["Cache-Control"] = f"private, {FOR_GOOD}"
        return response

    def _drafts(self, visit: Visit) -> Drafts:
        [edition] = visit.editions
        team = self._door.team(visit.student, edition.name)
        return Drafts(edition.course.layout, edition.name, visit.student, team)

    async def list_drafts(self, request: Request) -> Response:
        visit = await self._door.admit(request)
        async with visit.allowance.turn:
            return JSONResponse(await asyncio.to_thread(lambda: self._drafts(visit).tags()))

    async def read_draft(self, request: Request) -> Response:
        visit, path = await self._door.admit(request, for_file=True), request.path_params["path"]
        async with visit.allowance.turn:
            content, tag = await asyncio.to_thread(lambda: self._drafts(visit).read(path))
        response = replies.download(path, content)
        response.headers["Draft-Tag"] = tag  # a proxy that compresses would change an ETag
        return response

    async def write_draft(self, request: Request) -> Response:
        visit, path = await self._door.admit(request, for_file=True), request.path_params["path"]
        limit_mb = visit.editions[0].plan.limits.notebook_mb
        replaced = request.headers.get("draft-tag", "")
        visit.allowance.saves.spend()
        async with visit.allowance.saving:
            content = await uploads.whole_body(request, limit_mb, drafts.too_large(path, limit_mb))
            visit.allowance.saves.charge(len(content) / MB)
            tag = await asyncio.to_thread(
                lambda: self._drafts(visit).write(path, content, replaced, limit_mb)
            )
        return Response(status_code=204, headers={"Draft-Tag": tag})

    async def remove_draft(self, request: Request) -> Response:
        visit, path = await self._door.admit(request, for_file=True), request.path_params["path"]
        replaced = request.headers.get("draft-tag", "")
        async with visit.allowance.turn:
            await asyncio.to_thread(lambda: self._drafts(visit).remove(path, replaced))
        return Response(status_code=204)
