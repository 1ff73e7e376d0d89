"""Decides in which cells figures are drawn. Drawing takes longer than all else in most notebooks.

A figure that is not drawn is still built, so a test can look at it.
"""

import ast
from collections.abc import Iterator

from nbjudge.engine.runs import Finished
from nbjudge.engine.script import tools_of
from nbjudge.engine.steps import Step, Steps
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
        outcome = run.outcomes.get(test.label)  # the judged run has none for an unprotected test
        if may_look and outcome and outcome.verdict not in (Verdict.PASSED, Verdict.NOT_ANSWERED):
            found |= shown & {test.label, *_sources_of_values(test, steps, run)}
    return found


def _sources_of_values(test: Step, steps: Steps, run: Finished) -> Iterator[str]:
    """The cells that set what the test reads. If many cells set `ax`, only the last one counts."""
    cells = [step for step in steps.all if step.index < test.index and not step.is_test]
    tools = (tool for cell in cells for tool in tools_of(cell.source).values())
    read_in_calls = set().union(*map(syntax.globals_read, tools))  # at any later time
    needed = set(steps.script.tests[test.slot].reads)
    for cell in reversed(cells):
        statements, execution = syntax.statements(cell.source), run.executions.get(cell.label)
        sets_one = syntax.binds(cell.source) & needed
        if sets_one:
            yield cell.label
        if sets_one and execution and not (execution.halt or execution.ran.failure):
            assignments = (each for each in statements if isinstance(each, ast.Assign))
            needed -= set().union(*map(syntax.bound_by, assignments)) - read_in_calls
        if sets_one or any(syntax.changed_by(each) & needed for each in statements):
            needed |= syntax.free(cell.source)
