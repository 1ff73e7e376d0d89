"""The judge's process: it runs its own copy of the given cells, and the tests."""

import ast
import contextlib
import sys
from collections.abc import Iterator
from types import CodeType

from msgspec.structs import replace

from nbjudge.judge import handles, libraries
from nbjudge.judge.link import StudentLink
from nbjudge.judge.watch import Watch
from nbjudge.runner.session import Session
from nbjudge.runner.shell import ZMQInteractiveShell, remember
from nbjudge.wire import generators
from nbjudge.wire.messages import (
    BOUNDARY,
    Begin,
    Failure,
    Observe,
    Observed,
    Ran,
    Reply,
    Request,
    Run,
    RunTest,
    Serve,
)

UNUSUAL_SEED = 2_718_094_633


class JudgeSession(Session):
    peer: StudentLink

    def __init__(self, shell: ZMQInteractiveShell, order: Serve) -> None:
        super().__init__(shell)
        self.peer = StudentLink(shell, self.interrupts, order.packages)
        self.peer.values.classes.modules = order.course_modules
        self.names[BOUNDARY] = self.peer.end_visible_part
        self._explain = shell.explain
        shell.explain = self._explain_with_origin  # type: ignore[method-assign]
        self._failed: list[int] = []
        self._watch: Watch | None = None
        self._takes_pickles = True
        libraries.use_student_figures(self.peer)
        libraries.check_parsed_formulas(self.peer)

    def begin(self, request: Request) -> None:
        super().begin(request)
        assert isinstance(request, Begin)
        if request.modules:
            sys.meta_path.insert(0, libraries.StudentModules(self.peer, request.modules))

    def answer(self, request: Request) -> Reply:
        return self._run_test(request) if isinstance(request, RunTest) else super().answer(request)

    def run(self, request: Run) -> Ran:
        """Run a given cell, without the statements that need an answer. Its outputs are dropped."""
        self.shell.authors[request.label] = False
        remember(request.label, request.source)
        self._failed = []
        if self.observer and request.saves_random and not request.resumed:
            # Unless this cell sets a seed, its data depends on what the student has drawn. A test
            # may have repeated the reference's draws, and then that data would look like our own.
            generators.seed(UNUSUAL_SEED)
        for index, code in enumerate(self._statements(request)):
            try:
                self.interrupts.allow(True)
                if index not in request.skipped:
                    exec(code, self.names)
            except BaseException:
                self._failed.append(index)
            finally:
                self.interrupts.allow(False)
        self.shell.outputs.clear()
        # Do not send the files that the cell wrote. The student's side has written them too, and an
        # answer may have changed them since.
        if self.peer.files:
            self.peer.files.changes()
        return Ran()

    def _statements(self, cell: Run) -> Iterator[CodeType]:
        with contextlib.suppress(SyntaxError):  # the student's side then fails too, or uses `await`
            for node in self._parse(cell).body:
                yield self.shell.compile(ast.Module([node], []), cell.label, "exec")  # type: ignore[arg-type]

    def _parse(self, cell: Run) -> ast.Module:
        try:
            return ast.parse(cell.source, cell.label)
        except SyntaxError:  # it may hold magics, which IPython turns into Python, but slowly
            return ast.parse(self.shell.transform_cell(cell.source), cell.label)

    def _run_test(self, test: RunTest) -> Ran:
        for label, source in test.cells.items():
            remember(label, source)
        if self._takes_pickles and (test.pickles or self.peer.files):
            self._takes_pickles = False
            libraries.refuse_pickles(self.peer)
        self._share_classes(test)
        # The student's side has run the visible part's `class` statements too.
        self.peer.before_request = [lambda: self._share_classes(test)] if test.classes else []
        if self.observer:
            self._watch = Watch(self.names, test.identifiers, self.peer)
            self.peer.learned = set()
            self.peer.before_request.append(self._watch.look_for_patches)
        try:
            self.peer.begin(test)
            if self._watch:
                sys.setprofile(self._watch.notice)
            self.interrupts.allow(True)
            ran = self.shell.run(test.label, test.source, student=False, bytecode=test.bytecode)
        except BaseException as error:
            ran = Ran(failure=self.shell.explain(error))
        finally:
            self.interrupts.allow(False)
            sys.setprofile(None)
        if self._watch:
            self._watch.look_for_figures()
        crossing, displayed = self.peer.end()
        return replace(ran, outputs=displayed + ran.outputs, crossing=crossing)

    def _share_classes(self, test: RunTest) -> None:
        self.note_classes(test.classes)
        theirs = set(test.access.theirs) - set(test.classes)
        self.peer.values.use_classes({n: c for n, c in self.classes.items() if n not in theirs})

    def note_classes(self, names: tuple[str, ...]) -> None:
        super().note_classes(tuple(n for n in names if not handles.is_handle(self.names.get(n))))

    def observe(self, request: Observe) -> Observed:
        watch, self._watch = self._watch, None
        observed = replace(super().observe(request), failed=tuple(self._failed))
        if not watch:
            return observed
        return replace(
            observed,
            needs=frozenset(watch.needs.union(self.peer.learned or ())),
            effort=self.peer.effort,
            patches=watch.left_patched(),
            why_unprotected=watch.why_unprotected(),
        )

    def _explain_with_origin(self, error: BaseException) -> Failure:
        failure = self._explain(error)
        if self.peer.raised and self.peer.raised[0] is error:
            theirs = self.peer.raised[1]
            return replace(
                failure, denied=theirs.denied, student=True, student_frames=theirs.frames
            )
        return failure
