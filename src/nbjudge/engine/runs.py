"""Finishes a run of a notebook, and repeats it if an accident may have cost points."""

from msgspec import Struct

from nbjudge.engine.judged_run import JudgedRun
from nbjudge.engine.kernel import Execution
from nbjudge.engine.plain_run import PlainRun
from nbjudge.model.assignment import File
from nbjudge.model.notes import Note, note
from nbjudge.model.results import Outcome, Verdict

ACCIDENTS = (Verdict.ERROR, Verdict.OUT_OF_TIME, Verdict.OUT_OF_MEMORY)


class Finished(Struct, frozen=True):
    """The keys are the cells' labels."""

    executions: dict[str, Execution] = {}
    outcomes: dict[str, Outcome] = {}
    notes: list[Note] = []
    written: tuple[File, ...] = ()  # the files that this notebook and the earlier ones have written
    in_order: set[str] = set()  # tests that were scored before any test below them had run
    rescued: set[str] = set()  # tests that took their outcome from a run without some accident


def finish(run: PlainRun) -> Finished:
    run.run()
    if any(each.halt and each.halt.by_machine for each in run.executions.values()):
        run.run()
    setting, scratch = run.setting, run.setting.student.scratch
    new = scratch.written() if setting.keeps_files and scratch else []
    written = tuple({file.path: file for file in (*setting.carried, *new)}.values())
    in_order = set() if run.has_tried_below else set(run.outcomes)
    finished = Finished(run.executions, run.outcomes, run.notes, written, in_order)
    _try_without_scratch_cells(run, finished)
    return finished


def _try_without_scratch_cells(run: PlainRun, first: Finished) -> None:
    """A scratch cell may break a later test, for example by leaving a thread running."""
    steps, outcomes = run.steps, first.outcomes
    has_passed = all(outcome.verdict is Verdict.PASSED for outcome in outcomes.values())
    if has_passed or all(step.code for step in steps.all):
        return
    scratch = steps.scratch
    left_thread = any(e.ran.left_thread for k, e in first.executions.items() if k in scratch)
    verdicts = (*ACCIDENTS, Verdict.WRONG) if left_thread else ACCIDENTS  # a thread may print
    failed = [test for test in steps.tests if test.label in outcomes]
    failed = [test for test in failed if outcomes[test.label].verdict in verdicts]
    if not failed:
        return
    # A test is run again at the end if its answer stands below it.
    end = len(steps.work.entries) if run.has_tried_below else failed[-1].index
    if not any(steps.by_label[label].index < end for label in scratch):
        return
    if isinstance(run, JudgedRun):
        run.setting = run.setting.unseen(steps)
    run.run(skip=scratch.union(step.label for step in steps.all if step.index > end))
    for label in (test.label for test in failed):
        if run.outcomes[label].points > outcomes[label].points:
            outcomes[label], first.executions[label] = run.outcomes[label], run.executions[label]
            first.in_order.discard(label)
            first.rescued.add(label)
            told = note(
                "Test {test} was run without the scratch cells, which broke it.",
                test=steps.by_label[label].name,
            )
            first.notes.append(told)
