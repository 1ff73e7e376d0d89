"""Finds a student's version of each module that they were to write, whatever its name or folder."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from nbjudge.model.assignment import MB, File, Plan
from nbjudge.model.notes import Note, note
from nbjudge.model.work import Contents
from nbjudge.notebook.read import python_text
from nbjudge.submission.files import other_answers, unzip
from nbjudge.submission.text import is_edited, squeeze

MOST_CANDIDATES = 200  # files whose code is read
LARGEST_MB = 1  # a larger file is taken for a module only if it has the right name and folder
_ENDING = re.compile(r"(\.py( ?\(\d+\))?)+(\.txt)?$|\.txt$", re.IGNORECASE)
# What browsers, file managers and platforms add to the name of a second copy.
_COPY = re.compile(r"^((copy of|копия) )+|( ?\(\d+\)|[ -]\d+|[ —-]{1,3}(copy|копия)){1,5}$")
# The server calls this on uploads, so the code is searched and not parsed.
_DEFINITION = re.compile(r"^(?:(?:async def|def|class) +(\w+)|(\w+) *=)", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*(?:from|import) .*", re.MULTILINE)
Copies = dict[str, list[File]]  # by the module's path: the student's files that may be it


def find(files: list[File], plan: Plan, folder: PurePosixPath) -> tuple[list[File], list[Note]]:
    """Each module that was handed in, under its right path. `folder` holds the notebook."""
    copies, unread = _search(files, plan, folder)
    found, notes = [], []
    for stub in plan.stubs:
        if copies[stub.path]:
            best, told = _choose(copies[stub.path], stub, folder)
            found.append(replace(best, path=stub.path))
            notes += told
        else:
            told = [
                note(
                    "{file} was not handed in, so it was graded as unanswered.",
                    file=stub.path,
                    flag=True,
                )
            ]
            notes += told + unread
    return found, notes


def missing(files: list[File], plan: Plan) -> list[str]:
    """The paths of the modules that are nowhere among the files."""
    copies, _ = _search(files, plan, PurePosixPath())
    return [stub.path for stub in plan.stubs if not copies[stub.path]]


def digest(files: Iterable[File], plan: Plan) -> str:
    """Of what the student has written in the modules. It is "" if they have written nothing."""
    stubs = {stub.path: stub for stub in plan.stubs}
    texts = [(f.path, _lines(f)) for f in files if f.path in stubs and _is_answer(f, stubs[f.path])]
    return hashlib.sha256(ascii(sorted(texts)).encode()).hexdigest()[:16] if texts else ""


def _lines(file: File) -> str:
    return squeeze(python_text(file.content))


def _is_answer(file: File, stub: File) -> bool:
    if len(file.content) > len(stub.content) + LARGEST_MB * MB:
        return True
    return is_edited(python_text(file.content), python_text(stub.content))


def _search(files: list[File], plan: Plan, folder: PurePosixPath) -> tuple[Copies, list[Note]]:
    """Zips are opened if an answer is not found outside them. The notes say what was unreadable."""
    if not plan.modules:
        return {}, []
    copies = _copies(files, plan, folder)
    if all(any(_is_answer(file, stub) for file in copies[stub.path]) for stub in plan.stubs):
        return copies, []
    inside = unzip(Contents(files), replace(plan.limits, scratch_mb=LARGEST_MB), _ENDING.search)
    by_path = {file.path: file for file in (*files, *inside.files)}
    return _copies([*by_path.values()], plan, folder), inside.notes


def _copies(files: Sequence[File], plan: Plan, folder: PurePosixPath) -> Copies:
    """A file that fits two modules equally well is taken for neither."""
    # The course's helpers compete too, so that a copy of one is not taken for a module.
    given = [f for f in plan.files if f.path.endswith(".py") and f.path not in plan.unreleased]
    asked = {PurePosixPath(file.path): _defined(file) for file in given}
    names = {_plain_name(stub.path) for stub in plan.stubs}
    possible = [file for file in files if _ENDING.search(file.path)]
    possible.sort(key=lambda file: (_plain_name(file.path) not in names, file.path.count("/")))
    copies = defaultdict(list)
    for file in possible[:MOST_CANDIDATES]:
        path = PurePosixPath(file.path)
        best = [ours for ours in asked if path == folder / ours]
        if not best and len(file.content) <= LARGEST_MB * MB:
            defined = _defined(file)
            fits = {ours: _fit(path, defined, ours, asked[ours]) for ours in asked}
            highest = max(fits.values())
            best = [ours for ours, fit in fits.items() if fit == highest and any(fit)]
        if len(best) == 1:
            copies[str(best[0])].append(file)
    return copies


def _fit(
    path: PurePosixPath, defined: set[str], ours: PurePosixPath, asked: set[str]
) -> tuple[int, bool, float]:
    """The signs that a student's file is this file of ours, with the surest first."""
    same_parts = len(ours.parts) if path.parts[-len(ours.parts) :] == ours.parts else 0
    share = len(asked & defined) / len(asked) if asked else 0
    # Notes may be in layers.txt, and every package has an __init__.py.
    name_is_weak = ".py" not in path.name.lower() or path.stem == "__init__"
    has_its_name = _plain_name(path.name) == _plain_name(ours.name)
    has_its_name = has_its_name and (share > 0 or not name_is_weak)
    return same_parts, has_its_name, share if has_its_name or share > 1 / 2 else 0


def _plain_name(path: str) -> str:
    """`layers` for `work/Copy of Layers (1).py.txt`."""
    return _COPY.sub("", _ENDING.sub("", PurePosixPath(path).name).casefold())


def _defined(file: File) -> set[str]:
    found = _DEFINITION.findall(python_text(file.content))
    return {function or variable for function, variable in found}


def _without_helpers(copies: Sequence[File], stub: File) -> list[File]:
    """A file of the student's own that their module imports may define the same names."""
    small = (file for file in copies if len(file.content) <= LARGEST_MB * MB)
    imported = {
        word
        for file in small
        if _is_answer(file, stub)
        for line in _IMPORT.findall(python_text(file.content))
        for word in re.findall(r"\w+", line)
        if word != PurePosixPath(file.path).stem
    } - {PurePosixPath(stub.path).stem}
    return [file for file in copies if PurePosixPath(file.path).stem not in imported] or [*copies]


def _choose(copies: Sequence[File], stub: File, folder: PurePosixPath) -> tuple[File, list[Note]]:
    """Of several copies, the one with the fewest parts left to do; then the one with its name."""

    def has_its_name(file: File) -> bool:
        return PurePosixPath(file.path).name == PurePosixPath(stub.path).name

    def rank(file: File) -> tuple[object, ...]:
        left_to_do = file.content.count(b"raise NotImplementedError")
        is_in_place = PurePosixPath(file.path) == folder / stub.path
        names = has_its_name(file), _plain_name(file.path) == _plain_name(stub.path)
        return _is_answer(file, stub), -left_to_do, is_in_place, names, file.path

    copies = _without_helpers(copies, stub)
    best = max(copies, key=rank)
    lines = _lines(best)
    if rivals := [file.path for file in copies if _is_answer(file, stub) and _lines(file) != lines]:
        return best, [other_answers(best.path, rivals)]
    if has_its_name(best):
        return best, []
    return best, [note("{file} was taken as {module}.", file=best.path, module=stub.path)]
