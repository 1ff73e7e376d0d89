"""An assignment's table of marks and the term's, as CSV, XLSX or JSON."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from nbjudge.model.assignment import Assignment
from nbjudge.model.marks import Standing, Status

Value = str | float | datetime | None
FIRST = ("student", "status", "score", "bonus")
LAST = ("name", "email", "group", "penalty", "handed_in", "comments", "notes")
PERSON = ("student", "name", "email", "group")
UNKNOWN, EXCUSED, NOT_FINAL = "unknown", "excused", "not final"
_WIDEST = 45
_LONGEST_CELL = 32767  # Excel's limit


class Column(Struct, frozen=True):
    """One assignment's marks, with a standing for each person."""

    assignment: Assignment
    standings: Sequence[Standing]
    teams: Mapping[str, str] = {}  # by member: whose mark they have
    weight: float | None = None


def status_of(standing: Standing) -> str:
    return EXCUSED if standing.excused else standing.status.value


def unsettled(standing: Standing) -> str:
    """Why they have no final mark, unless that is because they have handed in nothing."""
    if standing.excused or standing.status in (Status.NOT_GRADED, Status.NEEDS_MANUAL):
        return status_of(standing)
    return "penalty unknown" if standing.penalty_unknown else ""


def comments(standing: Standing) -> list[str]:
    """What graders have written in the formgrader."""
    return [f"{cell}: {text}" for (_, cell), text in sorted(standing.comments.items())]


def table(column: Column) -> list[list[Value]]:
    """The headings, then a row for each student."""
    labels = [task.label for task in column.assignment.tasks]
    titles = [f"task {label}" if label in FIRST + LAST else label for label in labels]
    rows: list[list[Value]] = [[*FIRST, *titles, *LAST]]
    for standing in column.standings:
        student, absent = standing.student, standing.status is Status.NOT_SUBMITTED
        team = [f"The work of {column.teams[student.id]}."] if student.id in column.teams else []
        rows.append(
            [
                *(student.id, status_of(standing), standing.score, standing.bonus),
                *(standing.tasks.get(label) for label in labels),
                *(student.name, student.email, student.group),
                None if standing.score is None else standing.penalty,
                None if absent else standing.handed_in or UNKNOWN,
                "\n".join(comments(standing)),
                " ".join([*team, *map(str, standing.concerns)]),
            ]
        )
    return rows


def term(columns: Sequence[Column], now: datetime) -> list[list[Value]]:
    """The headings, then a row for each student. A bonus has a column of its own."""
    people = {s.student.id: s.student for column in columns for s in column.standings}
    rows: dict[str, list[Value]] = {id: [id, p.name, p.email, p.group] for id, p in people.items()}
    headings: list[Value] = [*PERSON]
    for column in columns:
        name, width = column.assignment.name, 2 if column.assignment.bonus else 1
        headings += [f"assignment {name}" if name in (*PERSON, "total") else name, f"{name} bonus"][
            :width
        ]
        marks = {s.student.id: _final(s) for s in column.standings}
        for id, row in rows.items():
            row += marks.get(id, (None, None))[:width]
    if any(column.weight is not None for column in columns):
        headings.append("total")
        begun = (c for c in columns if any(s.history or s.due or s.closes for s in c.standings))
        weighted = [(c, {s.student.id: s for s in c.standings}) for c in begun if c.weight]
        for id, row in rows.items():
            row.append(_total([(column, own[id]) for column, own in weighted if id in own], now))
    return [headings, *(rows[id] for id in sorted(rows))]


def _total(marks: Sequence[tuple[Column, Standing]], now: datetime) -> Value:
    """A weighted percentage, with the bonus. Missing work counts as 0 once its time is over."""
    earned = weights = 0.0
    for column, standing in marks:
        end = standing.due or standing.closes
        has_time = standing.status is Status.NOT_SUBMITTED and end and now < end
        if standing.excused or has_time or not (column.weight and column.assignment.maximum):
            continue
        if unsettled(standing):
            return NOT_FINAL
        earned += column.weight * standing.worth / column.assignment.maximum
        weights += column.weight
    return round(100 * earned / weights, 2) if weights else None


def _final(standing: Standing) -> tuple[Value, Value]:
    cause = unsettled(standing)
    return (cause, None) if cause else (standing.score, standing.bonus)


def encode(rows: list[list[Value]], suffix: str, semicolon: bool) -> bytes:
    if suffix == ".csv":
        return to_csv(rows, semicolon)
    return to_xlsx(rows) if suffix == ".xlsx" else to_json(rows)


def as_text(text: str) -> str:
    """With a quote in front if a spreadsheet would run it. A lone dash is only a dash."""
    return f"'{text}" if re.match(r"\s*[-+=@]\s*\S", text) else text


def write_csv(rows: Iterable[Iterable[str]], separator: str = ",", bom: bool = True) -> bytes:
    """Excel takes a file for UTF-8 only if it starts with the byte-order mark."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode("utf-8-sig" if bom else "utf-8", "replace")


def to_csv(rows: list[list[Value]], semicolon: bool = False) -> bytes:
    def text(value: Value) -> str:
        if isinstance(value, str):
            return as_text(value)
        if isinstance(value, datetime):
            return value.isoformat(" ", "seconds")
        if value is None:
            return ""
        exact = f"{value + 0:f}".rstrip("0").rstrip(
            "."
        )  # programs add these up, so none is rounded
        return exact.replace(".", ",") if semicolon else exact

    return write_csv((map(text, row) for row in rows), ";" if semicolon else ",")


def to_json(rows: list[list[Value]]) -> bytes:
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    return msgspec.json.format(msgspec.json.encode(records), indent=1) + b"\n"


def to_xlsx(rows: list[list[Value]]) -> bytes:
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "remove_timezone": True}) as book:
        sheet = book.add_worksheet("marks")
        bold = book.add_format({"bold": True})
        clock = book.add_format({"num_format": "yyyy-mm-dd hh:mm", "align": "left"})
        for y, row in enumerate(rows):
            for x, value in enumerate(row):
                if isinstance(value, datetime):
                    sheet.write_datetime(y, x, value, clock)
                elif isinstance(value, float | int):
                    sheet.write_number(y, x, value)
                elif value:  # write() would make a formula of a name that starts with =
                    sheet.write_string(y, x, value[:_LONGEST_CELL], None if y else bold)
        for x, column in enumerate(zip(*rows, strict=True)):
            longest = max(len(str(value or "")) for value in column)
            sheet.set_column(x, x, min(longest + 4, _WIDEST))
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(rows) - 1, len(rows[0]) - 1)
    return content.getvalue()
