"""Pages, JSON, downloads and refusals."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Self
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from nbjudge.language import say
from nbjudge.model.notes import Note, note
from nbjudge.reports.class_report import SCRIPT, InlineScript
from nbjudge.reports.rendering import outputs, template

TEMPLATES = Path(__file__).parent / "templates"
PIECE = 1 << 18
SCRIPTS = {path.stem: InlineScript.read(path) for path in sorted(TEMPLATES.glob("*.js"))}


class Refusal(Exception):
    def __init__(self, status: int, cause: Note | str, headers: dict[str, str] | None = None):
        """Plain text is for graders, whose pages are in English."""
        self.status, self.cause, self.headers = status, cause, headers

    @classmethod
    def not_found(cls) -> Self:
        """The same for all that is closed or absent, so that it tells nothing."""
        return cls(404, note("There is no such page. Check your link, or ask for a new one."))

    @classmethod
    def too_often(cls, wait: float) -> Self:
        seconds = math.ceil(wait)
        cause = note("Too many requests at once. Try again in {seconds} s.", seconds=seconds)
        return cls(429, cause, {"Retry-After": str(seconds)})

    @classmethod
    def try_later(cls) -> Self:
        return cls(503, note("The server could not do this just now. Try again in a minute."))

    @classmethod
    def failed(cls) -> Self:
        cause = note("Something went wrong on the server. Try again, and report it if it goes on.")
        return cls(500, cause)

    def text(self, language: str = "en") -> str:
        return say(self.cause, language) if isinstance(self.cause, Note) else self.cause

    def reply(self, request: Request) -> Response:
        language = language_for(request)
        cause = self.text(language)
        if wants_json(request):
            return JSONResponse({"status": "refused", "error": cause}, self.status, self.headers)
        back = getattr(request.state, "home", "")
        response = page("refusal.html", language, self.status, cause=cause, back=back)
        response.headers.update(self.headers or {})
        return response


@cache
def policy(framed_by: str) -> str:
    """Only our own scripts run, and a page can load nothing from, or send nothing to, elsewhere."""
    scripts = " ".join(script.source for script in (SCRIPT, *SCRIPTS.values()))
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; img-src data:; "
        f"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors {framed_by}"
    )


def language_for(request: Request) -> str:
    """The notebook's, or the browser's where there is no notebook to go by."""
    preferred = request.headers.get("accept-language", "")
    return getattr(request.state, "language", "ru" if preferred.startswith("ru") else "en")


def wants_json(request: Request) -> bool:
    return "application/json" in request.headers.get("accept", "")


def render(name: str, language: str = "en", /, **values: object) -> str:
    return template(name, language, TEMPLATES).render(scripts=SCRIPTS, outputs=outputs, **values)


def html(text: str, status: int = 200) -> Response:
    return HTMLResponse(text.encode(errors="replace"), status)


def page(name: str, language: str = "en", status: int = 200, /, **values: object) -> Response:
    return html(render(name, language, **values), status)


def download(name: str, content: bytes) -> Response:
    """A browser saves it and never shows it, since it may be a student's HTML."""
    plain = re.sub(r"[^A-Za-z0-9 .()+-]", "_", name)  # curl reads only this form of the name
    whole = quote(name, safe="")
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{whole}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Content-Length": str(len(content)),
    }
    # In pieces, or each slow reader of a large file would have a copy of it in memory.
    pieces = (content[at : at + PIECE] for at in range(0, len(content), PIECE))
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")
