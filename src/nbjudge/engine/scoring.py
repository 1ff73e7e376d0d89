"""Works out a test's verdict, points and hint from how its cell ran."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from nbjudge.engine.kernel import Execution
from nbjudge.engine.script import visible_lines
from nbjudge.engine.steps import Step, Steps
from nbjudge.errors import CannotGrade
from nbjudge.model.notes import Kind, note
from nbjudge.model.results import Outcome, Verdict
from nbjudge.notebook import syntax
from nbjudge.submission.answers import leftovers
from nbjudge.wire.messages import Failure

LONGEST_LINE = 200
NOT_ANSWERED = Outcome(Verdict.NOT_ANSWERED, 0)


def score(
    test: Step, execution: Execution, steps: Steps, cells: Mapping[str, Execution]
) -> Outcome:
    """`cells` tells how the student's cells ran, since a failure may start in one of them."""
    outcome = _own_outcome(test, execution, steps)
    if outcome.points or outcome.verdict is Verdict.PASSED or execution.halt:
        return replace(outcome, told=execution.ran.told)
    authors = steps.authors(test)
    above = [step for step in authors if step.index < test.index]
    is_undefined = outcome.error == "NameError" or outcome is NOT_ANSWERED
    for step in [*authors, *_broken_imports(test, steps, cells)]:
        earlier = cells.get(step.label, Execution())
        failure = earlier.ran.failure
        # IPython runs a cell up to a misplaced `return`, and so defines half of a function.
        is_cut_short = failure and failure.kind == "SyntaxError" and step in above[-1:]
        if earlier.halt or (failure and is_undefined) or is_cut_short:
            return _failed(step, earlier, steps)
    if outcome is NOT_ANSWERED or not steps.is_answered(test):
        return NOT_ANSWERED
    if outcome.verdict is Verdict.WRONG and outcome.hidden:
        names = steps.script.tests[test.slot].reads & steps.script.answer_names
        outcome = replace(outcome, line=_assignments(names, above))
    return replace(outcome, told=execution.ran.told)


def _assignments(names: frozenset[str], cells: list[Step]) -> str:
    """The lines that give these names their values, if each is set by one short line.

    We quote the lines as handed in, because the values themselves could hold hidden inputs.
    """
    lines = dict.fromkeys(sorted(names), "")
    for step in cells:
        for statement in syntax.statements(step.source):
            for name in names & syntax.changed_by(statement):
                is_assignment = isinstance(statement, ast.Assign)
                is_plain = is_assignment and name not in syntax.read_by(statement)
                text = ast.get_source_segment(step.source, statement) if is_plain else ""
                lines[name] = (
                    text if text and "\n" not in text and len(text) <= LONGEST_LINE else ""
                )
    return "\n".join(dict.fromkeys(lines.values())) if all(lines.values()) else ""


def _broken_imports(test: Step, steps: Steps, cells: Mapping[str, Execution]) -> Iterator[Step]:
    """The cells that failed inside a student's module, and so did not set a name for the test."""
    for step in (step for step in steps.all if step.index < test.index):
        failure = cells.get(step.label, Execution()).ran.failure
        place = failure and not step.is_test and students_place(failure, steps)
        is_in_module = place and place[0].label not in steps.by_label
        if is_in_module and syntax.binds(step.source) & steps.script.tests[test.slot].reads:
            yield step


def _own_outcome(test: Step, execution: Execution, steps: Steps) -> Outcome:
    assert test.code and test.code.cell.points is not None
    ran, maximum = execution.ran, test.code.cell.points
    if ran.crossing.refusal and not execution.halt:
        cause = note("The test could not examine what the answer gave it.")
        return Outcome(Verdict.ERROR, 0, cause=cause, detail=ran.crossing.refusal)
    if execution.halt or ran.failure:
        return _failed(test, execution, steps)
    # We cannot tell whose code made a subprocess or a C library write to stderr. So such text fails
    # a test only if the test uses nothing of the student's.
    uses_answers = steps.script.tests[test.slot].reads & steps.script.answer_names
    may_be_students = uses_answers or ran.crossing.student_wrote_stderr
    if ran.instructor_stderr or (ran.raw_stderr and not may_be_students):
        cause = note("The test reported a problem on stderr.")
        return Outcome(Verdict.WRONG, 0, cause=cause, detail=ran.instructor_stderr)
    points = ran.credit.points if ran.credit else maximum
    if ran.credit and ran.credit.printed and points > maximum:
        raise CannotGrade(
            note(
                "Test {test} ended with a number above its {maximum} points. A test's final "
                "value is its partial credit, so the test needs mending.",
                kind=Kind.CREDIT,
                test=test.code.cell.name,
                maximum=f"{maximum:g}",
            )
        )
    if points >= maximum:
        return Outcome(Verdict.PASSED, maximum)
    return Outcome(Verdict.WRONG, points if points > 0 else 0)


