"""Works at a desk in a real browser, as a student would, with every other host blocked."""

import contextlib
import re

import browsers
from playwright.sync_api import expect

PATIENCE = 3 * browsers.PATIENCE  # Python takes seconds to start even on an idle machine
expect.set_options(timeout=PATIENCE)
OTHER_HOST = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
NO_PYTHON = "window.Worker = class extends EventTarget { postMessage() {} terminate() {} }"
# A spinner would be drawn 60 times a second for as long as Python works.
NO_ANIMATION = """const still = new CSSStyleSheet();
still.replaceSync("*, ::before, ::after { animation: none !important }");
document.adoptedStyleSheets = [still];"""
CELLS = "lab.contentWindow.jupyterapp.shell.currentWidget.content"


@contextlib.contextmanager
def computer(browser, python=True, **options):
    """A browser with nothing stored. Without Python it is several seconds faster."""
    strayed = []

    with contextlib.closing(browser.new_context(**options)) as context:
        context.set_default_timeout(PATIENCE)
        # Not with a route, which would turn the browser's cache off.
        context.on("request", lambda r: OTHER_HOST.match(r.url) and strayed.append(r.url))
        context.add_init_script(NO_ANIMATION)
        if not python:
            context.add_init_script(NO_PYTHON)
        # The page's own policy stops a request before it is made.
        context.on("console", lambda m: "Security Policy" in m.text and strayed.append(m.text))
        yield context
    assert strayed == []


class Desk:
    def __init__(self, page):
        self.page = page
        self.lab = page.frame_locator("#lab")
        self.shown = self.lab.locator(".jp-MainAreaWidget:visible")
        page.on("dialog", lambda dialog: dialog.accept())  # "Leave this page?"
        self.wait()

    @classmethod
    def at(cls, context, url):
        page = context.new_page()
        page.goto(url)
        return cls(page)

    def wait(self):
        self.page.wait_for_selector("body[data-ready]")
        self.set_patience(interrupt=PATIENCE, drafts=PATIENCE)  # the machine may be busy

    def reload(self):
        self.page.reload()
        self.wait()

    def start_no_more_kernels(self):
        """Neither now nor after a reload."""
        self.page.context.add_init_script(NO_PYTHON)
        self.page.evaluate(f"lab.contentWindow.eval({NO_PYTHON!r}); null")

    def open(self, path):
        self.page.click(f"[data-tab='{path}']")
        self.page.wait_for_selector(f"[data-tab='{path}'][aria-current]")
        self.shown.locator(".cm-content").first.wait_for(state="attached")

    def open_file(self, path):
        """One that has no button in the bar."""
        commands = "lab.contentWindow.jupyterapp.commands"
        opening = f"{commands}.execute('docmanager:open', {{path: {path!r}, factory: 'Editor'}})"
        self.page.evaluate(f"{opening}.then((widget) => widget.context.ready)")

    def menu(self, item):
        self.page.click("#menu summary")
        self.page.click(f"#{item}")

    def sources(self):
        """Of the notebook on the screen, by the cells' nbgrader ids or else their places."""
        cells = self.page.evaluate(f"{CELLS}.model.toJSON().cells")
        return {
            cell["metadata"].get("nbgrader", {}).get("grade_id", place): cell["source"]
            for place, cell in enumerate(cells)
        }

    def select(self, name):
        place = list(self.sources()).index(name)
        self.page.evaluate(f"{CELLS}.activeCellIndex = {place}; {CELLS}.scrollToItem({place})")
        return self.shown.locator(f".jp-Cell[data-windowed-list-index='{place}']")

    def type(self, name, source):
        """`name` is a cell's, or None in a module."""
        place = self.shown if name is None else self.select(name)
        place.locator(".cm-line").first.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(source)
        return place

    def run(self, name, source):
        """Returns the cell's output, which may not have come yet."""
        cell = self.type(name, source)
        self.page.keyboard.press("Control+Enter")
        return cell.locator(".jp-OutputArea")

    def run_all(self):
        command = "lab.contentWindow.jupyterapp.commands.execute('notebook:run-all-cells')"
        pause = f"new Promise((resolve) => setTimeout(resolve, {PATIENCE}, 'It never ended.'))"
        assert self.page.evaluate(f"Promise.race([{command}.then(() => null), {pause}])") is None

    def set_patience(self, **ms):
        lab = "import(new URL('../page/lab.js', lab.src))"
        self.page.evaluate(f"(ms) => {lab}.then((lab) => Object.assign(lab.patience, ms))", ms)

    def interrupt(self):
        self.shown.locator("[data-command='notebook:interrupt-kernel']").click()

    def outputs(self):
        cells = self.page.evaluate(f"{CELLS}.model.toJSON().cells")
        return [output for cell in cells for output in cell.get("outputs", ())]

    def wait_until(self, state):
        self.page.wait_for_selector(f"#saving[data-state={state}]")

    def download(self):
        with self.page.expect_download() as download:
            self.menu("download")
        return download.value
