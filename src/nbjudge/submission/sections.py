"""Which question each piece of a student's text stands under. In doubt, it stands under two."""

import re
from collections import defaultdict
from collections.abc import Collection
from math import inf

from msgspec import Struct

from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.model.work import Entry, Work
from nbjudge.submission.text import added_lines

ESSAY_WORDS = 12  # shorter prose, above every question, is a name or a date
_HEADING = re.compile(
    r"^ {0,3}(#{1,6}) (?![ *]*(?:your |ваше? )?(?:answer|solution|hint|ответ|решение|подсказка))",
    re.IGNORECASE | re.MULTILINE,
)
_SIGNATURE = re.compile(
    r"\W*(?:\w+[ _])?(?:names?|collaborators|student|group|id|имя|фамилия|фио|группа|студент)"
    r"[^:=]{0,20}[:=].*",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"^[^\w\n]{0,9}(?:answers?\b|ответы?\b|(?:q|question|task|вопрос|задача) ?\d|\d+[.)] )",
    re.IGNORECASE | re.MULTILINE,
)


class Sections(Struct, frozen=True):
    """Indexes in Work.entries, by task."""

    beside: dict[str, list[int]]  # from its question down to the next one
    further: dict[str, list[int]]  # what may be an answer, above its question or at the end


class _Gap(Struct):
    """What lies between the cells of two tasks. Its prose is most often the second's question."""

    above: Cell | None = None
    below: Cell | None = None
    own: list[int] = []
    prose: list[int] = []  # the instructor's
    restored: list[int] = []  # prose that the student had deleted, so it separates nothing
    headings: list[tuple[int, int]] = []  # each cell of `prose` with a heading, and its level


def split(notebook: Notebook, work: Work, own: Collection[int]) -> Sections:
    """`own` lists the entries, other than answer cells, in which the student has written."""
    found = Sections(defaultdict(list), defaultdict(list))
    for gap in _gaps(notebook, work, set(own)):
        end, start = _end_of_above(gap), _start_of_below(gap)
        for index in gap.own:
            entry = work.entries[index]
            cell = entry.cell_in(notebook)
            text = added_lines(entry.source or "", cell.released if cell else "")
            is_in_header = bool(not gap.above and gap.prose and index < gap.prose[-1])
            if is_in_header and _is_signature(text):
                continue
            is_above = gap.above and index < end
            if gap.above and is_above:
                found.beside[gap.above.task].append(index)
            if gap.below and index >= start:
                found.beside[gap.below.task].append(index)
            elif not is_above and _may_be_answer(entry, text, is_in_header):
                for graded in [gap.below] if gap.below else notebook.graded:
                    found.further[graded.task].append(index)
    return found


def _gaps(notebook: Notebook, work: Work, own: set[int]) -> list[_Gap]:
    gaps = [_Gap()]
    for index, entry in enumerate(work.entries):
        cell, gap = entry.cell_in(notebook), gaps[-1]
        if cell and cell.task:
            gap.below = cell
            gaps.append(_Gap(above=cell))
        elif cell and cell.type == "markdown" and entry.origin is None:
            gap.restored.append(index)
        elif cell and cell.type == "markdown" and cell.released:
            gap.prose.append(index)
            outside_fences = "".join(cell.released.split("```")[::2])
            if levels := list(map(len, _HEADING.findall(outside_fences))):
                gap.headings.append((index, min(levels)))
        if index in own:
            gap.own.append(index)
    return gaps


def _end_of_above(gap: _Gap) -> float:
    """The upper task goes on to a heading. With none, the next task's question ends it."""
    if gap.headings:
        return gap.headings[0][0]
    is_task_cell = gap.above is not None and gap.above.role is Role.TASK
    return gap.prose[0] if gap.prose and gap.below and not is_task_cell else inf


def _start_of_below(gap: _Gap) -> float:
    """The question starts at its heading. A smaller one under it, as of a hint, is part of it."""
    if gap.restored:
        return 0
    if not gap.prose:  # a task cell is its own question
        return inf if gap.above and gap.below and gap.below.role is Role.TASK else 0
    start, level = gap.prose[0], 6
    if gap.above and start not in dict(gap.headings):
        return start  # this question may have no heading, and only its parts have
    for index, depth in gap.headings:
        if depth <= level or level == 1:
            start, level = index, depth
    return start


def _is_signature(text: str) -> bool:
    return bool(text) and all(_SIGNATURE.fullmatch(line) for line in text.split("\n") if line)


def _may_be_answer(entry: Entry, text: str, is_in_header: bool) -> bool:
    """Only a person can tell "Yes" from "Thanks", so any prose below the header may be one."""
    if entry.attachments or entry.type == "code":
        return bool(entry.attachments)
    is_long = len(text.split(maxsplit=ESSAY_WORDS)) >= ESSAY_WORDS
    return not is_in_header or is_long or bool(_LABEL.search(text))
