"""Writes marks into the teacher's own Moodle worksheet or Canvas gradebook."""

import html
import math
import re
from collections.abc import Mapping

from nbjudge.errors import CannotRun
from nbjudge.language import number
from nbjudge.model.assignment import Assignment
from nbjudge.platforms.identity import CANVAS, MOODLE, words
from nbjudge.platforms.remarks import Remarks
from nbjudge.platforms.rosters import CANVAS_ASSIGNMENT, Sheet, tidy
from nbjudge.platforms.sheets import Table
from nbjudge.reports.exports import as_text

_NO = ("no", "нет", "ні", "não", "nein", "non", "nie", "ne", "nee", "nej", "nei", "ei", "hayır")


class Worksheet:
    def __init__(self, sheet: Sheet, assignment: Assignment, column: str, scale: bool) -> None:
        self._sheet, self._assignment, self._scale = sheet, assignment, scale
        self._points_possible = ""
        if sheet.platform == CANVAS:
            self._column = _canvas_column(sheet, column or assignment.name, given=bool(column))
            for row in sheet.table[sheet.top :]:
                if "Points Possible" in map(tidy, row) and self._column < len(row):
                    self._points_possible = tidy(row[self._column])
        elif sheet.platform == MOODLE and "grade" in sheet.columns:
            self._column = sheet.columns["grade"]
        else:
            raise CannotRun(
                f"{sheet.file} is neither Moodle's grading worksheet nor Canvas's gradebook."
            )
        self.heading = sheet.headings[self._column]
        self.written = 0

    def filled(
        self,
        marks: Mapping[int, tuple[str, float | None]],
        comments: Mapping[str, list[str]],
        said: Remarks,
    ) -> Table:
        """`marks` has the student and their points, bonus included, by the index of their row."""
        sheet, width = self._sheet, len(self._sheet.headings)
        table = [(row + [""] * width)[:width] for row in sheet.table]
        for index, (student, points) in marks.items():
            row = table[index]
            old = tidy(row[self._column])
            if points is None:
                if old:
                    said.notes.append(f"{student}: the {old} that was in {sheet.file} is kept.")
            elif old.upper() == "EX" or self._is_locked(index):
                state = "excused" if old.upper() == "EX" else "locked"
                said.concerns.append(f"{student}: no mark was written, since theirs is {state}.")
            else:
                row[self._column] = self._mark(index, points)
                self.written += 1
                if (column := sheet.columns.get("comments")) and not row[column].strip():
                    # Moodle takes this cell as HTML. What the teacher wrote there stays.
                    texts = (html.escape(text) for text in comments.get(student, ()))
                    row[column] = "".join(f"<p>{'<br>'.join(t.splitlines())}</p>" for t in texts)
                if old and _number(old) != _number(row[self._column]):
                    said.notes.append(f"{student}: {old} was replaced by {row[self._column]}.")
        # The platforms find a student by id, so guarding a name changes nothing for them.
        names = [
            sheet.columns[f] for f in sheet.columns.keys() & {"student", "name", "last", "first"}
        ]
        for row in table[sheet.top + 1 :]:
            for name in names:
                row[name] = as_text(row[name])
        return [row for row in table[sheet.top :] if any(row)]

    def _is_locked(self, index: int) -> bool:
        column = self._sheet.columns.get("open", len(self._sheet.table[index]))
        return "".join(self._sheet.table[index][column : column + 1]).strip().lower() in _NO

    def _mark(self, index: int, points: float) -> str:
        sheet, ours = self._sheet, self._assignment.maximum
        written = self._points_possible or sheet.cell(index, "maximum")
        theirs = _number(written) if written or self._scale else ours
        if theirs is None or (self._scale and not (ours and theirs)):
            raise CannotRun(
                f"{sheet.file}: the maximum of {self.heading} is {written!r}, not a number of "
                "points. Set the assignment to be marked in points, and download the file again."
            )
        if self._scale:
            points *= theirs / ours
        elif not any(math.isclose(theirs, ours + extra) for extra in (0, self._assignment.bonus)):
            raise CannotRun(
                f"{sheet.file} marks out of {number(theirs)}, but {self._assignment.name} is out "
                f"of {number(ours)}. Pass --scale to convert the marks, or change the maximum on "
                "the platform."
            )
        text = number(max(0, min(round(points, 2), theirs)))
        # Moodle reads a point in any language, but a comma only where its language writes one.
        has_comma = sheet.platform == MOODLE and "," in written and self.heading != "Grade"
        return text.replace(".", ",") if has_comma else text


def _number(text: str) -> float | None:
    """Not 1,000, which is one in Russian and a thousand in English."""
    clear = re.fullmatch(r"[0-9]+([.,]([0-9]{1,2}|[0-9]{4,}))?", text)
    return float(text.replace(",", ".")) if clear else None


def _canvas_column(sheet: Sheet, wanted: str, given: bool) -> int:
    titles = {
        index: match
        for index, heading in enumerate(sheet.headings)
        if (match := CANVAS_ASSIGNMENT.fullmatch(heading))
    }
    name = words(wanted)
    exact = [i for i, title in titles.items() if name in map(words, (title[0], *title.groups()))]
    partial = [i for i, title in titles.items() if set(name) <= set(words(title[1]))]
    fitting = exact or partial or ([] if given else list(titles))
    if len(fitting) != 1:
        choices = "; ".join(titles[index][0] for index in fitting or titles) or "it has none"
        raise CannotRun(
            f"{sheet.file} has no one column for {wanted}. Name it with --column: {choices}."
        )
    return fitting[0]
