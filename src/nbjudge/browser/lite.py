"""The files that are the same for every student: JupyterLite, its Python and our scripts."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from nbjudge.browser import build
from nbjudge.browser.libraries import ADDED, LOCK, Libraries

PAGE = Path(__file__).parent / "page"
PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PAGE), autoescape=True, undefined=jinja2.StrictUndefined
)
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
    "@jupyterlab/filebrowser-extension:open-url",  # other hosts are blocked
    "@jupyterlab/help-extension",  # its pages are on other hosts
    # An assignment needs none of these, and each one makes the start slower.
    "@jupyterlite/application-extension:lsp-connection-manager",
    "@jupyterlite/application-extension:plugin-manager",
    "@jupyterlab/application-extension:property-inspector",
    "@jupyterlab/application-extension:top-bar",
    "@jupyterlab/apputils-extension:kernel-status",
    "@jupyterlab/apputils-extension:running-sessions-status",
    "@jupyterlab/celltags-extension",
    "@jupyterlab/completer-extension:inline-completer",
    "@jupyterlab/completer-extension:inline-completer-factory",
    "@jupyterlab/completer-extension:inline-history",
    "@jupyterlab/console-extension",
    "@jupyterlab/fileeditor-extension:language-server",
    "@jupyterlab/inspector-extension",
    "@jupyterlab/logconsole-extension",
    "@jupyterlab/lsp-extension",
    "@jupyterlab/metadataform-extension",
    "@jupyterlab/notebook-extension:active-cell-tool",
    "@jupyterlab/notebook-extension:code-console",
    "@jupyterlab/notebook-extension:kernel-status",
    "@jupyterlab/notebook-extension:language-server",
    "@jupyterlab/notebook-extension:metadata-editor",
    "@jupyterlab/notebook-extension:tools",
    "@jupyterlab/notebook-extension:update-raw-mimetype",
    "@jupyterlab/running-extension",
    "@jupyterlab/settingeditor-extension",
    "@jupyterlab/statusbar-extension",
    "@jupyterlab/terminal-extension",
    "@jupyterlab/tooltip-extension:consoles",
    "@jupyterlab/workspaces-extension",
]
_KERNEL_PLUGIN = "@jupyterlite/pyodide-kernel-extension:kernel"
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
            **_frames(folder),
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


def _frames(folder: Path) -> dict[str, bytes]:
    """Each holds its settings, so that JupyterLite need not ask for them."""
    built = json.loads((folder / "jupyter-lite.json").read_bytes())["jupyter-config-data"]
    frame = PAGES.get_template("frame.html")
    return {
        f"{language}/index.html": frame.render(
            policy=policy(), settings=_settings(built, locale)
        ).encode()
        for language, locale in LOCALES.items()
    }


def _settings(built: dict[str, Any], locale: str) -> dict[str, object]:
    """frame.js completes the addresses that begin with ./"""
    in_memory = ["memoryStorageDriver"]  # so nothing stays on a shared computer
    return built | {
        "appUrl": "/lab",
        "settingsUrl": "./build/schemas",
        "themesUrl": "build/themes",
        "mode": "single-document",
        "exposeAppInBrowser": True,
        "enableMemoryStorage": True,
        "contentsStorageDrivers": in_memory,
        "settingsStorageDrivers": in_memory,
        "workspacesStorageDrivers": in_memory,
        "disabledExtensions": _DISABLED,
        "litePluginSettings": {
            _KERNEL_PLUGIN: {
                **built["litePluginSettings"][_KERNEL_PLUGIN],
                "pyodideUrl": "./pyodide/python.js",
                "disablePyPIFallback": True,
                "loadPyodideOptions": {"packages": _KERNEL},
            }
        },
        "settingsOverrides": {
            "@jupyterlab/translation-extension:plugin": {"locale": locale},
            "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
            "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
            "@jupyterlab/filebrowser-extension:browser": {"showLastModifiedColumn": False},
            "@jupyterlab/notebook-extension:tracker": {
                "codeCellConfig": {"lineNumbers": True},  # errors name lines
            },
        },
    }
