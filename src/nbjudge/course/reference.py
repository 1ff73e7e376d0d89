"""Runs the reference answers: to prove an assignment, and to learn how its tests are to be run."""

import ast
import os
import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from msgspec import Struct
from msgspec.msgpack import encode
from msgspec.structs import replace

from nbjudge.course import findings
from nbjudge.course.findings import Findings
from nbjudge.engine.autograder import Autograder
from nbjudge.engine.jobs import reference_job, untouched_job
from nbjudge.engine.orders import SURVEYS, Order
from nbjudge.engine.pool import Pool, Workers
from nbjudge.errors import CannotConfine, CannotRun
from nbjudge.model.assignment import Cell, Notebook, Plan, Role
from nbjudge.model.results import Outcome, Result, Verdict
from nbjudge.model.survey import Survey
from nbjudge.notebook import syntax
from nbjudge.notebook.template import unanswered
from nbjudge.sandbox import host
from nbjudge.sandbox.scratch import Scratch
from nbjudge.settings import Course
from nbjudge.wire.launch import clean_environment

# A test that fails one run in ten is met with 88% probability. Slow notebooks get two runs.
MOST_RUNS, RUNS_SECONDS = 20, 2.0
REFERENCE = ".reference"  # stands for a student in autograded/, so relative paths lead alike


class Report(Struct, frozen=True):
    """Each line names its test, and is fit to print."""

    faults: list[str]
    unprotected: list[str] = []  # tests that get only one of the two runs, and why


class _Error(Struct, frozen=True):
    place: str
    text: str
    source: str  # of the cell
    in_answer: bool


def own_pool(plan: Plan, surveys: bytes = b"") -> Pool:
    """For the instructor's own code: confined as students' will be, where the machine can."""
    try:
        host.probe()
    except CannotConfine:
        plan = replace(plan, confined=False)
    pool = Pool(plan)
    pool.surveys = surveys
    return pool


def check(course: Course, plan: Plan, workers: Workers, afresh: bool = False) -> Report:
    """To be called once, before `workers` get a student's work. Unless `afresh`, it runs nothing
    while nothing has changed.

    Raises if this machine or confinement costs the reference marks, since students would then
    lose them through no fault of theirs.
    """
    known = findings.load(course, plan)
    surroundings = findings.surroundings(plan) if workers.is_local else ""
    workers.surveys = known.surveys
    if afresh or not surroundings or surroundings != known.surroundings:
        result = _run(course, plan, workers)
        verdicts = [o.verdict for nb in result.notebooks for o in nb.outcomes.values()]
        may_be_chance = result.problem or Verdict.OUT_OF_TIME in verdicts
        known = Findings(
            workers.surveys, shortfalls(plan, result), "" if may_be_chance else surroundings
        )
        findings.save(course, plan, known)
    return Report(known.faults, _weakly_protected(plan, known.surveys))


def _run(course: Course, plan: Plan, workers: Workers) -> Result:
    job = reference_job(plan)
    if workers.surveys or plan.hidden:
        is_old, result = bool(workers.surveys), workers.grade(job).result
        if is_old and shortfalls(plan, result):  # a library may have changed since it was learned
            workers.surveys = workers.learn()
            result = workers.grade(job).result
        _refuse_if_ours(course, plan, result)
        return result
    # Learning makes sure that the judge agrees with a plain run. So a plain run tells the rest,
    # and another core can do that meanwhile.
    with ThreadPoolExecutor(1) as thread:
        learning = thread.submit(workers.learn)
        plain = {nb.name: Survey() for nb in plan.assignment.notebooks}
        result = workers.run(Order(job, encode(plain))).result().result
        _refuse_if_ours(course, plan, result)
        workers.surveys = learning.result()
    return result


def prove(course: Course, plan: Plan) -> Report:
    """Before a release: the reference earns all, every time, and the stubs earn nothing."""
    if not plan.assignment.notebooks:
        return Report([])
    jobs = [untouched_job(plan), *(reference_job(plan, seed) for seed in range(MOST_RUNS))]
    results: list[Result] = []
    with closing(own_pool(plan)) as pool:
        surroundings = findings.surroundings(plan) if pool.plan.confined == plan.confined else ""
        started = time.monotonic()
        while jobs and (len(results) < 3 or time.monotonic() - started < RUNS_SECONDS):
            futures = [pool.submit(job) for job in jobs[: pool.size + 1]]
            results += [future.result().result for future in futures]
            del jobs[: len(futures)]
    faults = [str(result.problem) for result in results if result.problem][:1]
    unprotected = list(_unprotected(plan, pool.surveys))
    faults = faults or [*_faults(plan, results)]
    faults = faults or [
        f"{line} `isolated: true` forbids that." for nb, line in unprotected if nb.isolated
    ]
    if not faults:
        findings.save(course, plan, Findings(pool.surveys, [], surroundings))
    return Report(faults, _weakly_protected(plan, pool.surveys))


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


def _unprotected(plan: Plan, surveys: bytes) -> Iterator[tuple[Notebook, str]]:
    found = SURVEYS.decode(surveys)
    for notebook in plan.assignment.notebooks:
        for slot, reason in sorted(found[notebook.name].unprotected.items()):
            place = _place(notebook, notebook.cells[slot])
            yield notebook, f"{place} is unprotected, and runs in the student's process: {reason}."


def _weakly_protected(plan: Plan, surveys: bytes) -> list[str]:
    lines, found = [line for _, line in _unprotected(plan, surveys)], SURVEYS.decode(surveys)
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


def _faults(plan: Plan, results: list[Result]) -> Iterator[str]:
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


def _refuse_if_ours(course: Course, plan: Plan, result: Result) -> None:
    errors = list(_errors(plan, result)) if shortfalls(plan, result) else []
    for error in errors:
        is_import = error.text.startswith("ModuleNotFoundError") and not error.in_answer
        if is_import and not _is_handed_in(course, plan, error.text):
            raise CannotRun(
                f"{plan.assignment.name} cannot run here. {error.place}: {error.text}. "
                f"{_import_advice(error.text)}"
            )
    if not (plan.confined and errors):
        return
    free = _run_unconfined(course, plan)
    if lost := sorted(_failures(result) - _failures(free)) if not free.problem else []:
        usual = {error.text for error in _errors(plan, free)}
        error = next((error for error in errors if error.text not in usual), errors[0])
        raise CannotRun(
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


def _run_unconfined(course: Course, plan: Plan) -> Result:
    """As nbgrader would: in one process, from a folder of autograded/."""
    folder = course.layout.folder(course.layout.autograded, plan.assignment.name, REFERENCE)
    shutil.rmtree(folder, ignore_errors=True)
    plan = replace(plan, hidden=())
    Scratch(folder, {}).fill(plan.files_with(plan.modules))
    notebooks = tuple(replace(nb, isolated=False) for nb in plan.assignment.notebooks)
    plan = replace(
        plan,
        assignment=replace(plan.assignment, notebooks=notebooks),
        confined=False,
        environment=plan.environment | {"NBGRADER_EXECUTION": "autograde"},
    )
    try:
        with closing(Autograder(plan, folder)) as autograder:
            return autograder.grade(reference_job(plan)).result
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.parent.name == REFERENCE:
            os.rmdir(folder.parent)
