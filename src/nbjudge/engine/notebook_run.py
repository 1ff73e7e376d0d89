"""One run through a student's notebook from top to bottom, with each test at its place."""

import socket
from collections.abc import Container
from contextlib import ExitStack, closing
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from nbjudge.engine.kernel import Execution, Kernel
from nbjudge.engine.meter import Budget
from nbjudge.engine.scoring import score
from nbjudge.engine.script import Code
from nbjudge.engine.servers import Servers, Side
from nbjudge.engine.steps import Step, Steps, imports_library
from nbjudge.model.assignment import File, Plan
from nbjudge.model.notes import Note, note
from nbjudge.model.results import Outcome, Verdict
from nbjudge.model.survey import Access, Survey
from nbjudge.notebook import syntax
from nbjudge.wire.messages import BOUNDARY, Begin, Run, RunTest

IMPORT_SECONDS = 10  # on top of the limit, for a cell that imports a library of its own choice
# Once the student's own cells have used this many cells' time, we skip the scratch ones, then all.
SCRATCH_BUDGET, OWN_BUDGET = 10, 30


class Setting(Struct, frozen=True):
    """All that a run needs besides the cells."""

    plan: Plan
    servers: Servers
    student: Side
    plain: Side  # the same folder, with servers of its own that may read hidden files
    judge: Side
    survey: Survey
    files: tuple[File, ...]  # the student's own
    carried: tuple[File, ...] = ()  # what their earlier notebooks have written
    seed: int = 0
    pictures: bool = False  # the figures of all cells are drawn
    drawn: frozenset[str] = frozenset()  # or else only those of these cells, by label
    budget: Budget = field(default_factory=Budget)
    keeps_files: bool = False  # another notebook follows, which may read what this one writes

    def unseen(self, steps: Steps) -> "Setting":
        """For a run whose figures nobody sees. The leading cells have been drawn for everyone."""
        leading = {steps.script.code[slot].label for slot in self.survey.leading}
        return replace(self, pictures=self.survey.pictures, drawn=self.drawn & leading)


class Restart(Exception):
    """A cell has cost a process its life. The run starts again, and leaves that cell out."""


class PlainRun:
    """Every cell runs in the student's process, tests too, as in nbgrader."""

    watched = False

    def __init__(self, steps: Steps, setting: Setting) -> None:
        self.steps = steps
        self.setting = setting

    def run(self, skip: Container[str] = ()) -> Self:
        self._order = [step for step in self.steps.all if step.label not in skip]
        self._lost: dict[str, Execution] = {}  # cells that are not worth running a second time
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
        cells = tuple(PlainRun._request(self, step) for step in leading)  # one server for all runs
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
        setting = self.setting  # a server would load the instructor's copy of a student's module
        return setting.plan.confined and not (
            setting.seed or setting.survey.modules or self.watched
        )

    def _leading(self) -> list[Step]:
        """The first cells, if a server can have run them for this student too."""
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
        if key in self._lost:
            return self._lost[key]
        student = self.student if isinstance(request, RunTest) else None
        execution = kernel.run(request, seconds, student)
        if execution.fatal or (execution.halt and student):
            self._lost[key] = execution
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
        return Run(step.label, step.source, classes=step.code.classes, resumed=resumed, draws=draws)

    def _time(self, step: Step) -> float | None:
        """A function may import its library only when a test calls it."""
        plan = self.setting.plan
        sources = self.steps.theirs if step.is_test else [step] * step.student
        imports = (imports_library(s.source, plan.imports, step.is_test) for s in sources)
        if plan.limits.seconds and any(imports):
            return plan.limits.seconds + IMPORT_SECONDS
        return plan.limits.seconds


class JudgedRun(PlainRun):
    """Tests run in the judge, which has its own copy of the given cells. Those that need the
    student's process are left out."""

    def _start(self, students_end: socket.socket, judges_end: socket.socket) -> None:
        super()._start(students_end, judges_end)
        setting, script = self.setting, self.steps.script
        slots = setting.survey.leading if self._may_share else ()
        self._waiting = [code for code in script.given if code.slot not in slots]
        leading = tuple(self._given(script.code[slot]) for slot in slots)
        files = [file for file in setting.plan.files if file.path not in setting.plan.editable]
        self.judge = self._kernel(setting.judge, files, judges_end, leading)

    def _begin(self, side: Side, seed: int | None) -> Begin:
        setting, survey = self.setting, self.setting.survey
        begin = replace(super()._begin(side, seed), modules=survey.modules)
        other = setting.student if side.judge else setting.judge
        if not (survey.files and side.scratch and other.scratch):
            return begin
        given = {
            side.scratch.prefix + file.path: file.path in survey.changed_files
            for file in setting.plan.files
            if file.path not in setting.plan.editable
            and (side.judge or file.path not in setting.plan.hidden)
        }
        return replace(
            begin, files=given, folders=(str(side.scratch.root), str(other.scratch.root))
        )

    def _given(self, code: Code) -> Run:
        survey = self.setting.survey
        skipped, resumed = survey.skipped.get(code.slot, ()), code.slot in survey.resumed
        return Run(code.label, code.cell.source, False, code.classes, skipped, resumed)

    def _catch_up(self, slot: int) -> None:
        """The judge runs the given cells above this one."""
        while self._waiting and self._waiting[0].slot < slot:
            self._in_judge(self._given(self._waiting.pop(0)))

    def _in_judge(self, request: Run) -> None:
        if halt := self.judge.run(request, self.setting.plan.limits.seconds).halt:
            raise RuntimeError(f"{request.label} failed in the judge: {halt.cause}")

    def _access(self, step: Step) -> Access:
        return self.setting.survey.judged[step.slot]

    def _test(self, step: Step, key: str) -> Execution | None:
        assert step.code
        script, cell, seconds = self.steps.script, step.code.cell, self._time(step)
        test, visible = script.tests[step.slot], f"{step.label} as released"
        self._catch_up(step.slot)
        if step.slot in self.setting.survey.unprotected:
            # Later cells may lean on it, so each side gets the part that it may have.
            self._in_judge(Run(step.label, syntax.definitions(cell.source)))
            self._execute(visible, self.student, Run(visible, cell.released), seconds)
            return None
        if step.code.classes or self.steps.reading(test.defined):
            definitions = Run(visible, test.definitions, classes=step.code.classes)
            self._execute(visible, self.student, definitions, seconds)
        access = self._access(step)
        if test.quoted or test.lists_names:
            parts = (part for s in self.steps.theirs for part in syntax.statements(s.source))
            declared = map(syntax.declared_global, parts)
            own = set().union(*self.steps.binds.values(), *declared) - script.names
            own = own if test.lists_names else own & test.quoted
            access = replace(access, wanted=tuple(sorted(own.union(access.wanted))))
        can_show = BOUNDARY in test.judged or cell.source == cell.released
        shown = self.steps.reading(test.shown).difference(access.shared) if can_show else set()
        request = RunTest(
            step.label,
            test.judged,
            access,
            is_visible=can_show,
            shown=tuple(sorted(shown)),
            classes=step.code.classes,
            cells={s.label: s.source for s in self.steps.theirs} if test.reads_source else {},
            identifiers=test.identifiers if self.watched else frozenset(),
            pickles=not test.identifiers.isdisjoint(("pickle", "joblib", "dill", "read_pickle")),
        )
        return self._execute(key, self.judge, request, seconds)
