"""Runs the reference answers: to prove an assignment, and to learn how its tests are to be run."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from msgspec import Struct
from msgspec.msgpack import encode
from msgspec.structs import replace

from nbjudge.course import advice, findings
from nbjudge.course.findings import Findings
from nbjudge.engine.autograder import Autograder
from nbjudge.engine.jobs import reference_job, untouched_job
from nbjudge.engine.orders import Order
from nbjudge.engine.pool import Pool, Workers
from nbjudge.errors import CannotConfine, CannotRun
from nbjudge.model.assignment import Plan
from nbjudge.model.results import Result, Verdict
from nbjudge.model.survey import Survey
from nbjudge.sandbox import host
from nbjudge.sandbox.scratch import Scratch
from nbjudge.settings import Course

# A test that fails one run in ten is met with 88% probability. Slow notebooks get two runs.
MOST_RUNS, RUNS_SECONDS = 20, 2.0
REFERENCE = ".reference"  # stands for a student in autograded/, so relative paths lead alike


class Report(Struct, frozen=True):
    """Each line names its test, and is fit to print."""

    faults: list[str]
    unprotected: list[str] = []  # tests that get only one of the two runs, and why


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
            workers.surveys, advice.shortfalls(plan, result), "" if may_be_chance else surroundings
        )
        findings.save(course, plan, known)
    return Report(known.faults, advice.weakly_protected(plan, known.surveys))


def _run(course: Course, plan: Plan, workers: Workers) -> Result:
    job = reference_job(plan)
    if workers.surveys or plan.hidden:
        is_old, result = bool(workers.surveys), workers.grade(job).result
        # A library may have changed since the surveys were learned.
        if is_old and advice.shortfalls(plan, result):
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
    unprotected = list(advice.unprotected(plan, pool.surveys))
    faults = faults or [*advice.faults(plan, results)]
    faults = faults or [
        f"{line} `isolated: true` forbids that." for nb, line in unprotected if nb.isolated
    ]
    if not faults:
        findings.save(course, plan, Findings(pool.surveys, [], surroundings))
    return Report(faults, advice.weakly_protected(plan, pool.surveys))


def _refuse_if_ours(course: Course, plan: Plan, result: Result) -> None:
    """Raises if the fault lies with this machine or with confinement, not with the assignment."""
    if not advice.has_errors(plan, result):
        return
    if problem := advice.missing_library(course, plan, result):
        raise CannotRun(problem)
    if plan.confined:
        unconfined = _run_unconfined(course, plan)
        if problem := advice.lost_to_confinement(plan, result, unconfined):
            raise CannotRun(problem)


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
