"""Marks one notebook: the judged run, the plain run, and the rule that decides between them."""

import ast

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.engine import disclosure, figures, limits
from nbjudge.engine.checking_run import CheckingRun, ShieldedRun
from nbjudge.engine.decision import coarse, decide
from nbjudge.engine.judged_run import JudgedRun
from nbjudge.engine.kernel import Execution
from nbjudge.engine.runs import Finished, finish
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps
from nbjudge.model.assignment import File, Plan
from nbjudge.model.notes import Note, note
from nbjudge.model.results import Outcome, Verdict
from nbjudge.model.survey import CLOCK, Survey
from nbjudge.notebook import syntax

ONLY_IN_THE_JUDGE = note("The test fails when the notebook runs from top to bottom.")


class Earlier(Struct, frozen=True):
    """What an attempt's earlier notebooks leave to the next."""

    judged_files: tuple[File, ...] = ()
    plain_files: tuple[File, ...] = ()  # these may hold hidden data, so only a plain run gets them
    saw_hidden_data: bool = False  # an earlier judged run saw some, and may have saved it


class Marked(Struct, frozen=True):
    """The result of both runs together. The keys are the cells' labels."""

    executions: dict[str, Execution]
    outcomes: dict[str, Outcome]
    notes: list[Note]
    unexplained: list[Step]  # tests that failed in the plain run, whose messages must stay hidden


def mark(
    steps: Steps, setting: Setting, earlier: Earlier, is_trusted: bool
) -> tuple[Marked, Earlier]:
    """`is_trusted` is true if whoever reads the result may see hidden data."""
    plan, survey = setting.plan, setting.survey
    is_open = is_trusted or not disclosure.has_hidden_data(plan)
    for_judge = replace(setting, carried=earlier.judged_files)
    # If every test is unprotected, the judged run is needed only when there are hidden files. It
    # then gives outputs that cannot contain them.
    judged = finish(JudgedRun(steps, for_judge)) if survey.judged or plan.hidden else Finished()
    plain = _plain_run(steps, replace(setting, carried=earlier.plain_files), judged)
    marked = combine(steps, plan, survey, judged, plain, is_open)
    undrawn = (e.shows_figure for k, e in judged.executions.items() if k not in setting.drawn)
    if not setting.pictures and any(undrawn) and any(item.flag for item in marked.notes):
        # A grader will look at this work, so run it again with its figures drawn. That may also
        # remove the flag, if the runs differed only because a figure was not drawn.
        judged = finish(JudgedRun(steps, replace(for_judge, pictures=True)))
        marked = combine(steps, plan, survey, judged, plain, is_open)
    safe, saw_hidden_data = disclosure.safe_to_show(steps, plan, judged, earlier.saw_hidden_data)
    safe = set(marked.outcomes) if is_open else safe
    shown = disclosure.shown(
        steps, setting, marked.executions, marked.outcomes, safe, marked.unexplained
    )
    return replace(marked, outcomes=shown), Earlier(judged.written, plain.written, saw_hidden_data)


def _plain_run(steps: Steps, setting: Setting, judged: Finished) -> Finished:
    setting = setting.unseen(steps) if judged.executions else setting
    # A test that failed in the judge will probably fail here too, so draw its figures at once.
    expected = figures.behind_failures(steps, setting.survey, judged)
    setting = replace(setting, drawn=setting.drawn | expected)
    plain = finish(CheckingRun(steps, setting, judged.executions))
    undrawn = figures.behind_failures(steps, setting.survey, plain) - setting.drawn
    if undrawn and not setting.pictures:
        setting = replace(setting, drawn=setting.drawn | undrawn)
        plain = finish(CheckingRun(steps, setting, judged.executions))
    lower = [k for k, each in judged.outcomes.items() if plain.outcomes[k].points < each.points]
    if lower and (run := ShieldedRun(steps, setting, judged.executions)).may_help:
        shielded = finish(run)
        for label in lower:
            if shielded.outcomes[label].points > plain.outcomes[label].points:
                plain.outcomes[label] = shielded.outcomes[label]
                plain.rescued.add(label)
    return plain


