"""Landlock: a notebook reads Python and the system's libraries, and writes its scratch folder."""

import contextlib
import glob
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from py_landlock import AccessFs, PathBeneathAttr, RulesetAttr, RulesetFd

from py_landlock import add_rule, create_ruleset, restrict_self  # isort: skip

from nbjudge.sandbox.host import Features
from nbjudge.wire.messages import Policy

SYSTEM = (
    # Programs and libraries. Not all of /usr: /usr/src and /usr/local/share often hold courses.
    *("/bin", "/sbin", "/lib*", "/usr/bin", "/usr/sbin", "/usr/lib*", "/usr/include"),
    *("/usr/share", "/usr/local/bin", "/usr/local/lib*", "/usr/local/share/fonts"),
    # Files for loading libraries, and for finding fonts, time zones, MIME types and user names.
    *("/etc/ld.so.*", "/etc/alternatives", "/etc/fonts", "/var/cache/fontconfig"),
    *("/etc/localtime", "/etc/timezone", "/etc/mime.types", "/etc/os-release", "/etc/python3*"),
    *("/etc/debian_version", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/ssl/*.cnf"),
    *("/etc/magic", "/etc/matplotlibrc"),
    # Numerical libraries read the machine's size here. The rest of /proc shows other processes.
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system", "/sys/fs/cgroup"),
    *("/dev/zero", "/dev/random", "/dev/urandom"),
)
NETWORK = (
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/pki/tls/certs",
)
READ = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
ON_FILES = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.EXECUTE | AccessFs.TRUNCATE
DEVICES = AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK
CHILDREN_PER_RULESET = 100


def python_folders() -> set[str]:
    """Python's folders, one by one. A whole prefix, or all of sys.path, might hold a course."""
    folders = {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "include")}
    folders.update(site.getsitepackages())
    # The user's own packages, and those that a .pth file or PYTHONPATH brings in.
    folders.update(path for path in sys.path if path.endswith(("site-packages", "dist-packages")))
    for prefix in {sys.prefix, sys.base_prefix}:
        parts = ("bin", "lib", "lib64", "libexec", "share", "ssl", "pyvenv.cfg")
        folders.update(os.path.join(prefix, part) for part in parts)
    return folders


def without_secrets(folder: Path, secrets: Iterable[Path]) -> Iterator[Path]:
    """`folder` without the secrets inside it. Landlock can only allow, so we list what is left."""
    inside = [secret for secret in secrets if secret.is_relative_to(folder)]
    if not inside:
        yield folder
    elif folder not in inside and os.access(folder, os.R_OK):
        for entry in folder.iterdir():
            if not entry.is_symlink():
                yield from without_secrets(entry, inside)


class FileRules:
    """The server makes the ruleset, and each child adds its own folder in /proc and applies it."""

    def __init__(self, policy: Policy, features: Features) -> None:
        handled = AccessFs(features.file_rights)
        # With the scopes, a notebook cannot signal nbjudge or another student's process.
        self._handled = RulesetAttr(handled_access_fs=handled, scoped=features.scopes)
        patterns = SYSTEM + NETWORK if policy.network else SYSTEM
        wanted = {*python_folders(), *policy.readable, *(p for x in patterns for p in glob.glob(x))}
        secrets = [Path(folder).resolve() for folder in policy.secret]
        real = {Path(path).resolve() for path in wanted if os.path.exists(path)}
        access = {part: READ for path in real for part in without_secrets(path, secrets)}
        access[Path(os.devnull)] = ON_FILES
        access[Path(policy.scratch)] = handled & ~DEVICES
        self._rights = {
            path: rights & handled if path.is_dir() else rights & handled & ON_FILES
            for path, rights in access.items()
        }
        self._ruleset, self._children = self._make(), 0

    def _make(self) -> RulesetFd:
        ruleset = RulesetFd(create_ruleset(self._handled))
        for path, rights in self._rights.items():
            with contextlib.suppress(FileNotFoundError):
                _allow(ruleset, path, rights)
        return ruleset

    def prepare(self) -> None:
        """Call this before each fork. The rules that earlier children added lead nowhere, since
        those processes have ended, but each takes memory. So the ruleset is sometimes made anew."""
        self._children += 1
        if not self._children % CHILDREN_PER_RULESET:
            os.close(self._ruleset)
            self._ruleset = self._make()

    def apply(self) -> None:
        _allow(self._ruleset, "/proc/self", READ)
        restrict_self(self._ruleset, None)
        os.close(self._ruleset)  # so that a notebook cannot add a rule for later children


def _allow(ruleset: RulesetFd, path: Path | str, rights: AccessFs) -> None:
    descriptor = os.open(path, os.O_PATH)
    add_rule(ruleset, PathBeneathAttr(rights, descriptor))
    os.close(descriptor)
