"""What a student is told while marks are held until the close: only what visible tests say."""

from collections.abc import Iterator

from msgspec import Struct

from nbjudge.engine.script import visible_lines
from nbjudge.model.assignment import Cell, Role
from nbjudge.model.marks import Standing
from nbjudge.model.results import Outcome, Verdict
from nbjudge.notebook import syntax
from nbjudge.reports.explanation import explain
from nbjudge.web.site import Edition


class Check(Struct, frozen=True):
    name: str
    task: str  # its title
    title: str
    verdict: Verdict
    paragraphs: list[str] = []
    line: str = ""


def checks(edition: Edition, upload: Standing) -> Iterator[Check]:
    """A test without a visible part tells nothing, and is left out."""
    outcomes = {(mark.notebook, mark.cell): mark.outcome for mark in upload.marks}
    for notebook in edition.assignment.notebooks:
        for cell in (cell for cell in notebook.graded if cell.role is Role.TEST):
            outcome = outcomes.get((notebook.name, cell.name))
            if not (outcome and syntax.statements(cell.released)):
                continue
            name = cell.name if len(edition.outlines) == 1 else f"{notebook.name}/{cell.name}"
            test = edition.outlines[notebook.name].tests[cell.name]
            titles = edition.task_title(notebook.name, cell.task), test
            if _fails_visibly(cell, outcome, bool(edition.plan.unreleased)):
                said = explain(outcome, notebook.language)
                yield Check(name, *titles, outcome.verdict, said, outcome.line)
            else:
                yield Check(name, *titles, Verdict.PASSED)


def _fails_visibly(cell: Cell, outcome: Outcome, has_secret_files: bool) -> bool:
    """A failure whose place is not known may come from the hidden part."""
    if outcome.verdict is Verdict.PASSED:
        return False
    if outcome.test_line:
        return outcome.test_line <= visible_lines(cell)
    is_before_test = outcome.verdict is Verdict.NOT_ANSWERED or bool(outcome.line)
    return is_before_test or (cell.source == cell.released and not has_secret_files)
