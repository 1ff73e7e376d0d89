"""Times the notebook in the browser, over loopback: `python -m benchmarks.browser`."""

import asyncio
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

import servers  # noqa: E402
from browsers import installed  # noqa: E402
from courses import Course, write  # noqa: E402
from desks import CELLS, PATIENCE, Desk  # noqa: E402
from playwright.sync_api import sync_playwright  # noqa: E402

RUNS = 3
VISITS = "first", "second"
# Asked at every frame. Playwright's own waiting for an element looks only twice a second.
ON_SCREEN = """() => "ready" in document.body.dataset
    && lab.contentDocument.querySelector(".jp-MainAreaWidget h1")?.offsetHeight > 0"""


class Meter:
    """Passes connections on to the server, and counts the bytes that it sends."""

    def __init__(self, url):
        self.bytes, self._port = 0, urlsplit(url).port
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        starting = asyncio.start_server(self._connect, "127.0.0.1", 0)
        listener = asyncio.run_coroutine_threadsafe(starting, loop).result()
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    async def _connect(self, from_browser, to_browser):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        both = self._copy(from_browser, to_server, 0), self._copy(from_server, to_browser, 1)
        await asyncio.gather(*both, return_exceptions=True)

    async def _copy(self, reader, writer, weight):
        while chunk := await reader.read(1 << 18):
            self.bytes += weight * len(chunk)
            writer.write(chunk)
            await writer.drain()
        writer.close()


def visit(playwright, profile, url):
    """Seconds until the lesson shows, and until its first cell has run."""
    with playwright.chromium.launch_persistent_context(
        profile, executable_path=installed()
    ) as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(url)
        page.wait_for_function(ON_SCREEN, timeout=PATIENCE)
        shown = time.perf_counter() - started
        desk = Desk(page)
        first = page.evaluate(f"{CELLS}.widgets.findIndex((cell) => cell.model.type === 'code')")
        desk.select(first)
        page.evaluate("lab.contentWindow.jupyterapp.commands.execute('notebook:run-cell')")
        assert desk.outputs()
        return shown, time.perf_counter() - started


def megabytes(playwright, profile, meter, path):
    """In a visit of its own, because counting takes time."""
    meter.bytes = 0
    visit(playwright, profile, meter.url + path)
    return meter.bytes / 10**6


def main():
    with tempfile.TemporaryDirectory() as scratch:
        course = Course.conv(Path(scratch, "course"))
        course.nbjudge("site", "conv")  # so that the one build is not timed
        course.nbjudge("invite", "--roster", write(course.root / "class.csv", "student\nmade-up\n"))
        course.links = servers.links_in(course.root / "links.csv")
        with servers.Server(course) as server, sync_playwright() as playwright:
            server.hand_in("made-up", course.path("release").read_bytes())  # waits for the workers
            meter, path = Meter(server.url), server.address("made-up", "/browser")
            print("| Visit | On screen, s | First cell has run, s | Downloaded, MB |")
            print("|---|---|---|---|")
            counted = Path(scratch, "counted")
            sizes = {name: megabytes(playwright, counted, meter, path) for name in VISITS}
            for run in range(RUNS):
                for name in VISITS:
                    shown, ran = visit(playwright, Path(scratch, f"run{run}"), server.url + path)
                    print(f"| {name} | {shown:.1f} | {ran:.1f} | {sizes[name]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
