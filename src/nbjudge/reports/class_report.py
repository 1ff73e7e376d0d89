"""One page about the whole class, for the grader. It shows hidden tests."""

import base64
import hashlib
import math
import re
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Self

from markupsafe import Markup
from msgspec import Struct

from nbjudge.language import number
from nbjudge.model.assignment import Assignment, Cell
from nbjudge.model.marks import Concern, Mark, Standing, Status, Student
from nbjudge.model.results import Verdict
from nbjudge.notebook import outline
from nbjudge.reports import mistakes
from nbjudge.reports.rendering import TEMPLATES, template

Address = Callable[[str], str | None]  # where a student's name leads, by their id
Mates = Mapping[str, list[Student]]  # by owner: who shares their work, and so has no row
MOST_BARS = 16
MOST_CACHED = 1 << 14  # names: the live report is made again after each change
MOST_ROWS = 300  # drawn at first: a browser takes seconds to lay out thousands
# What the bars of a test are made of, with the style of each.
SHARES = {"full marks": "good", "some": "part", "none": "bad", "not answered or marked": "idle"}


class Bar(Struct, frozen=True):
    start: float  # it counts the scores from here up to the next bar's
    count: int


class PassRate(Struct, frozen=True):
    notebook: str
    cell: Cell
    counts: list[int]  # in the order of SHARES


class Columns(Struct, frozen=True):
    """Those that the table of students has. A template takes too long for thousands of rows."""

    bonus: bool
    penalty: bool
    tasks: list[tuple[str, float]]  # the label and the maximum
    id: bool
    group: bool
    mates: Mates

    def row(self, standing: Standing, link: str, is_waiting: bool, is_hidden: bool) -> str:
        student, status, time = standing.student, standing.status, standing.handed_in
        id, group = escape(student.id), escape(student.group)
        about = f'data-id="{id}" data-group="{group}" data-status="{status}"'
        also = student.email  # the filter looks here too
        if mates := self.mates.get(student.id):
            also += "".join(f" {mate.id} {mate.email}" for mate in mates)
            names = ", ".join(mate.name or mate.id for mate in mates)
            link += f' <span class="soft mates">with {escape(names)}</span>'
        about += f' data-also="{escape(also)}"' if also else ""
        about += " data-waiting" * is_waiting + " hidden" * is_hidden
        cells = [f'<td>{link}</td><td class="n"><b>{number(standing.score)}</b></td>']
        if self.bonus:
            cells.append(_points(standing.bonus))
        if self.penalty:
            cells.append(_points(standing.penalty) if standing.penalty else "<td></td>")
        cells += [_points(standing.tasks.get(label), maximum) for label, maximum in self.tasks]
        if self.id:
            cells.append(f'<td class="idle">{id}</td>')
        if self.group:
            cells.append(f"<td>{group}</td>")
        tone = "bad" if status is Status.NOT_GRADED else "part" if is_waiting else ""
        cells.append(f'<td class="{tone}">{status}{", excused" * standing.excused}</td>')
        unknown = "" if status is Status.NOT_SUBMITTED else "unknown"
        cells.append(f"<td>{time.isoformat(' ')[:16] if time else unknown}</td>")
        return f"<tr {about}>{''.join(cells)}</tr>\n"


class InlineScript(Struct, frozen=True):
    """A script that lies in its page. A content security policy lets no other one run."""

    text: Markup
    source: str  # how the policy names it

    @classmethod
    def read(cls, path: Path) -> Self:
        text = path.read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        return cls(Markup(text), f"'sha256-{digest}'")


SCRIPT = InlineScript.read(TEMPLATES / "report.js")


def render(
    assignment: Assignment,
    standings: Sequence[Standing],
    concerns: Sequence[Concern],
    read: mistakes.Reader,
    address: Address,
    mates: Mates,
) -> str:
    values = contents(assignment, standings, concerns, read, address, mates)
    return template("report.html").render(values)


