"""Decides in which cells figures are drawn. Drawing takes longer than all else in most notebooks.

A figure that is not drawn is still built, so a test can look at it.
"""

from nbjudge.engine.runs import Finished
from nbjudge.engine.steps import Steps
from nbjudge.model.assignment import Notebook, Role
from nbjudge.model.results import Verdict
from nbjudge.model.survey import FIGURES, Survey
from nbjudge.notebook import syntax
from nbjudge.submission.answers import written


def for_graders(steps: Steps) -> frozenset[str]:
    """The labels of the cells that a grader looks at while marking a question."""
    notebook, entries = steps.script.notebook, steps.work.entries
    if not (slots := _around_manual_cells(notebook)):
        return frozenset()
    answers = written(notebook, steps.work)
    manual = (cell for cell in notebook.graded if cell.role is not Role.TEST)
    indexes = {index for cell in manual for index in answers.get(cell.name, ())}
    slot = -1  # a student's own cell belongs to the instructor's cell above it
    for index, entry in enumerate(entries):
        slot = slot if entry.slot is None else entry.slot
        indexes.update([index] * (slot in slots))
    return frozenset(step.label for step in steps.all if step.index in indexes)


def _around_manual_cells(notebook: Notebook) -> set[int]:
    """The slots between the answer or test above each question and the one below it.

    A question in text may discuss the code answer above it, so its range starts at that answer.
    It ends with the written answer, since what stands below belongs to the next question.
    """
    cells, slots = notebook.cells, set[int]()
    answers = [slot for slot, cell in enumerate(cells) if cell.role is Role.ANSWER]
    bounds = [-1, *(s for s, c in enumerate(cells) if c.role in (Role.ANSWER, Role.TEST))]
    for slot, cell in enumerate(cells):
        if cell.points is not None and cell.role is not Role.TEST:
            start = max(bound for bound in bounds if bound < slot) + 1
            end = min((bound for bound in bounds if bound > slot), default=len(cells))
            if cell.type != "code":
                start = max((s for s in answers if s < slot and cells[s].type == "code"), default=0)
                end = slot + 1 if cell.role is Role.ANSWER else end
            slots.update(range(start, end))
    return slots


def behind_failures(steps: Steps, survey: Survey, run: Finished) -> set[str]:
    """The cells with figures that a failed test may have looked at. Drawing changes a figure's
    ticks, colours and layout, so such a test might pass if the figure were drawn."""
    shown = {label for label, execution in run.executions.items() if execution.shows_figure}
    found = set()
    for test in steps.tests if shown else ():
        may_look = test.slot not in survey.judged or FIGURES in survey.judged[test.slot].needs
        verdict = run.outcomes[test.label].verdict
        if may_look and verdict not in (Verdict.PASSED, Verdict.NOT_ANSWERED):
            cells = steps.behind(test)
            read = steps.script.tests[test.slot].reads.union(
                *(syntax.free(c.source) for c in cells)
            )
            named = (cell.label for cell in cells if syntax.binds(cell.source) & read)
            found |= shown & {test.label, *named}
    return found
