"""The files of a new course and of a new assignment, from the templates beside this module."""

import json
import random
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from nbjudge.errors import CannotRun
from nbjudge.language import translate
from nbjudge.notebook import syntax
from nbjudge.reports.explanation import MEANINGS

TEMPLATES = Path(__file__).parent / "templates"
CONFIG, STARTER, NOTEBOOK = "nbgrader_config.py", "starter", "tasks.ipynb"
FLAGS = {
    "locked": {"locked"},
    "answer": {"solution"},
    "manual": {"solution", "grade"},
    "test": {"grade", "locked"},
}
# What binds each name that the examples and the helpers take from a library.
LIBRARIES = {
    "plt": "import matplotlib.pyplot as plt",
    "np": "import numpy as np",
    "pd": "import pandas as pd",
}
FOR_HELPERS = {
    **{m: f"import {m}" for m in ("ast", "builtins", "contextlib", "inspect", "io", "linecache")},
    **{m: f"import {m}" for m in ("os", "re", "symtable", "sys", "tempfile", "textwrap")},
    "traceback": "import traceback",
    "get_ipython": "\nfrom IPython import get_ipython",
    "display": "from IPython.display import display",
}


def course_files(name: str, language: str) -> dict[str, str]:
    """By path within the course."""
    course_id = re.sub(r"[^\w.-]+", "-", name).strip("-") or "course"
    templates = {CONFIG: "config.jinja", ".gitignore": "gitignore", "README.md": "readme.jinja"}
    files = {
        path: _render((TEMPLATES / template).read_text("utf-8"), language, course_id=course_id)
        for path, template in templates.items()
    }
    starter = assignment_files(STARTER, language, ["function"])
    return files | {f"source/{STARTER}/{path}": text for path, text in starter.items()}


def assignment_files(name: str, language: str, examples: Collection[str]) -> dict[str, str]:
    """By path within the assignment's folder."""
    if not re.fullmatch(r"(?![.\s])[^/\\+]+(?<!\s)", name) or not name.isprintable():
        raise CannotRun(
            f"{name!r} cannot name an assignment. Leave out '/', '\\' and '+', a dot at its start, "
            "and spaces at its ends."
        )
    files = {NOTEBOOK: _notebook(name, language, examples)}
    if "model" in examples:
        files |= {"train.csv": _two_classes(seed=1), "hidden/test.csv": _two_classes(seed=2)}
    if "module" in examples:
        files["layers.py"] = _render((TEMPLATES / "module.jinja").read_text("utf-8"), language)
    return files


def _two_classes(seed: int) -> str:
    """Made-up rows of two measurements and a class."""
    rng = random.Random(seed)
    labels = rng.choices((0, 1), k=200)
    return "".join(f"{rng.gauss(3 * y):.3f},{rng.gauss(-3 * y):.3f},{y}\n" for y in labels)


def preamble(code: Iterable[str], language: str) -> dict[str, str]:
    """The `libraries` and the `helpers` that these cells use, each as the text of a cell."""
    helpers = _load("helpers.toml")
    texts = {name: _render(text, language, meanings=MEANINGS) for name, text in helpers.items()}
    used = {"np"}.union(*map(syntax.reads, code))
    while more := set().union(*(syntax.reads(texts[name]) for name in used & texts.keys())) - used:
        used |= more
    imports = "\n".join(line for name, line in FOR_HELPERS.items() if name in used)
    return {
        "libraries": "\n".join(line for name, line in LIBRARIES.items() if name in used),
        "helpers": "\n\n".join([imports, *(text for name, text in texts.items() if name in used)]),
    }


def _load(template: str) -> dict[str, Any]:
    return tomllib.loads((TEMPLATES / template).read_text("utf-8"))


def _notebook(name: str, language: str, examples: Collection[str]) -> str:
    cells = [c for c in _load("assignment.toml")["cell"] if c.get("example") in (None, *examples)]
    code = (_render(cell.get("code", ""), language) for cell in cells if "example" in cell)
    values = {"name": name, **preamble(code, language)}
    document = {
        "cells": [_cell(cell, language, values) for cell in cells],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python"},
            "nbjudge": {"language": language},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def _cell(template: Mapping[str, Any], language: str, values: dict[str, str]) -> dict[str, Any]:
    kind = "code" if "code" in template else "markdown"
    source = _render(template[kind], language, **values).strip()
    metadata = dict(template.get("metadata", {}))
    if role := template.get("role"):
        metadata["nbgrader"] = {
            "schema_version": 3,
            "grade_id": template["id"],
            **{flag: flag in FLAGS[role] for flag in ("grade", "solution", "locked", "task")},
            **({"points": template["points"]} if "points" in template else {}),
        }
    return {
        "id": template["id"],
        "cell_type": kind,
        "metadata": metadata,
        "source": source.splitlines(keepends=True),
        **({"outputs": [], "execution_count": None} if kind == "code" else {}),
    }


def _render(text: str, language: str, **values: object) -> str:
    template = jinja2.Template(text, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return str(template.render(_=lambda words: translate(words, language), **values))


def create(path: Path, text: str) -> bool:
    """False if something is there already, which is then left as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
