"""Decides what a student may read of a failed test's error message and output.

Once an answer has seen a hidden input, anything that it prints or raises may contain that input. So
for later tests, the message comes from an extra run that has only the released tests.
"""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from nbjudge.engine.kernel import Execution
from nbjudge.engine.plain_run import PlainRun
from nbjudge.engine.runs import Finished
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps
from nbjudge.errors import CannotGrade
from nbjudge.model.assignment import Plan
from nbjudge.model.results import Outcome, Verdict

LONGEST_HTML = 50_000


def has_hidden_data(plan: Plan) -> bool:
    cells = (cell for notebook in plan.assignment.notebooks for cell in notebook.cells)
    return bool(plan.unreleased) or any(c.source != c.released for c in cells if c.type == "code")


def safe_to_show(
    steps: Steps, plan: Plan, judged: Finished, saw_hidden_data: bool
) -> tuple[set[str], bool]:
    """Return the judged tests that began before the student's process saw hidden data. Also return
    whether it had seen any by the end."""
    saw_hidden_data = saw_hidden_data or bool(plan.unreleased) or steps.script.given_has_hidden_part
    hidden = {t.label for t in steps.tests if t.code and t.source != t.code.cell.released}
    safe = set()
    for label in judged.outcomes:
        if not saw_hidden_data and (label in judged.in_order or not hidden):
            safe.add(label)
        execution = judged.executions[label]
        may_have_sent = execution.ran.crossing.sent_hidden_data or execution.fatal
        saw_hidden_data |= label in hidden and may_have_sent
    return safe, saw_hidden_data or bool(hidden and judged.outcomes.keys() - judged.in_order)


def shown(
    steps: Steps,
    setting: Setting,
    executions: Mapping[str, Execution],
    outcomes: Mapping[str, Outcome],
    safe: Container[str],
    unexplained: Sequence[Step],
) -> dict[str, Outcome]:
    """Return the outcomes, with what a student may read of each failure.

    The `unexplained` tests failed in the plain run, whose messages a student must not see.
    """
    outcomes, waiting = dict(outcomes), []
    for test in steps.tests:
        outcome, execution = outcomes[test.label], executions.get(test.label, Execution())
        if unexplained and test.index <= unexplained[-1].index:
            waiting.append(test)  # the cause may lie in any test above
        is_visible = outcome.test_line and not (outcome.hidden or execution.halt)
        if test in unexplained or not is_visible or outcome.verdict is Verdict.NOT_ANSWERED:
            continue
        whole = _with_output(outcome, execution)
        if test.label in safe:
            outcomes[test.label] = whole
        elif (whole.html or whole.message) and test not in waiting:
            waiting.append(test)
    if not waiting or steps.script.given_has_hidden_part:
        return outcomes
    try:
        released = _released_run(steps, setting, waiting)
    except CannotGrade:  # without its hidden part, a test may end with too high a number
        return outcomes
    for test in waiting:
        outcome, again = outcomes[test.label], released.outcomes[test.label]
        execution = released.executions[test.label]
        if test in unexplained and (again.test_line or again.line):
            again = replace(again, points=outcome.points, told=())
            outcomes[test.label] = again if execution.halt else _with_output(again, execution)
        elif test.label not in safe and again.test_line == outcome.test_line != 0:
            outcomes[test.label] = outcome if execution.halt else _with_output(outcome, execution)
    return outcomes


def _released_run(steps: Steps, setting: Setting, tests: list[Step]) -> PlainRun:
    setting = setting.unseen(steps)
    plan, survey = setting.plan, setting.survey
    files = tuple(file for file in plan.files if file.path not in plan.unreleased)
    if set(plan.unreleased) - set(plan.hidden):  # a leading cell may have read one
        survey = replace(survey, leading=())
    setting = replace(setting, plan=replace(plan, files=files), survey=survey, carried=())
    return PlainRun(steps.as_released(tests), setting).run()


def _with_output(outcome: Outcome, execution: Execution) -> Outcome:
    message = execution.ran.failure.message if execution.ran.failure else ""
    html = "".join(output.data.get("text/html", "") for output in execution.ran.outputs)
    message = "" if message == outcome.hint else message
    return replace(outcome, message=message, html=html if len(html) <= LONGEST_HTML else "")
