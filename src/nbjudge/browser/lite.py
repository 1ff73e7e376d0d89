"""The files that are the same for every student: JupyterLite, its Python and our scripts."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from nbjudge.browser import build
from nbjudge.browser.libraries import ADDED, LOCK, Libraries

PAGE = Path(__file__).parent / "page"
LOCALES = {"en": "en", "ru": "ru_RU"}
# With these a browser allows shared memory, which `input()`, files and the Stop button need.
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
_DISABLED = [
    "@jupyterlite/application-extension:clear-browser-data",
    "@jupyterlite/application-extension:opener",
    "@jupyterlite/application-extension:service-worker-manager",
    "@jupyterlite/application-extension:share-file",
    "@jupyterlab/application-extension:dirty",  # our page knows better what is not saved
    "@jupyterlab/apputils-extension:splash",
    "@jupyterlab/help-extension:resources",  # they are on other hosts
]
# What we load with Python itself. Otherwise the kernel would install them one by one.
_KERNEL = ["comm", "ipykernel", "ipython", "jedi", "micropip", "piplite", "pyodide-kernel"]


def policy(*scripts: str) -> str:
    """Nothing is loaded from, or sent to, another host. `scripts` are the hashes of inline ones.
    JupyterLab compiles its schemas with eval, and styles its elements inline."""
    return (
        f"default-src 'self'; script-src 'self' 'unsafe-eval' {' '.join(scripts)}; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "media-src 'self' data: blob:; font-src 'self' data:; worker-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'none'"
    )


class Lite:
    def __init__(self, course_folder: Path, tell: Callable[[str], None]) -> None:
        folder = build.built(tell)
        self.libraries = Libraries(folder / "pyodide", course_folder / ADDED)
        ours: dict[str, bytes] = {
            **{f"page/{path.name}": path.read_bytes() for path in sorted(PAGE.glob("*.*"))},
            "pyodide/python.js": (PAGE / "python.js").read_bytes(),
            f"pyodide/{LOCK}": self.libraries.lock,
            **_frames(),
        }
        del ours["page/desk.html"], ours["page/frame.html"], ours["page/python.js"]
        del ours["page/isolate.js"]  # only a static site has a service worker
        self.files: dict[str, Path | bytes] = {
            **{
                path.relative_to(folder).as_posix(): path
                for path in folder.rglob("*")
                if path.is_file() and path.suffix != ".gz"
            },
            **{f"pyodide/{name}": path for name, path in self.libraries.files.items()},
            **ours,
        }
        # It is part of every address, so a browser may keep the files for good.
        self.version = hashlib.sha256(b"".join([folder.name.encode(), *ours.values()])).hexdigest()
        self.version = self.version[:16]


def _frames() -> dict[str, bytes]:
    """JupyterLite reads its settings from a page's folder, and from the folder above."""
    empty = b'<script id="jupyter-config-data" type="application/json">{}</script>'
    frame = (PAGE / "frame.html").read_text("utf-8").replace("POLICY", policy()).encode()
    no_settings = json.dumps({"metadata": {"jupyter-lite": {}}}).encode()
    files = {"index.html": empty, "jupyter-lite.ipynb": no_settings}
    for language, locale in LOCALES.items():
        settings = json.dumps({"jupyter-config-data": _settings(locale)}).encode()
        files[f"{language}/index.html"] = frame
        files[f"{language}/jupyter-lite.json"] = settings
        files[f"{language}/jupyter-lite.ipynb"] = no_settings
    return files


def _settings(locale: str) -> dict[str, object]:
    in_memory = ["memoryStorageDriver"]  # so nothing stays on a shared computer
    return {
        "appUrl": "/lab",
        "faviconUrl": "data:,",
        "settingsUrl": "../build/schemas",
        "themesUrl": "./build/themes",
        "mode": "single-document",
        "exposeAppInBrowser": True,
        "enableMemoryStorage": True,
        "contentsStorageDrivers": in_memory,
        "settingsStorageDrivers": in_memory,
        "workspacesStorageDrivers": in_memory,
        "disabledExtensions": _DISABLED,
        "litePluginSettings": {
            "@jupyterlite/pyodide-kernel-extension:kernel": {
                "pyodideUrl": "./../pyodide/python.js",
                "disablePyPIFallback": True,
                "loadPyodideOptions": {"packages": _KERNEL},
            }
        },
        "settingsOverrides": {
            "@jupyterlab/translation-extension:plugin": {"locale": locale},
            "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
            "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
            "@jupyterlab/statusbar-extension:plugin": {"visible": False},
            "@jupyterlab/notebook-extension:tracker": {
                "codeCellConfig": {"lineNumbers": True},  # errors name lines
            },
        },
    }
