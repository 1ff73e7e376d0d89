"""How far each task has got, going by its visible tests."""

import ast
from enum import Enum, auto

from nbjudge.check.released_copy import ReleasedCopy
from nbjudge.model.assignment import Cell, Role
from nbjudge.model.results import NotebookResult, Verdict
from nbjudge.model.work import Work
from nbjudge.notebook import syntax
from nbjudge.submission import answers, misplaced


class TaskState(Enum):
    PASSED = auto()
    FAILED = auto()
    PARTLY_ANSWERED = auto()
    NOT_ANSWERED = auto()
    ALL_HIDDEN = auto()
    NOT_CHECKED = auto()  # a module's test with no visible part
    BY_HAND = auto()
    UNKNOWN = auto()  # a task cell: its answer may be anywhere


UNFINISHED = (TaskState.FAILED, TaskState.PARTLY_ANSWERED, TaskState.NOT_ANSWERED)


class Checked:
    """A notebook whose visible tests have run."""

    def __init__(self, released: ReleasedCopy, work: Work, result: NotebookResult) -> None:
        self.released = released
        self.notebook = notebook = released.notebook
        self.work = work
        self.result = result
        self.tasks: dict[str, list[Cell]] = {}  # the graded cells of each
        for cell in notebook.graded:
            self.tasks.setdefault(cell.task, []).append(cell)
        self.leftovers = answers.leftovers(notebook, work)
        self._written = answers.written(notebook, work)
        pointers = list(misplaced.notes(notebook, work))
        repairs = [item for item in work.notes if item not in pointers]
        self.damage = [*released.damage, *repairs]
        self.remarks = [item for item in result.notes if item not in repairs]

    def state(self, task: str, cells: list[Cell]) -> TaskState:
        role = next(cell.role for cell in self.notebook.cells if cell.name == task)
        if role is Role.TASK:
            return TaskState.UNKNOWN
        tests = [cell for cell in cells if cell.role is Role.TEST]
        verdicts = {self.result.outcomes[test.name].verdict for test in tests if _has_code(test)}
        if verdicts - {Verdict.PASSED, Verdict.NOT_ANSWERED}:
            return TaskState.FAILED
        if role is Role.ANSWER and task not in self._written:
            return TaskState.NOT_ANSWERED  # however little its visible tests ask
        if Verdict.NOT_ANSWERED in verdicts:
            some_pass = Verdict.PASSED in verdicts
            return TaskState.PARTLY_ANSWERED if some_pass else TaskState.NOT_ANSWERED
        if verdicts:
            return TaskState.PASSED
        if role is Role.TEST and self.released.modules:
            return TaskState.NOT_CHECKED
        # With no visible test, only the answer's own cells can show a mistake.
        entries = self._written.get(task, ())
        errors = {failure.error for failure in self.result.errors if failure.entry in entries}
        if errors - {"NotImplementedError"} or any(entry in entries for entry, _ in self.leftovers):
            return TaskState.FAILED
        if errors:
            return TaskState.PARTLY_ANSWERED
        return TaskState.ALL_HIDDEN if tests else TaskState.BY_HAND

    def unfinished(self) -> list[str]:
        """The required tasks that still need work."""
        return [
            task
            for task, cells in self.tasks.items()
            if (required := [cell for cell in cells if not cell.bonus])
            and self.state(task, required) in UNFINISHED
        ]

    def is_ready(self) -> bool:
        return not self.unfinished() and not any(item.flag for item in self.damage + self.remarks)


def _has_code(test: Cell) -> bool:
    """A test that is all hidden is released as comments and a docstring at most."""
    tree = syntax.parse(test.source)
    return tree is None or len(tree.body) > (ast.get_docstring(tree) is not None)
