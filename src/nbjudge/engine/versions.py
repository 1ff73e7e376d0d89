"""The versions of all that runs a notebook."""

import platform
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any

import nbjudge

# Raise it with any change that can alter a mark or a result. `grade` then regrades everyone.
ENGINE_VERSION = 4
ALWAYS_COMPARED = ("IPython", "numpy", "msgspec")


def versions(modules: Iterable[str]) -> dict[str, str]:
    """Of all that can change a mark: Python, our own code, and what the assignment imports."""
    found = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "nbjudge": code_digest(),
    }
    for module in (*ALWAYS_COMPARED, *modules):
        for package in _packages().get(module.partition(".")[0], ()):
            found[package] = metadata.version(package)
    return found


@cache
def _packages() -> Any:
    return metadata.packages_distributions()


@cache
def code_digest() -> str:
    code = sha256()
    for path in sorted(Path(nbjudge.__file__).parent.rglob("*.py")):
        code.update(path.read_text("utf-8").encode())
    return code.hexdigest()[:12]
