"""The hosts of `make matrix`. Each is made once and kept, and gets this checkout on every run."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from courses import BIN, ROOT, run, write
from platformdirs import user_cache_path

USUAL = "venv-3.11 venv-3.13 uv-3.12 uv-3.14 conda-3.11 conda-3.12 conda-3.13 conda-3.14"
HOSTS = (os.environ.get("HOSTS") or f"{USUAL} lowest torch wine postgresql").split()
collect_ignore = [] if "postgresql" in HOSTS else ["test_postgresql.py"]
collect_ignore += ["test_hosts.py"] if HOSTS == ["postgresql"] else []
CACHE = user_cache_path("nbjudge-matrix")
UV = BIN / "uv"
# What a first login gives: no environment is activated.
BARE = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
BARE["PATH"] = os.pathsep.join(p for p in os.get_exec_path() if Path(p) != BIN)


@dataclass
class Host:
    name: str
    command: tuple
    environment: dict

    def nbjudge(self, folder, *arguments, **options):
        done = run(folder, *self.command, *arguments, env=self.environment, **options)
        assert not re.search("Traceback|[Ww]arning", done.text), done.text
        return done

    def start(self, folder, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [*self.command, *arguments]
        return subprocess.Popen(command, cwd=folder, env=self.environment, **pipes)


def call(*command, env=BARE):
    subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL)


@contextlib.contextmanager
def unless_made(name):
    """Yields the folder if it has yet to be made. One that was left half made is made again."""
    folder, mark = CACHE / name, CACHE / f"{name}.made"
    if mark.exists() and folder.exists():
        yield None
        return
    shutil.rmtree(folder, ignore_errors=True)
    yield folder
    write(mark, "")


def conda(name, *packages):
    with unless_made(name) as folder:
        if folder:
            from_conda_forge(folder, *packages)
    return CACHE / name


def from_conda_forge(folder, *packages):
    if not shutil.which("micromamba"):
        pytest.fail(f"{folder.name} needs micromamba on PATH.", pytrace=False)
    channel = ("--override-channels", "-c", "conda-forge")
    call("micromamba", "create", "-qy", "-p", folder, *channel, *packages)


def interpreter(version):
    """One of this machine's, or else conda-forge's."""
    found = run(ROOT, UV, "python", "find", "--system", version, env=BARE, expect=None)
    return found.stdout.strip() or conda(f"python-{version}", f"python={version}") / "bin/python"


def uv_install(wheel, *arguments):
    again = ("--reinstall-package", "nbjudge", "--system-certs")
    call(UV, "pip", "install", "-q", *again, wheel, *arguments)


def linux(name, wheel):
    kind, _, version = name.partition("-")
    python = CACHE / name / "bin/python"
    if kind in ("conda", "torch"):
        extra = ["pytorch-cpu"] if kind == "torch" else []
        conda(name, f"python={version or 3.13}", "pandas", "matplotlib-base", *extra)
        uv_install(wheel, "-p", python)
        return python
    with unless_made(name) as folder:
        if folder and kind == "venv":
            call(interpreter(version), "-m", "venv", folder)
        elif folder:
            call(UV, "venv", "-q", "-p", interpreter(version or "3.11"), folder)
    if kind == "venv":
        call(python, "-m", "pip", "uninstall", "-qqy", "nbjudge")
        call(python, "-m", "pip", "install", "-q", wheel, "pandas", "matplotlib")
    elif kind == "uv":
        uv_install(wheel, "-p", python, "pandas", "matplotlib")
    else:
        assert kind == "lowest", f"There is no host {name}."
        lowest = ("--upgrade", "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
        wheels = ("--only-binary", ":all:")
        uv_install(wheel, "-p", python, *lowest, *wheels, "pandas>=2.1", "matplotlib>=3.8")
    return python


@contextlib.contextmanager
def wine(wheel):
    python = conda("windows-python", "--platform", "win-64", "python=3.11")
    windows = ("--python-platform", "windows", "--python-version", "3.11", "--only-binary", ":all:")
    # NumPy 2 calls functions of the C library that Wine 8 does not have.
    libraries = ("numpy<2", "pandas", "matplotlib", "scipy")
    uv_install(wheel, "--target", python / "Lib/site-packages", *windows, *libraries)
    environment = BARE | {
        "LC_ALL": "C.UTF-8",  # for file names; Windows itself then has the code page 1252
        "WINEPREFIX": str(CACHE / "wine"),
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or it offers to download .NET and a browser
    }
    with unless_made("wine") as prefix:
        if prefix:
            call("wine", "winecfg", "-v", "win10", env=environment)
            call("wineserver", "--wait", env=environment)
            _add_random_source(prefix / "drive_c/windows/system32/bcryptprimitives.dll")
    # Wine's services last as long as any of its programs. Were they started by one of our
    # commands, they would hold its pipes open.
    keeper = subprocess.Popen(
        ["wine", "cmd"], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    with keeper:
        keeper.stdout.readline()
        yield (shutil.which("wine"), python / "python.exe", "-m", "nbjudge"), environment
        call("wineserver", "--kill", env=environment)  # the programs of our own prefix


def _add_random_source(library):
    """Extensions written in Rust need ProcessPrng, which Wine 8 has only under an older name."""
    if not library.exists():
        exports = "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
        definition = write(library.with_suffix(".def"), exports)
        call("x86_64-w64-mingw32-ld", "--shared", "--entry", "0", definition, "-o", library)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT, sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session", params=[name for name in HOSTS if name != "postgresql"])
def host(request, wheel):
    if request.param == "wine":
        with wine(wheel) as (command, environment):
            yield Host("wine", command, environment)
    else:
        yield Host(request.param, (linux(request.param, wheel).with_name("nbjudge"),), BARE)


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a server of our own, with {} for a database. It listens on no network.

    PostgreSQL refuses to run as root, so it is installed where another user can reach it.
    """
    with unless_made("psycopg") as driver:
        if driver:
            options = ("--system-certs", "-p", sys.executable, "--target", driver)
            call(UV, "pip", "install", "-q", *options, "psycopg[binary]")
    sys.path.append(str(CACHE / "psycopg"))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as top:
        from_conda_forge(Path(top, "postgresql"), "postgresql")
        if user:
            shutil.chown(top, user)

        def control(*arguments):
            command = [f"{top}/postgresql/bin/pg_ctl", "-s", "-D", "data", *arguments]
            subprocess.run(command, cwd=top, user=user, check=True)

        control(
            "init", "-o", "--username=course --auth=trust --encoding=UTF8 --no-locale --no-sync"
        )
        control("start", "-l", "log", "-o", f"-k {top} -c listen_addresses=")
        yield f"postgresql+psycopg://course@/{{}}?host={top}"
        control("stop", "-m", "immediate")
