"""Marks that nbgrader gave before nbjudge came. They stand until the work is graded again."""

from msgspec.structs import replace

from nbjudge.bridge.autograded import Autograded
from nbjudge.bridge.rows import Rows
from nbjudge.bridge.view import View
from nbjudge.intake.arrivals import Arrivals
from nbjudge.model.records import BY_NBGRADER, Folder, Records, Run


def upgraded(
    records: Records, rows: Rows, arrivals: Arrivals, autograded: Autograded
) -> tuple[Records, View]:
    """The manual marks stay in the rows, where they are then found like any of the formgrader's."""
    assert rows.submission
    graded_at, owner = rows.submission.timestamp, records.owner
    last = arrivals.latest or arrivals.add(None, "", graded_at, folder=Folder.ARCHIVED)
    if not last.time:
        arrivals.change(last, time=graded_at)
    is_newer = graded_at and last.time and last.time > graded_at
    # nbgrader removes the notebook when it fails on one, and leaves the marks.
    if not is_newer and (last.folder is Folder.ARCHIVED or autograded.has_notebook(owner)):
        scores: dict[str, dict[str, float | None]] = {}
        for (notebook, cell), row in rows.grades.items():
            scores.setdefault(notebook, {})[cell] = row.auto_score
        records = replace(records, runs={last.place: Run("", BY_NBGRADER, scores=scores)})
    # The files may have changed since. The graded notebook shows what the marks were given for.
    answers = autograded.answers(owner) if rows.has_entries else {}
    return records, View(0 if answers else last.place, answers)