def combine(
    steps: Steps, plan: Plan, survey: Survey, judged: Finished, plain: Finished, is_open: bool
) -> Marked:
    """Combine the two runs. This starts no process.

    Unless `is_open`, a student learns only two things from the plain run: how it compares with the
    judge, and an unprotected test's points and verdict.
    """
    first = judged if survey.judged or plan.hidden else plain
    notes = [item for item in first.notes if first is judged or "test" not in item.values]
    marked, rescued = Marked(dict(first.executions), {}, notes, []), []

    def take_from_plain_run(test: Step, kept: Outcome) -> None:
        found = plain.outcomes[test.label]
        # After `--reveal` students read these too, and must still not see a hidden file.
        if is_open or not plan.hidden:
            marked.executions[test.label] = plain.executions[test.label]
            kept = replace(kept, detail=found.detail, test_line=found.test_line)
        marked.outcomes[test.label] = found if is_open else kept
        if not is_open and kept.verdict not in (Verdict.PASSED, Verdict.NOT_ANSWERED):
            marked.unexplained.append(test)

    for test in steps.tests:
        checked = plain.outcomes[test.label]
        if test.slot not in survey.judged:
            take_from_plain_run(test, _points_and_verdict(test, checked))
            notes += [item for item in plain.notes if item.values.get("test") == test.name]
            is_withheld = plan.network and plan.hidden and checked.error in limits.MISSING_FILE
            notes += _if_hindered(test, steps, plan, plain, is_open) or (
                [_limited(test)] if is_withheld else []
            )
            continue
        outcome = marked.outcomes[test.label] = judged.outcomes[test.label]
        if test.slot in survey.unchecked:
            checked = outcome
        by_limit = checked.points < outcome.points and _by_limit(test, steps, survey, judged, plain)
        final = decide(outcome.points, checked.points, by_limit)
        execution = judged.executions[test.label]
        is_refused = execution.ran.crossing.refusal and not execution.halt
        if final.points < outcome.points:
            take_from_plain_run(test, Outcome(Verdict.WRONG, 0, cause=ONLY_IN_THE_JUDGE))
            notes += [_limited(test)] if final.is_flagged else []
        elif final.is_flagged or (is_refused and test.slot in survey.unchecked):
            told = note(
                "The two runs of test {test} gave different results. A teacher will look at it.",
                test=test.name,
                flag=True,
            )
            notes.append(told)
        else:
            if is_refused:  # both runs fail it, but only the plain run can say why
                take_from_plain_run(test, Outcome(Verdict.WRONG, 0))
            notes += _if_hindered(test, steps, plan, judged, may_quote=True)
            rescued += [test.name] if test.label in plain.rescued - judged.rescued else []
    notes += [_rescued(rescued)] if rescued else []
    return marked


def _points_and_verdict(test: Step, outcome: Outcome) -> Outcome:
    assert test.code and test.code.cell.points is not None
    if outcome.verdict is Verdict.PASSED:
        return Outcome(outcome.verdict, outcome.points)
    gives_credit = any(isinstance(last, ast.Expr) for last in syntax.statements(test.source)[-1:])
    points = coarse(outcome.points, test.code.cell.points) if gives_credit else 0
    return Outcome(outcome.verdict, points)


def _by_limit(test: Step, steps: Steps, survey: Survey, judged: Finished, plain: Finished) -> bool:
    """Whether the test reads the clock, or it or a cell above was stopped only in the plain run."""

    def is_stopped(run: Finished, step: Step) -> bool:
        execution = run.executions.get(step.label)  # None: it was skipped for lack of time
        failure = execution and execution.ran.failure
        return not execution or bool(execution.halt or (failure and failure.denied))

    above = (step for step in steps.all if step.index < test.index and not step.is_test)
    is_stopped_here = any(
        is_stopped(plain, s) and not is_stopped(judged, s) for s in (*above, test)
    )
    return is_stopped_here or CLOCK in survey.judged[test.slot].needs


def _if_hindered(
    test: Step, steps: Steps, plan: Plan, run: Finished, may_quote: bool
) -> list[Note]:
    """Flag a failed test if its failure may be our fault."""
    if run.outcomes[test.label].verdict in (Verdict.PASSED, Verdict.NOT_ANSWERED):
        return []
    if not (execution := limits.hindered(test, steps, run.executions, plan)):
        return []
    if not (may_quote and (library := limits.missing_library(execution, steps))):
        return [_limited(test)]
    told = note(
        "Test {test} may have failed only because the grader lacks the library {library}. "
        "A teacher will look at it.",
        test=test.name,
        library=library,
        flag=True,
    )
    return [told]


def _rescued(tests: list[str]) -> Note:
    return note(
        "Other code in the notebook would have broken these tests, for example by reusing one of "
        "their names: {tests}. This cost no points.",
        tests=", ".join(tests),
    )


def _limited(test: Step) -> Note:
    return note(
        "Test {test} may have failed only because of the grader's limits, its confinement, or a "
        "library that it lacks.",
        test=test.name,
        flag=True,
    )
