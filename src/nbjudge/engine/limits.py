"""Finds failures that may be our fault: a limit, confinement, or a missing library.

These affect both runs alike, so comparing the runs would not show them.
"""

import ast
from collections.abc import Mapping

from nbjudge.engine.kernel import Execution
from nbjudge.engine.scoring import students_place
from nbjudge.engine.steps import Step, Steps, imports_library
from nbjudge.model.assignment import Plan
from nbjudge.model.results import Verdict
from nbjudge.notebook import syntax

MISSING_FILE = ("FileNotFoundError", "ModuleNotFoundError", "OSError")
DRAWING = {"plt", "pyplot", "plot", "sns", "ggplot"}


def hindered(
    test: Step, steps: Steps, executions: Mapping[str, Execution], plan: Plan
) -> Execution | None:
    """Find the test, or a cell that it depends on, that failed here but might not have failed on
    the student's machine."""
    if not any(each.halt or _is_denied(each) for each in executions.values()):
        return None
    cells = steps.behind(test)
    for step in (test, *cells):
        execution = executions.get(step.label, Execution())
        halt = execution.halt
        failure = execution.ran.failure
        is_theirs = step is test or step.student or (failure and students_place(failure, steps))
        if (_is_denied(execution) and is_theirs) or (halt and halt.by_limit):
            return execution
        involved = cells if step is test else [step]
        is_slow = (_is_slow_here(each.source, plan) for each in involved if each.student)
        if halt and halt.verdict is Verdict.OUT_OF_TIME and any(is_slow):
            return execution
    return None


def missing_library(execution: Execution, steps: Steps) -> str:
    """The missing library's name. It is taken from the student's `import` as handed in, because the
    text of the error could hold hidden data."""
    failure = execution.ran.failure
    place = failure and failure.kind == "ModuleNotFoundError" and students_place(failure, steps)
    if not (failure and place):
        return ""
    nodes = (node for part in syntax.statements(place[0].source) for node in ast.walk(part))
    found = (
        n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) and n.lineno == place[1]
    )
    modules = [module for node in found for module in syntax.imports_in(node)]
    parts = (name for module in modules for name in (module.partition(".")[0], module))
    return next((name for name in parts if f"'{name}'" in failure.message), "")


def _is_denied(execution: Execution) -> bool:
    return bool(execution.ran.failure and execution.ran.failure.denied)


def _is_slow_here(source: str, plan: Plan) -> bool:
    """Drawing a plot or loading a library may take long without being an endless loop."""
    nodes = (node for statement in syntax.statements(source) for node in ast.walk(statement))
    called = (syntax.identifiers_in(node.func) for node in nodes if isinstance(node, ast.Call))
    return any(DRAWING & names for names in called) or imports_library(source, plan.imports)
