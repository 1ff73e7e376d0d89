"""Builds JupyterLite with its Python, once for each user of this machine."""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import filelock
import platformdirs

from nbjudge.errors import CannotRun

PYODIDE = "314.0.8"  # the one for which the pinned jupyterlite-pyodide-kernel was made
WHEEL_TAGS = ("--python-version", "3.14", "--platform", "pyemscripten_2026_0_wasm32")
WHEELS = Path(__file__).with_name("wheels.txt")  # `make pins` writes it
RUNTIME = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "python_stdlib.zip",
    "pyodide-lock.json",
)
_TOOLS = ("jupyterlite-core", "jupyterlite-pyodide-kernel", "jupyterlab-language-pack-ru-ru")
_KERNEL = "@jupyterlite/pyodide-kernel-extension"
# JupyterLite's own pages and its service worker are left out. Ours take their place.
_KEPT = ("api", "build", "extensions", "pyodide", "jupyter-lite.json")
# The scripts that the pinned JupyterLite asks for before it shows a notebook, as a browser's list
# of requests names them. They load much faster as one file. Any other still loads by itself.
_FIRST_SCRIPTS = """
    jlab_core 137 256 447 644 723 953 981 1104 1164 1359 1459 1495 1664 2282 2368 2585 2819 2982
    3058 3429 3653 3703 3732 3776 3896 4121 4164 4228 4275 4402 4641 4858 5017 5058 5079 5244
    5283 5353 5655 5751 5754 5876 6136 6656 6757 6920 7387 8068 8070 8150 8179 8198 8262 8470
    8522 8985 9283 9641 9650 9713 9784 9855
"""
_COMPRESSED = (".js", ".mjs", ".json", ".css", ".wasm")


def built(tell: Callable[[str], None]) -> Path:
    """The folder of the build. Its name changes with everything that goes into it."""
    folder = platformdirs.user_cache_path("nbjudge") / "browser" / _fingerprint()
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            tell("Building the notebook for the browser. This downloads 15 MB, and happens once.")
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _build(Path(scratch)).rename(folder)
            tell("The notebook for the browser is ready.")
    return folder


def _fingerprint() -> str:
    try:
        versions = [metadata.version(name) for name in _TOOLS]
    except metadata.PackageNotFoundError as error:
        raise CannotRun(
            f"The notebook in the browser needs {error.name}. Install nbjudge with its `browser` "
            'extra: pip install "PATH_TO_THE_CHECKOUT[browser]".'
        ) from None
    recipe = Path(__file__).read_bytes() + WHEELS.read_bytes()
    return hashlib.sha256(repr(versions).encode() + recipe).hexdigest()[:16]


def _build(scratch: Path) -> Path:
    site = scratch / "site"
    runtime = _download_runtime(scratch)
    _build_jupyterlite(scratch, site)
    runtime.rename(site / "pyodide")
    download = ["pip", "download", "--no-deps", "--only-binary=:all:", *WHEEL_TAGS]
    _run([sys.executable, "-m", *download, "-r", str(WHEELS), "-d", str(site / "pyodide")], scratch)
    for name in ("ipykernel", "piplite", "pyodide_kernel"):
        for wheel in (site / "extensions").rglob(f"{name}-*.whl"):
            shutil.copy(wheel, site / "pyodide")
    _join_first_scripts(site / "build")
    kept = scratch / "kept"
    kept.mkdir()
    for name in _KEPT:
        (site / name).rename(kept / name)
    for path in list(kept.rglob("*")):
        if path.name == "service-worker.js" or path.suffix == ".map":
            path.unlink()
        elif path.suffix in _COMPRESSED and path.is_file():
            Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), 6))
    return kept


def _join_first_scripts(folder: Path) -> None:
    with (folder / "first.js").open("wb") as joined:
        for name in _FIRST_SCRIPTS.split():
            for script in folder.glob(f"{name}.*.js"):
                joined.write(script.read_bytes() + b"\n;")
                script.unlink()


def _download_runtime(scratch: Path) -> Path:
    npm = shutil.which("npm")
    if npm is None:
        raise CannotRun(
            "The notebook in the browser needs npm, once, to download Pyodide. Install npm, which "
            "comes with Node.js, and try again."
        )
    _run([npm, "pack", f"pyodide@{PYODIDE}"], scratch)
    runtime = scratch / "runtime"
    runtime.mkdir()
    with tarfile.open(scratch / f"pyodide-{PYODIDE}.tgz") as archive:
        for name in RUNTIME:
            member = archive.extractfile(f"package/{name}")
            assert member is not None
            (runtime / name).write_bytes(member.read())
    return runtime


def _build_jupyterlite(scratch: Path, site: Path) -> None:
    kernel = metadata.distribution("jupyterlite-pyodide-kernel")
    manifest = next(f for f in kernel.files or () if f.match(f"{_KERNEL}/package.json"))
    config = {
        "LiteBuildConfig": {
            "output_dir": str(site),
            "apps": ["lab"],
            "no_sourcemaps": True,
            "no_unused_shared_packages": True,
            # Other extensions of this environment, such as nbgrader's, need a Jupyter server.
            "ignore_sys_prefix": ["federated_extensions"],
            "federated_extensions": [str(Path(manifest.locate()).resolve().parent)],
        }
    }
    (scratch / "jupyter_lite_config.json").write_text(json.dumps(config))
    _run([sys.executable, "-m", "jupyterlite_core", "build"], scratch)


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_lines = "\n".join((done.stderr or done.stdout).strip().splitlines()[-5:])
        raise CannotRun(
            "The notebook for the browser could not be built. The first build needs the network. "
            f"This command failed: {' '.join(command)}\n{last_lines}"
        )
