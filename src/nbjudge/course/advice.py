"""Says what is wrong in a run of the reference, and what to do about it. It runs nothing."""

import ast
import os
import re
from collections.abc import Iterator

from msgspec import Struct

from nbjudge.engine.orders import SURVEYS
from nbjudge.model.assignment import Cell, Notebook, Plan, Role
from nbjudge.model.results import Outcome, Result, Verdict
from nbjudge.notebook import syntax
from nbjudge.notebook.template import unanswered
from nbjudge.settings import Course
from nbjudge.wire.launch import clean_environment


class _Error(Struct, frozen=True):
    place: str
    text: str
    source: str  # of the cell
    in_answer: bool


def shortfalls(plan: Plan, result: Result) -> list[str]:
    """Why one run of the reference answers falls short of full marks."""
    if result.problem:
        return [str(result.problem)]
    return [
        f"{_place(notebook, test)}: {_explain(test, outcome)}"
        for notebook, test, (outcome,) in _tests(plan, [result])
        if outcome.verdict is not Verdict.PASSED and test.task not in unanswered(notebook)
    ]


def _place(notebook: Notebook, test: Cell) -> str:
    return f"{notebook.name}.ipynb, cell {test.name}"


def unprotected(plan: Plan, surveys: bytes) -> Iterator[tuple[Notebook, str]]:
    found = SURVEYS.decode(surveys)
    for notebook in plan.assignment.notebooks:
        for slot, reason in sorted(found[notebook.name].unprotected.items()):
            place = _place(notebook, notebook.cells[slot])
            yield notebook, f"{place} is unprotected, and runs in the student's process: {reason}."


def weakly_protected(plan: Plan, surveys: bytes) -> list[str]:
    lines, found = [line for _, line in unprotected(plan, surveys)], SURVEYS.decode(surveys)
    for notebook in plan.assignment.notebooks:
        if names := [notebook.cells[slot].name for slot in found[notebook.name].unchecked]:
            lines.append(
                f"{notebook.name}.ipynb: the network is open, so hidden tests stay out of the "
                f"student's process. These are not cross-checked: {', '.join(names)}."
            )
    return lines


def _tests(plan: Plan, results: list[Result]) -> Iterator[tuple[Notebook, Cell, list[Outcome]]]:
    for index, notebook in enumerate(plan.assignment.notebooks):
        for cell in notebook.cells:
            if cell.role is Role.TEST:
                yield notebook, cell, [r.notebooks[index].outcomes[cell.name] for r in results]


def faults(plan: Plan, results: list[Result]) -> Iterator[str]:
    """The first result is that of the stubs. The others are runs of the reference."""
    for notebook, test, (untouched, *runs) in _tests(plan, results):
        place, is_answered = _place(notebook, test), test.task not in unanswered(notebook)
        if is_answered and len({(run.verdict, run.points) for run in runs}) > 1:
            advice = "Seed its random numbers."
            yield f"{place}: the reference's marks differ between two runs. {advice}"
        elif is_answered and runs[0].verdict is not Verdict.PASSED:
            yield f"{place}: {_explain(test, runs[0])}"
        elif untouched.points:
            yield f"{place}: the test cannot fail: the untouched student version earns its points."


def _explain(test: Cell, outcome: Outcome) -> str:
    where = ""
    if outcome.test_line:
        line = test.source.split("\n")[outcome.test_line - 1].strip()
        where = f" at line {outcome.test_line}, `{line}`"
    reasons = filter(None, [outcome.error, outcome.detail.strip(), str(outcome.cause or "")])
    text = f"the reference answer earns {outcome.points:g} of {test.points:g}{where}."
    return " ".join([text, ": ".join(reasons)]).strip()


def has_errors(plan: Plan, result: Result) -> bool:
    """Whether the reference lost marks in a run where something raised or a test failed."""
    return bool(shortfalls(plan, result)) and any(_errors(plan, result))


def missing_library(course: Course, plan: Plan, result: Result) -> str | None:
    for error in _errors(plan, result):
        is_import = error.text.startswith("ModuleNotFoundError") and not error.in_answer
        if is_import and not _is_handed_in(course, plan, error.text):
            return (
                f"{plan.assignment.name} cannot run here. {error.place}: {error.text}. "
                f"{_import_advice(error.text)}"
            )
    return None


def lost_to_confinement(plan: Plan, confined: Result, unconfined: Result) -> str | None:
    lost = sorted(_failures(confined) - _failures(unconfined))
    if unconfined.problem or not lost:
        return None
    errors = list(_errors(plan, confined))
    usual = {error.text for error in _errors(plan, unconfined)}
    error = next((error for error in errors if error.text not in usual), errors[0])
    return (
        f"The reference answers pass {', '.join(lost)} only without confinement. "
        f"{error.place}: {error.text}. {_confinement_advice(plan, error)}"
    )


def _import_advice(error: str) -> str:
    module = (error + "''").split("'")[1]
    package = module.partition(".")[0]
    if module != package:  # Python names the first part that it cannot find
        return f"{package} is installed, but this version has no {module}. Change the import."
    return (
        "If that library still exists, install it where nbjudge is, or open its folder with "
        "c.NbJudge.data_folders. Otherwise change the import."
    )


def _confinement_advice(plan: Plan, error: _Error) -> str:
    nodes = (node for statement in syntax.statements(error.source) for node in ast.walk(statement))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    withheld = os.environ.keys() - clean_environment().keys() - plan.environment.keys()
    if variables := sorted(withheld & texts - {"HOME", "TMPDIR"}):
        return (
            f"That cell reads the variable {variables[0]}, which submissions do not get. Give it "
            f'a value: c.NbJudge.environment = {{"{variables[0]}": "..."}}.'
        )
    return (
        "If they read a folder, use the network or need a variable, open it with "
        "c.NbJudge.data_folders, network or environment. No setting opens /tmp, /dev/shm, "
        "local sockets (multiprocessing.Manager), chmod or a GPU: change that code, or grade "
        "with --unconfined."
    )


def _is_handed_in(course: Course, plan: Plan, error: str) -> bool:
    """Whether the module that is not found is one that students write."""
    layout, name = course.layout, plan.assignment.name
    module = re.split("['.]", error + "'")[1]
    folders = (
        layout.folder(layout.submitted, name, s) for s in layout.students(layout.submitted, name)
    )
    return any((f / module).is_dir() or (f / f"{module}.py").exists() for f in folders)


def _failures(result: Result) -> set[str]:
    return {
        f"{notebook.name}/{test}"
        for notebook in result.notebooks
        for test, outcome in notebook.outcomes.items()
        if outcome.verdict is not Verdict.PASSED and not outcome.points
    }


def _errors(plan: Plan, result: Result) -> Iterator[_Error]:
    """Each exception but a stub's."""
    for notebook, ran in zip(plan.assignment.notebooks, result.notebooks, strict=False):
        for each in ran.errors:
            cell = notebook.cells[each.entry]
            if each.error != "NotImplementedError":
                place = f"{notebook.name}.ipynb, cell {cell.name or each.entry + 1}"
                text, is_answer = f"{each.error}: {each.message}", cell.role is Role.ANSWER
                yield _Error(place, text, cell.reference or cell.source, is_answer)
        for cell in notebook.cells:
            outcome = ran.outcomes.get(cell.name)
            if outcome and outcome.verdict not in (Verdict.PASSED, Verdict.NOT_ANSWERED):
                text = f"{outcome.error or 'AssertionError'}: {outcome.cause or outcome.detail}"
                source = outcome.line or cell.source
                yield _Error(_place(notebook, cell), text, source, bool(outcome.line))
