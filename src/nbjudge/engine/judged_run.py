"""The judged run: the student's cells run in their process, and the tests run in the judge."""

import contextlib
import socket
from importlib.util import decode_source

from msgspec.structs import replace

from nbjudge.engine.kernel import Execution
from nbjudge.engine.plain_run import PlainRun
from nbjudge.engine.script import Code
from nbjudge.engine.servers import Side
from nbjudge.engine.steps import Step
from nbjudge.model.survey import Access
from nbjudge.notebook import syntax
from nbjudge.wire import bytecode
from nbjudge.wire.messages import BOUNDARY, Begin, Run, RunTest


class JudgedRun(PlainRun):
    """The judge has its own copy of the given cells. Unprotected tests get no result here."""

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
        saves = code.slot in survey.random
        return Run(code.label, code.cell.source, False, code.classes, skipped, resumed, saves)

    def _catch_up(self, slot: int) -> None:
        """Make the judge run the given cells above this slot."""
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
            # Later cells may use what it defines. The judge runs its definitions, and the student's
            # process runs its visible part.
            self._in_judge(Run(step.label, syntax.definitions(cell.source)))
            self._execute(visible, self.student, Run(visible, cell.released), seconds)
            return None
        if step.code.classes or self.steps.reading(test.defined):
            definitions = Run(visible, test.definitions, classes=step.code.classes)
            self._execute(visible, self.student, definitions, seconds)
        access = self._access(step)
        if test.quoted or test.lists_names:
            parts = (part for s in self.steps.by_student for part in syntax.statements(s.source))
            declared = map(syntax.declared_global, parts)
            own = set().union(*self.steps.binds.values(), *declared) - script.names
            own = own if test.lists_names else own & test.quoted
            access = replace(access, wanted=tuple(sorted(own.union(access.wanted))))
        can_show = BOUNDARY in test.judged or cell.source == cell.released
        shown = self.steps.reading(test.shown).difference(access.shared) if can_show else set()
        request = RunTest(
            step.label,
            test.judged,
            bytecode.to_bytes(step.label, test.judged),
            access,
            is_visible=can_show,
            shown=tuple(sorted(shown)),
            classes=step.code.classes,
            cells=self._sources() if test.reads_source else {},
            identifiers=test.identifiers if self.watched else frozenset(),
            pickles=not test.identifiers.isdisjoint(("pickle", "joblib", "dill", "read_pickle")),
        )
        return self._execute(key, self.judge, request, seconds)

    def _sources(self) -> dict[str, str]:
        """The student's cells and modules, by the file names that their functions have."""
        setting = self.setting
        found = {step.label: step.source for step in self.steps.by_student}
        for file in setting.plan.files_with(setting.files):
            if setting.student.scratch and file.path.endswith(".py"):
                # Python cannot load a file that has one of these errors either.
                with contextlib.suppress(SyntaxError, UnicodeError, LookupError):
                    path = setting.student.scratch.folder / file.path
                    found[str(path)] = decode_source(file.content)
        return found
