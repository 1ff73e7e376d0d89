"""Which libraries the browser's Python has, and which ones an assignment would miss."""

import hashlib
import json
import sys
import zipfile
from collections.abc import Iterable, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path, PurePosixPath
from typing import Any

from nbjudge.browser.build import PYODIDE, WHEEL_TAGS
from nbjudge.errors import CannotRun

ADDED = "pyodide"  # the course's folder for more libraries
LOCK = "pyodide-lock.json"
# The parts of the standard library that Pyodide leaves out.
_REMOVED = {
    *("curses", "dbm", "ensurepip", "fcntl", "grp", "idlelib", "lib2to3", "msvcrt", "pwd"),
    *("resource", "syslog", "termios", "tkinter", "turtle", "turtledemo", "venv", "winreg"),
}
_BUILT_IN = (sys.stdlib_module_names - _REMOVED) | {"js", "pyodide", "pyodide_js"}
_MARKERS = {
    "sys_platform": "emscripten",
    "platform_system": "Emscripten",
    "platform_machine": "wasm32",
    "os_name": "posix",
    "python_version": "3.14",
    "python_full_version": "3.14.0",
    "extra": "",
}


class Libraries:
    """Ours, then those of a full distribution in the course's folder, then its loose wheels."""

    def __init__(self, ours: Path, added: Path) -> None:
        self._info = json.loads((ours / LOCK).read_bytes())["info"]
        self._packages: dict[str, dict[str, Any]] = {}
        self.files: dict[str, Path] = {}
        self._add(ours, map(_describe, sorted(ours.glob("*.whl"))))
        listed = self._distribution(added)
        self._add(added, listed)
        known = {package["file_name"] for package in listed}
        self._add(added, (_describe(w) for w in sorted(added.glob("*.whl")) if w.name not in known))

    def _add(self, folder: Path, packages: Iterable[dict[str, Any]]) -> None:
        for package in packages:
            if (path := folder / package["file_name"]).is_file():
                self._packages[_canonical(package["name"])] = package
                self.files[path.name] = path

    def _distribution(self, folder: Path) -> list[dict[str, Any]]:
        if not (folder / LOCK).is_file():
            return []
        try:
            lock = json.loads((folder / LOCK).read_bytes())
            if lock["info"]["abi_version"] == self._info["abi_version"]:
                return list(lock["packages"].values())
        except (ValueError, KeyError, TypeError):
            pass
        raise CannotRun(f"{folder} does not hold Pyodide {PYODIDE}. Put that version there.")

    @property
    def lock(self) -> bytes:
        """Pyodide's list of packages. It names only files that we have, so none is asked for
        elsewhere."""
        packages = {
            name: package | {"depends": self._present(package["depends"])}
            for name, package in self._packages.items()
        }
        return json.dumps({"info": self._info, "packages": packages}).encode()

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in map(_canonical, names) if name in self._packages]

    def providing(self, modules: Iterable[str]) -> list[str]:
        wanted = set(modules)
        return sorted(n for n, package in self._packages.items() if wanted & {*package["imports"]})

    def warning(self, assignment: str, imports: Mapping[str, str]) -> str | None:
        """`imports` gives, for each module, a file that imports it."""
        missing = [
            f"{module} (in {file})"
            for module, file in sorted(imports.items())
            if module not in _BUILT_IN and not self.providing([module])
        ]
        if not missing:
            return None
        return (
            f"{assignment} imports what the browser does not have: {', '.join(missing)}.\n"
            f"  For pandas, Matplotlib, SciPy and many more, download pyodide-{PYODIDE}.tar.bz2 "
            "from Pyodide's releases on GitHub, and unpack it in the course's folder. "
            f"That makes the folder {ADDED}/.\n"
            f"  For a library from PyPI, run: pip download -d {ADDED} --only-binary=:all: "
            f"{' '.join(WHEEL_TAGS)} NAME"
        )


def _canonical(name: str) -> str:
    from packaging.utils import canonicalize_name

    return canonicalize_name(name)


def _describe(wheel: Path) -> dict[str, Any]:
    from packaging.requirements import Requirement

    if not wheel.name.endswith(("-none-any.whl", f"-{WHEEL_TAGS[-1]}.whl")):
        raise CannotRun(f"{wheel} was built for another platform than the browser. Remove it.")
    try:
        with zipfile.ZipFile(wheel) as archive:
            paths = [PurePosixPath(name) for name in archive.namelist()]
            about = next(p.parts[0] for p in paths if p.parts[0].endswith(".dist-info"))
            found = PathDistribution(zipfile.Path(archive, f"{about}/"))
            name, version, requires = found.name, found.version, found.requires or []
    except (zipfile.BadZipFile, StopIteration):
        raise CannotRun(f"{wheel} is damaged. Download it again.") from None
    needs = map(Requirement, requires)
    tops = {path.parts[0].partition(".")[0] for path in paths if path.suffix in (".py", ".so")}
    return {
        "name": _canonical(name),
        "version": version,
        "file_name": wheel.name,
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "imports": sorted(filter(str.isidentifier, tops)),
        "depends": [n.name for n in needs if n.marker is None or n.marker.evaluate(_MARKERS)],
        "install_dir": "site",
        "package_type": "package",
    }
