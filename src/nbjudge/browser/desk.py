"""The desk: our page around JupyterLite, for one assignment."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import quote

from markupsafe import Markup

from nbjudge.browser.lite import LOCALES, PAGES, Lite, policy
from nbjudge.language import language_of, translate
from nbjudge.notebook import syntax
from nbjudge.notebook.read import Unreadable, load, python_text, text_of


class Desk:
    def __init__(self, name: str, files: Mapping[str, bytes], editable: Sequence[str] = ()) -> None:
        """`files` are the released ones, by their paths. Of the `editable` ones, a student's
        version is graded."""
        self.name = name
        self.files = files = {p: files[p] for p in files if "/." not in f"/{p}"}  # not hidden ones
        self.version = hashlib.sha256(repr(sorted(_digests(files))).encode()).hexdigest()[:16]
        self.imports: dict[str, str] = {}  # for each library, a file that imports it
        self.language = "en"
        self.modules: list[str] = []  # those that students write
        lessons: list[str] = []
        graded: list[str] = []
        for path, content in sorted(files.items()):
            if path.endswith(".py"):
                self._read_imports(path, [python_text(content)])
            elif path.endswith(".ipynb") and "/" not in path:
                (graded if self._read_notebook(path, content) else lessons).append(path)
        self.work = [*(graded or lessons), *self.modules]
        self.editable = [path for path in editable if path in files and path not in self.work]
        self.tabs = [*lessons, *graded, *self.modules]

    def _read_notebook(self, path: str, content: bytes) -> bool:
        """Whether it holds anything to grade."""
        try:
            notebook = load(content, path)
        except Unreadable:
            return False
        cells = notebook["cells"]
        self._read_imports(path, [text_of(c["source"]) for c in cells if c["cell_type"] == "code"])
        prose = " ".join(text_of(c["source"]) for c in cells if c["cell_type"] == "markdown")
        is_graded = any(c.get("metadata", {}).get("nbgrader", {}).get("grade") for c in cells)
        ours = notebook.get("metadata", {}).get("nbjudge", {})
        self.modules += [m for m in ours.get("modules", ()) if m not in self.modules]
        if is_graded or self.language == "en":
            stated = ours.get("language")
            self.language = stated if stated in LOCALES else language_of(prose)
        return is_graded

    def _read_imports(self, path: str, sources: list[str]) -> None:
        own = {part.removesuffix(".py") for f in self.files for part in PurePosixPath(f).parts}
        for module in syntax.libraries(sources):
            if (library := module.partition(".")[0]) not in own:
                self.imports.setdefault(library, path)

    def page(self, lite: Lite, lite_url: str, files_url: str, bar: str | None = None) -> str:
        """`bar` is the server's part of the page. Without one, the work stays in the browser."""
        return PAGES.get_template("desk.html").render(
            t=lambda text, **values: translate(text, self.language, **values),
            desk=self,
            policy=policy(),
            lite=lite_url,
            bar=bar and Markup(bar),
            settings={
                "name": self.name,
                "files": {path: f"{files_url}/{quote(path)}" for path in self.files},
                "tabs": self.tabs,
                "work": self.work,
                "editable": self.editable,
                "version": self.version,
            },
            python={
                "packages": lite.libraries.providing(self.imports),
                "reloads": bool(self.modules),
                "tooMuch": translate(
                    "[The rest of the output is not shown, because it is too long.]", self.language
                ),
            },
        )


def _digests(files: Mapping[str, bytes]) -> list[tuple[str, str]]:
    return [(path, hashlib.sha256(content).hexdigest()) for path, content in files.items()]