def _failed(step: Step, execution: Execution, steps: Steps) -> Outcome:
    failure = execution.ran.failure or Failure("", "")
    test_line = next((n for label, n in failure.frames if label == step.label and step.is_test), 0)
    outcome = Outcome(
        Verdict.ERROR,
        0,
        hidden=bool(step.code and test_line > visible_lines(step.code.cell)),
        detail=failure.message,
        test_line=test_line,
    )
    if place := students_place(failure, steps):
        # The text comes from the notebook as handed in. The process only gave the line's number.
        source, number = place[0].source, place[1]
        line = source.split("\n")[number - 1].strip()[:LONGEST_LINE]
        function = syntax.function_at(source, number)
        message = _safe_message(failure, source, number)
        outcome = replace(outcome, line=line, function=function, message=message)
    if execution.halt:
        return replace(outcome, verdict=execution.halt.verdict, cause=execution.halt.cause)
    if failure.kind == "NotImplementedError":
        is_written = place and place[0].label in steps.binds
        if place and is_written and _raises_a_result(*place):
            cause = note("Remove raise, and give the result back with return:")
            return replace(outcome, error=failure.kind, cause=cause)
        left = leftovers(steps.script.notebook, steps.work) if is_written else frozenset()
        if not (place and (place[0].index, place[1]) in left):
            # With the line, a page that holds marks back knows that the visible part has passed.
            return replace(NOT_ANSWERED, test_line=outcome.test_line if outcome.hidden else 0)
    if failure.kind == "AssertionError" and not (failure.student or place):
        return replace(outcome, verdict=Verdict.WRONG, hint=_hint(failure, steps))
    # The student's process chose this name, so show it only if it is a built-in exception.
    kind = getattr(builtins, failure.kind, None)
    known = isinstance(kind, type) and issubclass(kind, BaseException)
    return replace(outcome, error=failure.kind if known else "Exception")


def _safe_message(failure: Failure, source: str, number: int) -> str:
    """The error's message, if we can confirm it from the student's code. Any other message may hold
    hidden data."""
    unknown = re.fullmatch(r"name '(\w+)' is not defined", failure.message)
    if failure.kind == "NameError" and unknown:
        return unknown[0] if unknown[1] in syntax.words(source.split("\n")[number - 1]) else ""
    is_unreadable = failure.kind in ("SyntaxError", "IndentationError", "TabError")
    if is_unreadable and len(source) <= syntax.LONGEST:
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(syntax.parse(source) or source, "", "exec", dont_inherit=True)
        except SyntaxError as error:
            return error.msg if error.lineno == number else ""
        except (ValueError, RecursionError, MemoryError):
            pass
    return ""


def _raises_a_result(step: Step, number: int) -> bool:
    """Whether the student has put their code inside the stub's `NotImplementedError()`."""

    def raising_values(source: str) -> Iterator[ast.Raise]:
        for node in (n for statement in syntax.statements(source) for n in ast.walk(statement)):
            match node:
                case ast.Raise(ast.Call(args=[ast.Constant(str()) | ast.JoinedStr()])):
                    pass
                case ast.Raise(ast.Call(args=[_, *_])):
                    yield node

    given = set(map(syntax.shape, raising_values(step.code.cell.source if step.code else "")))
    found = (node for node in raising_values(step.source) if node.lineno == number)
    return any(syntax.shape(node) not in given for node in found)


def students_place(failure: Failure, steps: Steps) -> tuple[Step, int] | None:
    """The innermost cell or module of the student's in the traceback, and the line number."""
    for label, number in reversed(failure.student_frames or failure.frames):
        step = steps.written_by_student(label)
        if step and 0 < number <= step.source.count("\n") + 1:
            return step, number
    return None


def _hint(failure: Failure, steps: Steps) -> str:
    """The message of the assert that failed. Empty if the error came from a call inside it."""
    label, number = failure.frames[-1] if failure.frames else ("", 0)
    step = steps.by_label.get(label)
    return syntax.hint_at(step.code.cell.source, number) if step and step.code else ""