def contents(
    assignment: Assignment,
    standings: Sequence[Standing],
    concerns: Sequence[Concern],
    read: mistakes.Reader,
    address: Address,
    mates: Mates,
) -> dict[str, object]:
    """What report.html needs. The server's live report extends that template."""
    standings = sorted(standings, key=lambda s: natural(s.student.name or s.student.id))
    scores = [standing.score for standing in standings if standing.score is not None]
    counts = Counter(standing.status for standing in standings)
    links = {s.student.id: _link(s.student, address(s.student.id)) for s in standings}
    waiting = {id for concern in concerns for id in concern.students}
    groups = sorted({s.student.group for s in standings} - {""}, key=natural)
    late = sum(bool(standing.penalty) for standing in standings)
    named = any(standing.student.name for standing in standings)
    tasks = [(task.label, task.maximum) for task in assignment.tasks]
    columns = Columns(bool(assignment.bonus), bool(late), tasks, named, bool(groups), mates)
    rows = (
        columns.row(s, links[s.student.id], s.student.id in waiting, at >= MOST_ROWS)
        for at, s in enumerate(standings)
    )
    return {
        "assignment": assignment,
        "outlines": {nb.name: outline.of(nb) for nb in assignment.notebooks},
        "standings": standings,
        "statuses": {status: counts[status] for status in Status if counts[status]},
        "all_statuses": Status,
        "groups": groups,
        "late": late,
        "named": named,
        "scores": scores,
        "mean": statistics.fmean(scores) if scores else None,
        "median": statistics.median(scores) if scores else None,
        "bars": histogram(scores, assignment.maximum),
        "most_rows": MOST_ROWS,
        "shares": SHARES,
        "rates": rates(assignment, standings),
        "mistakes": mistakes.find(assignment, standings, read),
        "concerns": [(concern.text, concern.students) for concern in concerns],
        "repairs": _repairs(standings),
        "script": SCRIPT,
        "names": lambda ids: Markup(", ".join([links[id] for id in ids])),
        "tasks": assignment.tasks,
        "rows": Markup("".join(rows)),
    }


@lru_cache(maxsize=MOST_CACHED)
def natural(text: str) -> tuple[str | int, ...]:
    """A key by which s2 comes before s10, and Ёлкин after Егоров."""
    letters = re.sub("[\u0300\u0301\u0308]", "", unicodedata.normalize("NFKD", text.casefold()))
    parts = re.split(r"([0-9]{1,18})", letters)
    return tuple(int(part) if place % 2 else part for place, part in enumerate(parts))


@lru_cache(maxsize=MOST_CACHED)
def _link(student: Student, address: str | None) -> str:
    name, id = escape(student.name or student.id), escape(student.id)
    target = f' href="{escape(address)}"' if address else ""
    return f'<a{target} title="{id}">{name}</a>'


@lru_cache(maxsize=1024)
def _points(points: float | None, maximum: float = -math.inf) -> str:
    tone = "" if points is None or points >= maximum else " part" if points > 0 else " bad"
    return f'<td class="n{tone}">{number(points)}</td>'


def histogram(scores: Sequence[float], maximum: float) -> list[Bar]:
    """Bars of a round width, from zero to the maximum, or further for extra credit."""
    low, high = min([0, *scores]), max([maximum, *scores])
    widths = (factor * 10.0**power for power in range(-1, 309) for factor in (1, 2, 5))
    finest = 1 if high > 2 or all(score == int(score) for score in scores) else 0.1
    width = next(w for w in widths if w >= finest and (high - low) / w < MOST_BARS)

    def place(score: float) -> int:
        return math.floor(round(score / width, 6))

    counts = Counter(map(place, scores))
    return [Bar(round(at * width, 6), counts[at]) for at in range(place(low), place(high) + 1)]


def rates(assignment: Assignment, standings: Sequence[Standing]) -> list[PassRate]:
    graded = (standing for standing in standings if standing.score is not None)
    counts = Counter((m.notebook, m.cell, _share(m)) for s in graded for m in s.marks)
    return [
        PassRate(
            notebook.name, cell, [counts[notebook.name, cell.name, s] for s in SHARES.values()]
        )
        for notebook in assignment.notebooks
        for cell in notebook.graded
    ]


def _share(mark: Mark) -> str:
    if mark.points is None:
        return "idle"
    if mark.points > 0:
        return "good" if mark.points >= mark.maximum else "part"
    verdict = mark.outcome.verdict if mark.outcome else None
    if verdict is Verdict.NOT_ANSWERED or mark.is_blank:
        return "idle"
    # A cell worth no points can still be passed or failed.
    return "good" if not mark.maximum and verdict in (None, Verdict.PASSED) else "bad"


def _repairs(standings: Sequence[Standing]) -> list[tuple[str, list[str]]]:
    """The rarest first, so that one odd case is not lost below a thousand routine ones."""
    groups: dict[str, list[str]] = defaultdict(list)
    for standing in standings:
        for text in dict.fromkeys(str(item) for item in standing.notes if not item.flag):
            groups[text].append(standing.student.id)
    return sorted(groups.items(), key=lambda group: len(group[1]))
