"""The plain run: a notebook from top to bottom in one process. The other runs build on it."""

import socket
from collections.abc import Container
from contextlib import ExitStack, closing
from typing import Self

from nbjudge.engine.kernel import Execution, Kernel
from nbjudge.engine.scoring import score
from nbjudge.engine.servers import Side
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps, imports_library
from nbjudge.model.assignment import File
from nbjudge.model.notes import Note, note
from nbjudge.model.results import Outcome, Verdict
from nbjudge.notebook import syntax
from nbjudge.wire import bytecode
from nbjudge.wire.messages import Begin, Run, RunTest

IMPORT_SECONDS = 10  # extra time for a cell that imports a library that is not loaded yet
# Time for all the cells that a student added, in multiples of one cell's limit. After the first
# budget we skip their scratch cells. After the second we skip all their added cells.
SCRATCH_BUDGET, OWN_BUDGET = 10, 30


class Restart(Exception):
    """A cell has crashed or been killed. The run starts again without that cell."""


class PlainRun:
    """Every cell runs in the student's process, tests too, as in nbgrader."""

    watched = False

    def __init__(self, steps: Steps, setting: Setting) -> None:
        self.steps = steps
        self.setting = setting
        self._imports_in_calls = any(
            imports_library(step.source, setting.plan.imports, in_calls=True)
            for step in steps.by_student
        )

    def run(self, skip: Container[str] = ()) -> Self:
        self._order = [step for step in self.steps.all if step.label not in skip]
        # The cells to skip after a restart, with their results.
        self._not_repeated: dict[str, Execution] = {}
        while True:
            self.executions: dict[str, Execution] = {}  # by label
            self.outcomes: dict[str, Outcome] = {}
            self.notes: list[Note] = []
            self._own_time, self.has_tried_below = 0.0, False
            try:
                with ExitStack() as self._stack:
                    ours, theirs = map(self._stack.enter_context, socket.socketpair())
                    self._start(ours, theirs)
                    self._run_all()
            except Restart:
                continue
            return self

    def _start(self, students_end: socket.socket, judges_end: socket.socket) -> None:
        setting = self.setting
        files = {f.path: f for f in (*setting.plan.files_with(setting.files), *setting.carried)}
        leading = self._leading()
        # Ignore a subclass's `_request`, so that all kinds of run can share one server.
        cells = tuple(PlainRun._request(self, step) for step in leading)
        self.student = self._kernel(setting.student, [*files.values()], students_end, cells)
        for step, ran in zip(leading, self.student.child.leading, strict=True):
            self.executions[step.label] = Execution(ran)

    def _kernel(
        self, side: Side, files: list[File], link: socket.socket, leading: tuple[Run, ...]
    ) -> Kernel:
        if side.scratch:
            side.scratch.fill(files)
        with link:
            child = self.setting.servers.start(side, link, leading, self.setting.pictures)
        begin = self._begin(side, seed=self.setting.seed or None)
        return self._stack.enter_context(
            closing(Kernel(child, side, self.setting.plan.limits, begin, self.setting.budget))
        )

    def _begin(self, side: Side, seed: int | None) -> Begin:
        setting = self.setting
        own = tuple(file.path for file in setting.files)
        return Begin(
            setting.pictures, seed if setting.plan.confined else seed or 0, own, self.watched
        )

    @property
    def _may_share(self) -> bool:
        # A shared server would load the instructor's copy of a module that students write.
        setting = self.setting
        return setting.plan.confined and not (
            setting.seed or setting.survey.modules or self.watched
        )

    def _leading(self) -> list[Step]:
        """The leading cells, if the server's one run of them is valid for this student too."""
        setting, slots = self.setting, self.setting.survey.leading
        has_files = setting.carried or any(not f.path.endswith(".ipynb") for f in setting.files)
        if has_files or not (slots and self._may_share):
            return []
        found = [step for step in self._order if step.slot in slots and not step.student]
        if len(found) < len(slots):
            return []
        among = [step for step in self._order if step.index < found[-1].index and step not in found]
        words = set().union(*(syntax.words(step.source) for step in found if among))
        can_wait = all(
            syntax.only_sets_constants(step.source) and words.isdisjoint(syntax.binds(step.source))
            for step in among
        )
        return found if can_wait else []

    def _run_all(self) -> None:
        for step in self._order:
            if len(self.outcomes) == len(self.steps.tests) and not self._needs_the_rest():
                break
            if step.is_test:
                self._record(step, self._test(step, step.label))
            elif step.label not in self.executions:
                self._cell(step)
        for step in self._order:
            if step.label in self.outcomes:
                self._try_answer_below(step)

    def _needs_the_rest(self) -> bool:
        """Whether the cells below the last test are run."""
        return True

    def _cell(self, step: Step) -> None:
        if step.code is None and self._is_over_budget(step):
            return
        execution = self._execute(step.label, self.student, self._request(step), self._time(step))
        self.executions[step.label] = execution
        self._own_time += execution.seconds if step.code is None else 0

    def _test(self, step: Step, key: str) -> Execution | None:
        return self._execute(key, self.student, self._request(step), self._time(step))

    def _execute(
        self, key: str, kernel: Kernel, request: Run | RunTest, seconds: float | None
    ) -> Execution:
        if key in self._not_repeated:
            return self._not_repeated[key]
        student = self.student if isinstance(request, RunTest) else None
        execution = kernel.run(request, seconds, student)
        if execution.fatal or (execution.halt and student):
            self._not_repeated[key] = execution
        if execution.fatal:
            raise Restart
        return execution

    def _record(self, test: Step, execution: Execution | None) -> None:
        if execution:
            self.executions[test.label] = execution
            self.outcomes[test.label] = self._score(test, execution)

    def _score(self, test: Step, execution: Execution) -> Outcome:
        return score(test, execution, self.steps, self.executions)

    def _try_answer_below(self, test: Step) -> None:
        """Run a failed test again at the end, if the student wrote its answer below it."""
        assert test.code
        first = self.outcomes[test.label]
        if first.verdict is Verdict.PASSED or not self.steps.answered_below(test):
            return
        self.has_tried_below = True
        execution = self._test(test, f"{test.label} again")
        assert execution
        second = self._score(test, execution)
        was_undefined = first.verdict is Verdict.NOT_ANSWERED or first.error == "NameError"
        is_better = second.points > first.points or second.verdict is Verdict.PASSED
        if is_better or was_undefined:
            self._record(test, execution)
        name = test.code.cell.name
        if is_better and self.steps.is_answered(test, above=True):
            told = note(
                "Test {test} fails on the answer above it, and was given the one below it.",
                test=name,
                flag=True,
            )
            self.notes.append(told)
        elif is_better:
            self.notes.append(
                note("Test {test} was given the answer that stands below it.", test=name)
            )

    def _is_over_budget(self, step: Step) -> bool:
        seconds = self.setting.plan.limits.seconds
        if seconds is None or self._own_time <= SCRATCH_BUDGET * seconds:
            return False
        needed = step.label not in self.steps.scratch
        if needed and self._own_time <= OWN_BUDGET * seconds:
            return False
        skipped = note("The added cells took too long, so some were not run.", flag=needed)
        if skipped not in self.notes:
            self.notes.append(skipped)
        return True

    def _request(self, step: Step) -> Run:
        draws = step.label in self.setting.drawn
        if step.student or not step.code:
            return Run(step.label, step.source, student=True, draws=draws)
        resumed = step.slot in self.setting.survey.resumed
        return Run(
            step.label,
            step.source,
            classes=step.code.classes,
            resumed=resumed,
            saves_random=step.slot in self.setting.survey.random,
            draws=draws,
            bytecode=bytecode.to_bytes(step.label, step.source),
        )

    def _time(self, step: Step) -> float | None:
        """The step's time limit. A test gets extra time if a student's function imports a library,
        because that import happens when the test calls the function."""
        plan = self.setting.plan
        if step.is_test:
            imports = self._imports_in_calls
        else:
            imports = step.student and imports_library(step.source, plan.imports)
        if plan.limits.seconds and imports:
            return plan.limits.seconds + IMPORT_SECONDS
        return plan.limits.seconds
