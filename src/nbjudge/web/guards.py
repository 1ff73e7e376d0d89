"""What every request passes through: headers for the browser, and checks on where it came from."""

import asyncio
import time
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nbjudge.browser.lite import ISOLATION
from nbjudge.web.replies import Refusal, policy

HEADERS = {
    "Referrer-Policy": "no-referrer",  # the address holds the secret
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app = app
        self._host = urlsplit(url).netloc
        self._desks = f"{unquote(urlsplit(url).path)}/d/"
        self._headers = HEADERS | {"Content-Security-Policy": policy("'none'")}
        if url.startswith("https:"):
            self._headers["Strict-Transport-Security"] = "max-age=15552000"
        # A desk shows feedback in a frame. No other page may have these headers: because they
        # differ, a browser keeps a desk's code away from every other window of ours.
        self._at_desk = self._headers | ISOLATION | {"Content-Security-Policy": policy("'self'")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_desk = scope["path"].startswith(self._desks)
                for name, value in (self._at_desk if is_desk else self._headers).items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        changes_something = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD")
        if changes_something and self._is_forged(Headers(scope=scope)):
            app = PlainTextResponse("This request came from another site's page.", 403)
        await app(scope, receive, send_with_headers)

    def _is_forged(self, headers: Headers) -> bool:
        """A browser says whose page sent a request, and no page can change that. curl says none."""
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        # An older browser calls our own pages "null", because they send no referrer. Another
        # site could do the same, but would still need the secret in the address.
        origin = headers.get("origin", "null")
        ours = self._host, headers.get("host")
        return origin != "null" and origin.partition("://")[2] not in ours


class Rate:
    """Lets `burst` things happen at once, and then one every `seconds`."""

    def __init__(self, burst: int, seconds: float) -> None:
        self._burst, self._seconds = burst, seconds
        self._paid_until = 0.0

    def spend(self) -> None:
        now = time.monotonic()
        paid_until = max(self._paid_until, now) + self._seconds
        if (wait := paid_until - now - self._burst * self._seconds) > 1e-6:
            raise Refusal.too_often(wait)
        self._paid_until = paid_until

    def charge(self, more: float) -> None:
        """The last thing turned out to be worth this many more."""
        self._paid_until += more * self._seconds


class Allowance:
    """One student's share of the server."""

    def __init__(self) -> None:
        self.requests = Rate(burst=60, seconds=0.2)
        self.uploads = Rate(burst=12, seconds=10)
        self.rehearsals = Rate(burst=6, seconds=20)
        self.files = Rate(burst=2000, seconds=0.1)  # that a desk loads or saves
        self.saves = Rate(burst=60, seconds=0.5)  # of drafts; each megabyte counts as one more
        self.saving = asyncio.Lock()  # so that one draft at a time is in memory
        self.rehearsing = asyncio.Lock()  # and one rehearsal at a time runs
        self.turn = asyncio.Lock()  # their requests take one thread between them
        self.arrival = asyncio.Lock()  # and their uploads are checked one after another
