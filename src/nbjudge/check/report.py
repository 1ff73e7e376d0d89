"""What a student's own check says, with the notebook's titles and in its language."""

from collections.abc import Iterator
from textwrap import indent

from msgspec.structs import replace

from nbjudge.check.progress import Checked, TaskState
from nbjudge.language import number, translate
from nbjudge.model.assignment import Cell
from nbjudge.model.results import CellError, Outcome, Verdict
from nbjudge.notebook import outline
from nbjudge.reports.explanation import explain, explain_error

LONGEST_ERROR = 400  # characters
LONGEST_QUOTE = 60
SIGNS = {
    TaskState.PASSED: "✓",
    TaskState.FAILED: "✗",
    TaskState.PARTLY_ANSWERED: "○",
    TaskState.NOT_ANSWERED: "○",
}


def lines(checked: Checked) -> list[str]:
    language, titles = checked.notebook.language, outline.of(checked.notebook)
    tasks = [text for task in checked.tasks for text in _task(checked, task, titles)]
    asides = [*_cell_errors(checked, titles), *_notes(checked, titles)]
    if unfinished := checked.unfinished():
        names = ", ".join(
            translate("“{title}”", language, title=titles.tasks[t]) for t in unfinished
        )
        verdict = translate("Still to do: {tasks}.", language, tasks=names)
    elif checked.is_ready():
        verdict = translate("The required tasks pass all that can be checked here.", language)
    else:
        verdict = translate("Put right what is named above, then check again.", language)
    closing = [
        verdict,
        translate("This is not your mark: hidden tests are still to come.", language),
    ]
    if modules := ", ".join(checked.released.modules):
        closing.append(translate("Hand in {files} with the notebook.", language, files=modules))
    return "\n\n".join("\n".join(part) for part in (tasks, asides, closing) if part).split("\n")


def _task(checked: Checked, task: str, titles: outline.Outline) -> Iterator[str]:
    language, cells = titles.language, checked.tasks[task]
    state = checked.state(task, cells)
    words = {
        TaskState.PASSED: translate("the visible tests pass", language),
        TaskState.FAILED: translate("there is a mistake", language),
        TaskState.PARTLY_ANSWERED: translate("solved in part", language),
        TaskState.NOT_ANSWERED: translate("no answer yet", language),
        TaskState.ALL_HIDDEN: translate("answered; all its tests are hidden", language),
        TaskState.NOT_CHECKED: translate("all its tests are hidden", language),
        TaskState.BY_HAND: translate("answered; a teacher will mark it", language),
        TaskState.UNKNOWN: translate("a teacher will mark it", language),
    }[state]
    if all(cell.bonus for cell in cells):
        words += " " + translate("(optional)", language)
    yield f"{SIGNS.get(state, '•')} {titles.tasks[task]}: {words}"
    previous = ""
    for cell in cells if state in (TaskState.FAILED, TaskState.PARTLY_ANSWERED) else ():
        outcome = checked.result.outcomes.get(cell.name)
        if outcome and outcome.verdict is not Verdict.PASSED:
            yield _indent(titles.tests[cell.name])
            said = _failure(cell, outcome, language)
            repeats = outcome.line and said == previous
            same = translate("The same error as above.", language)
            yield _indent(_indent(same if repeats else said))
            previous = said


def _failure(test: Cell, outcome: Outcome, language: str) -> str:
    if outcome.verdict is Verdict.NOT_ANSWERED:
        return translate("no answer yet", language)
    # No test here has a hidden part, so the student may read all that it said.
    told = _with_line(replace(outcome, message=outcome.message or outcome.detail), language)
    if outcome.test_line and not outcome.line and (outcome.error or not told):
        line = test.source.split("\n")[outcome.test_line - 1].strip()
        told += [translate("It stopped at this line of the test:", language), _indent(line)]
    points, maximum = number(outcome.points, language), number(test.points, language)
    share = translate(
        "{points} of {maximum} points so far", language, points=points, maximum=maximum
    )
    return "\n".join([*outcome.told, *(told or [share])])


def _with_line(outcome: Outcome, language: str) -> list[str]:
    return [*explain(outcome, language), *([_indent(outcome.line)] if outcome.line else [])]


def _cell_errors(checked: Checked, titles: outline.Outline) -> Iterator[str]:
    """What went wrong outside the tests, unless a test has told of it already."""
    language, outcomes = titles.language, checked.result.outcomes.values()
    told = {(outcome.error, outcome.detail) for outcome in outcomes}
    for failure in checked.result.errors:
        if failure.error != "NotImplementedError" and (failure.error, failure.message) not in told:
            yield _name_cell(checked, failure.entry, titles)
            yield from map(_indent, _cell_error(failure, language))
    if any(outcome.error == "NotImplementedError" for outcome in outcomes):
        return
    for index, line in sorted(checked.leftovers):
        text = (checked.work.entries[index].source or "").split("\n")[line - 1].strip()
        leftover = Outcome(Verdict.ERROR, 0, error="NotImplementedError", line=text)
        yield _name_cell(checked, index, titles)
        yield from map(_indent, _with_line(leftover, language))


def _cell_error(failure: CellError, language: str) -> list[str]:
    """A cell that met a limit, or crashed, has its verdict in place of an exception's class."""
    stopped = {
        "OutOfTime": translate("The cell did not finish in time.", language),
        "OutOfMemory": translate("The cell ran out of memory.", language),
        "Error": translate("The cell was stopped before its end.", language),
    }
    if failure.error in stopped:
        return [stopped[failure.error]]
    return explain_error(failure.error, failure.message[:LONGEST_ERROR], language)


def _name_cell(checked: Checked, index: int, titles: outline.Outline) -> str:
    entry = checked.work.entries[index]
    cell = entry.cell_in(checked.notebook)
    if cell and cell.task:
        return f"{titles.cells[cell.name]}:"
    start = (entry.source or (cell.source if cell else "")).strip().partition("\n")[0]
    return translate("The cell that begins `{line}`:", titles.language, line=start[:LONGEST_QUOTE])


def _notes(checked: Checked, titles: outline.Outline) -> Iterator[str]:
    language = titles.language
    yield from map(titles.say, checked.remarks)
    if checked.damage:
        yield translate(
            "The notebook is damaged. The check ran on a copy, repaired where possible:", language
        )
        yield from (_indent(titles.say(item)) for item in checked.damage)
        yield translate(
            "To mend the file itself, download a fresh copy and paste your answers into it.",
            language,
        )
    if not checked.released.stored:
        yield translate(
            "The file keeps no copy of its original cells, so a deleted task would go unnoticed.",
            language,
        )


def _indent(text: str) -> str:
    return indent(text, "    ")
