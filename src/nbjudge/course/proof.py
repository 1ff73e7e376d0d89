"""Runs an assignment before it is released: the reference earns all, the stubs earn nothing."""

import time
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from nbjudge.course import plans
from nbjudge.course.plans import Answers
from nbjudge.grading.pool import Pool
from nbjudge.model import CannotConfine, Cell, Notebook, Outcome, Plan, Result, Role, Verdict

# A test that fails one run in ten is met with 88% probability. Slow notebooks get two runs.
MOST_RUNS, RUNS_SECONDS = 20, 2.0


def own_pool(plan: Plan) -> Pool:
    """For the instructor's own code: confined as students' will be, where the machine can."""
    pool = Pool(plan)
    try:
        pool.grade(plans.job_with(plan, {}))
    except CannotConfine:
        pool.close()
        return Pool(replace(plan, confined=False))
    return pool


def prove(plan: Plan, written: Answers) -> list[str]:
    """Each fault names its cell."""
    if not plan.assignment.notebooks:
        return []
    with closing(own_pool(plan)) as pool:
        started = time.monotonic()
        jobs = [
            plans.job_with(plan, {}),
            *(plans.job_with(plan, written, 2 * n) for n in range(MOST_RUNS)),
        ]
        results: list[Result] = []
        while jobs and (len(results) < 3 or time.monotonic() - started < RUNS_SECONDS):
            futures = [pool.submit(job) for job in jobs[: pool.size + 1]]
            results += [future.result().result for future in futures]
            del jobs[: len(futures)]
    if problems := [str(result.problem) for result in results if result.problem]:
        return problems[:1]
    return [
        f"{notebook.name}.ipynb, cell {cell.name}: {fault}"
        for index, notebook in enumerate(plan.assignment.notebooks)
        for cell in notebook.cells
        if cell.role is Role.TEST
        for fault in _faults(
            notebook, cell, [r.notebooks[index].outcomes[cell.name] for r in results]
        )
    ]


def reference_faults(plan: Plan, result: Result) -> list[str]:
    """Why one run of the reference answers falls short of full marks."""
    if result.problem:
        return [str(result.problem)]
    return [
        f"{notebook.name}.ipynb, cell {cell.name}: {_explain(notebook, cell, outcome)}"
        for notebook, ran in zip(plan.assignment.notebooks, result.notebooks, strict=True)
        for cell in notebook.cells
        if (outcome := ran.outcomes.get(cell.name)) and outcome.verdict is not Verdict.PASSED
    ]


def _faults(notebook: Notebook, test: Cell, outcomes: list[Outcome]) -> Iterator[str]:
    untouched, *runs = outcomes
    if len({(run.verdict, run.points) for run in runs}) > 1:
        yield "the reference's marks differ between two runs. Seed its random numbers."
    elif runs[0].verdict is not Verdict.PASSED:
        yield _explain(notebook, test, runs[0])
    elif untouched.points:
        yield "the test cannot fail: the untouched student version earns its points."


def _explain(notebook: Notebook, test: Cell, outcome: Outcome) -> str:
    where = ""
    if outcome.test_line:
        line = test.source.split("\n")[outcome.test_line - 1].strip()
        where = f" at line {outcome.test_line}, `{line}`"
    reasons = filter(None, [outcome.error, outcome.detail.strip(), str(outcome.cause or "")])
    text = f"the reference answer earns {outcome.points:g} of {test.points:g}{where}."
    if notebook.isolated and outcome.error in (
        "NameError",
        "AttributeError",
        "TypeError",
        "EOFError",
        "OSError",
    ):
        text += " An isolated test gets only the plain data and functions that the answer defines."
    return " ".join([text, ": ".join(reasons)]).strip()
