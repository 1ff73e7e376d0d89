"""`audit`: would a wrong solution pass? Grades wrong versions of the reference to find out."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.authoring import lint, replay
from nbjudge.authoring.mutants import mutants
from nbjudge.course import preflight
from nbjudge.course.advice import shortfalls
from nbjudge.course.assignment import source_plan
from nbjudge.course.reference import own_pool
from nbjudge.engine.jobs import reference_job
from nbjudge.engine.pool import Pool, grade_all
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Cell, File, Plan, Role
from nbjudge.model.notes import Kind
from nbjudge.model.results import Graded, Verdict
from nbjudge.model.work import Job
from nbjudge.notebook import syntax
from nbjudge.notebook.read import python_bytes
from nbjudge.notebook.template import module_cells
from nbjudge.settings import Course

# A change often makes a loop endless, and waiting out the course's limit for each would be slow.
PATIENCE = 5  # times as long as the whole reference takes


class Mutant(Struct, frozen=True):
    notebook: str  # "" for a module
    cell: str  # or the module's path
    reference: str
    code: str
    sketch: str = ""  # for a replay, whose code is not fit to read


class Audit(Struct, frozen=True):
    tried: list[Mutant]
    survivors: list[Mutant]
    unrecorded: list[str]  # functions whose visible examples could not be replayed


def audit(course: Course, name: str, progress: Callable[[int, int], None]) -> Audit:
    """Of the source as it is now. `progress` gets the number graded and the number in all."""
    course.require(name)
    _refuse(name, list(lint.in_source(course, name)))
    plan = source_plan(course, name)
    if not plan.assignment.notebooks:
        return Audit([], [], [])
    preflight.check_kernels(course, plan)
    with closing(own_pool(plan)) as pool:
        pool.grade(reference_job(plan))  # the first job warms the worker
        started = time.monotonic()
        result = pool.grade(reference_job(plan)).result
        seconds = 0.5 + PATIENCE * (time.monotonic() - started)
    # Unless the reference earns full marks, every mutant would look caught.
    _refuse(name, shortfalls(plan, result))
    limits = replace(plan.limits, seconds=min(seconds, plan.limits.seconds or seconds))
    tried, unrecorded = _wrong_answers(plan, lint.markers(course)[Role.ANSWER])
    with closing(own_pool(replace(plan, limits=limits), pool.surveys)) as impatient:
        return Audit(tried, _survivors(impatient, plan, tried, progress), unrecorded)


def _refuse(name: str, faults: list[str]) -> None:
    if faults:
        raise CannotRun("\n  ".join([f"{name} cannot be audited:", *faults]))


def _wrong_answers(plan: Plan, markers: tuple[str, str]) -> tuple[list[Mutant], list[str]]:
    recorded = replay.record(plan)
    found, unrecorded = [], []
    for notebook, cell, tested in _answers(plan):
        source = cell.reference
        lines = solution_lines(source, *markers)
        found += [Mutant(notebook, cell.name, source, m) for m in mutants(source, lines)]
        tapes = [takes for name, takes in recorded.items() if notebook in (name, "")]
        for function in replay.functions(tested, source, lines):
            key = f"{cell.name} {function.name}"
            if takes := [take for tape in tapes for take in tape.get(key, ())]:
                texts = (make(source, function, takes) for make in (replay.code, replay.sketch))
                found.append(Mutant(notebook, cell.name, source, *texts))
            else:
                unrecorded.append(function.name)
    return found, unrecorded


def _answers(plan: Plan) -> Iterator[tuple[str, Cell, set[str]]]:
    """Each autograded answer or module, with its notebook and the names in its visible tests."""
    words: set[str] = set()
    for notebook in plan.assignment.notebooks:
        tests = [cell.released for cell in notebook.cells if cell.role is Role.TEST]
        words.update(*map(syntax.words, tests))  # a module's function may follow a dot
        for cell in notebook.cells:
            if cell.role is Role.ANSWER and cell.type == "code" and cell.points is None:
                yield notebook.name, cell, set().union(*map(syntax.reads, tests))
    for module in module_cells(plan.files, plan.modules):
        yield "", module, words


def solution_lines(source: str, begin: str, end: str) -> set[int]:
    """With no marker, nbgrader takes the whole cell for the solution."""
    inside, lines = begin not in source, set()
    for number, line in enumerate(source.split("\n"), 1):
        inside = (inside or begin in line) and end not in line
        if inside:
            lines.add(number)
    return lines


def _survivors(
    pool: Pool,
    plan: Plan,
    tried: list[Mutant],
    progress: Callable[[int, int], None],
) -> list[Mutant]:
    """Most mutants fall to their own task's tests, so only the rest meet all the tests."""

    def passing(
        chosen: Iterable[Mutant], narrow: Callable[[Mutant], bool]
    ) -> Iterator[tuple[Mutant, bool]]:
        jobs = ((mutant, _job(plan, mutant, narrow(mutant))) for mutant in chosen)
        return ((mutant, _earns_all(graded)) for mutant, graded in grade_all(pool, jobs))

    # A task's tests may lean on what another's have set up. Then they cannot be run alone.
    references = {Mutant(m.notebook, m.cell, m.reference, m.reference) for m in tried if m.notebook}
    alone = {(m.notebook, m.cell) for m, passed in passing(references, lambda _: True) if passed}
    suspects = []
    first = passing(tried, lambda mutant: (mutant.notebook, mutant.cell) in alone)
    for done, (mutant, passed) in enumerate(first, 1):
        progress(done, len(tried))
        suspects += [mutant] if passed else []
    survivors = {mutant for mutant, passed in passing(suspects, lambda _: False) if passed}
    return [mutant for mutant in tried if mutant in survivors]


def _job(plan: Plan, mutant: Mutant, narrow: bool) -> Job:
    """With `narrow`, only the tests of the mutant's own task are run."""
    if not mutant.notebook:
        changed = File(mutant.cell, python_bytes(mutant.code))
        modules = tuple(changed if each.path == changed.path else each for each in plan.modules)
        return replace(reference_job(plan), files=modules)
    works = []
    for notebook, work in zip(plan.assignment.notebooks, reference_job(plan).works, strict=True):
        if notebook.name == mutant.notebook:
            entries = (
                replace(entry, source=mutant.code) if cell.name == mutant.cell else entry
                for entry, cell in zip(work.entries, notebook.cells, strict=True)
                if not narrow or cell.role is not Role.TEST or cell.task == mutant.cell
            )
            works.append(replace(work, entries=tuple(entries)))
        elif not narrow:
            works.append(work)
    return Job(tuple(works), plan.modules)


def _earns_all(graded: Graded) -> bool:
    if problem := graded.result.problem:
        if problem.kind is Kind.CREDIT:
            return False
        raise CannotRun(f"A changed solution could not be graded. {problem}")
    outcomes = (o for notebook in graded.result.notebooks for o in notebook.outcomes.values())
    return all(outcome.verdict is Verdict.PASSED for outcome in outcomes)
