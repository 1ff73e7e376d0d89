"""Adds what came out of a failed test, from a run in which the student's code met no secret.

Once an answer has seen a hidden input, anything that it gives may carry that input. From then on,
what came out is taken from a further run, of the released tests alone.
"""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from nbjudge.engine.kernel import Execution
from nbjudge.engine.notebook_run import PlainRun, Setting
from nbjudge.engine.runs import Finished
from nbjudge.engine.steps import Step, Steps
from nbjudge.errors import CannotGrade
from nbjudge.model.assignment import Plan
from nbjudge.model.results import Outcome, Verdict

LONGEST_HTML = 50_000


def has_secrets(plan: Plan) -> bool:
    cells = (cell for notebook in plan.assignment.notebooks for cell in notebook.cells)
    return bool(plan.unreleased) or any(c.source != c.released for c in cells if c.type == "code")


def safe_to_show(
    steps: Steps, plan: Plan, judged: Finished, saw_hidden_data: bool
) -> tuple[set[str], bool]:
    """The judged tests that began before the student's process had met a secret, and whether it
    has met one by the end."""
    saw_hidden_data = saw_hidden_data or bool(plan.unreleased) or steps.script.gives_secret
    hidden = {t.label for t in steps.tests if t.code and t.source != t.code.cell.released}
    safe = set()
    for label in judged.outcomes:
        if not saw_hidden_data and (label in judged.in_order or not hidden):
            safe.add(label)
        execution = judged.executions[label]
        saw_hidden_data |= label in hidden and (
            execution.ran.crossing.sent_hidden_data or execution.fatal
        )
    return safe, saw_hidden_data or bool(hidden and judged.outcomes.keys() - judged.in_order)


def shown(
    steps: Steps,
    setting: Setting,
    executions: Mapping[str, Execution],
    outcomes: Mapping[str, Outcome],
    safe: Container[str],
    unexplained: Sequence[Step],
) -> dict[str, Outcome]:
    """The outcomes, with what a student may read of each failure. Nothing is known yet of why the
    `unexplained` tests failed."""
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
    if not waiting or steps.script.gives_secret:
        return outcomes
    try:
        released = _released_run(steps, setting, waiting)
    except CannotGrade:  # without its hidden part, a test ends with some other number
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
