"""The wrong answers to `conv` that tests/lesson/beginners.toml lists."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from conv_answers import RIGHT

_LISTED = tomllib.loads((Path(__file__).parents[1] / "lesson/beginners.toml").read_text("utf-8"))
_PROGRAM = _LISTED.pop("program")


class Mistake(NamedTuple):
    test: str
    task: str
    answer: str
    sign: str
    says: str
    later: str


def _mistake(test, says, code="", change=None, cell="", later=""):
    task = test.partition("_")[0]
    right = _PROGRAM if task == "program" else RIGHT[task]
    answer = cell or (right.replace(*change) if change else f"{right}\n{code}")
    return Mistake(test, task, answer, says[:1], says[2:], later)


MISTAKES = {
    f"{test}: {name}": _mistake(test, **listed)
    for test, named in _LISTED.items()
    for name, listed in named.items()
}
