"""One student's code cells, in the order in which they run. They are analysed only if needed."""

import ast
import builtins
import copy
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.engine.script import Code, Script, closure
from nbjudge.model.assignment import File, Role
from nbjudge.model.work import Work
from nbjudge.notebook import syntax
from nbjudge.submission.answers import Answers


class Step(Struct, frozen=True):
    index: int  # in Work.entries
    label: str
    source: str
    student: bool  # whether the student wrote it
    code: Code | None = None  # the instructor's cell that it matches; None if the student added it

    @property
    def is_test(self) -> bool:
        return self.code is not None and self.code.cell.role is Role.TEST

    @property
    def name(self) -> str:
        return self.code.cell.name if self.code else ""

    @property
    def slot(self) -> int:
        return self.code.slot if self.code else -1


class Steps:
    def __init__(self, script: Script, work: Work, files: Iterable[File] = ()) -> None:
        """`files` are the student's own."""
        self.script, self.work = script, work
        self._modules = {file.path: file.content for file in files if file.path.endswith(".py")}
        self.all: list[Step] = []
        for index, entry in enumerate(work.entries):
            source = entry.source if entry.code is None else entry.code
            if entry.type == "code" and entry.slot is None:
                self.all.append(Step(index, f"<own cell {index + 1}>", source or "", True))
            elif entry.slot is not None and (code := script.code.get(entry.slot)):
                source = code.cell.source if source is None else source
                student = code.cell.role is Role.ANSWER or source != code.cell.source
                self.all.append(Step(index, code.label, source, student, code))
        self.by_label = {step.label: step for step in self.all}
        self.tests = [step for step in self.all if step.is_test]
        self.by_student = [step for step in self.all if step.student]

    def written_by_student(self, label: str) -> Step | None:
        """The student's cell or module that has this label in a traceback."""
        if label in self._modules:
            text = self._modules[label].decode("utf-8-sig", "replace").replace("\r\n", "\n")
            return Step(-1, label, text, student=True)
        step = self.by_label.get(label)
        return step if step and step.student else None

    def without_hidden_parts(self, slots: Collection[int]) -> "Steps":
        steps = copy.copy(self)
        steps.all = [
            replace(step, source=step.code.cell.released)
            if step.code and step.slot in slots
            else step
            for step in self.all
        ]
        return steps

    def as_released(self, tests: list[Step]) -> "Steps":
        """The steps down to the last of these tests, with nothing hidden. Other tests are kept only
        if they set a name that is needed."""
        steps = self.without_hidden_parts(self.script.tests)
        set_by_tests = frozenset().union(*(test.sets for test in self.script.tests.values()))
        names, slots = self.reading(set_by_tests), {test.slot for test in tests}
        above, steps.all = steps.all[: self.all.index(tests[-1]) + 1], []
        for step in reversed(above):
            if not step.is_test:
                steps.all.insert(0, step)
            elif step.slot in slots or names & self.script.tests[step.slot].sets:
                names |= self.script.tests[step.slot].reads
                steps.all.insert(0, step)
        return steps

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        return {step.label: syntax.words(step.source) for step in self.by_student}

    def reading(self, names: frozenset[str]) -> set[str]:
        """Those of `names` that the code on the student's side reads as globals."""
        found = self.script.given_reads & names
        for step in self.by_student if names else ():
            if not names.isdisjoint(self._words[step.label]) and syntax.may_read(
                step.source, names
            ):
                found |= syntax.free(step.source) & names
        return found

    @cached_property
    def binds(self) -> dict[str, frozenset[str]]:
        """The names that each cell sets, by label, for cells in which the student has written."""
        written = (s for s in self.by_student if not (s.code and s.source == s.code.cell.source))
        return {step.label: syntax.binds(step.source) for step in written}

    def _uses(self, test: Step) -> frozenset[str]:
        return self.script.tests[test.slot].reads & self.script.answer_names

    def authors(self, test: Step) -> list[Step]:
        """The student's steps that define what the test uses, and the test's own answer."""
        assert test.code
        return [
            step
            for step in map(self.by_label.__getitem__, self.binds)
            if self.binds[step.label] & self._uses(test)
            or (step.code and step.code.cell.name == test.code.cell.task)
        ]

    def answered_below(self, test: Step) -> bool:
        """Whether a cell below the test sets a name that it uses, and was not meant to set it."""
        return any(
            self.binds[step.label]
            & self._uses(test) - set(step.code.cell.defines if step.code else ())
            for step in self.authors(test)
            if step.index > test.index
        )

    @cached_property
    def _answers(self) -> Answers:
        return Answers(self.script.notebook, self.work)

    def is_answered(self, test: Step, above: bool = False) -> bool:
        assert test.code
        answers, task, uses = self._answers, test.code.cell.task, self._uses(test)
        cells = [cell for cell in answers.cells if cell.name == task or uses & set(cell.defines)]
        holding = [index for cell in cells for index in answers.holding(cell)]
        is_written = any(index < test.index or not above for index in holding)
        return is_written or not cells or (bool(answers.own) and not uses)

    def behind(self, test: Step) -> list[Step]:
        """The cells that make or change what the test uses, directly or through other cells."""
        cells = {s.label: s for s in self.all if not s.is_test and s.index < test.index}
        links: dict[str, set[str]] = defaultdict(set)
        for label, step in cells.items():
            links[label] = set(syntax.free(step.source))
            for name in set().union(*map(syntax.changed_by, syntax.statements(step.source))):
                links[name].add(label)
        authors = {step.label: step for step in self.authors(test)}
        found = closure([*self.script.tests[test.slot].reads, *authors, "*"], links)
        return [step for label, step in (cells | authors).items() if label in found]

    def reused_names(self) -> set[str]:
        """Names that the student uses for their own variables, though the instructor's code needs
        them. `sum = 0` is an example. `data = data[1:]` is not, because it changes the given
        data."""
        script, taken = self.script, set()
        for step in self.by_student:
            is_given = step.code and step.code.cell.role is not Role.ANSWER
            original = syntax.binds(step.code.cell.source) if step.code and is_given else set()
            for statement in syntax.statements(step.source):
                bound = {*syntax.bound_by(statement), *syntax.declared_global(statement)}
                taken |= bound - syntax.updated_by(statement) - original
        builtin = set(vars(builtins))
        if "*" in taken:  # as in `from numpy import *`
            taken |= builtin.union(script.tools)
        needed = script.given_reads.union(*(test.reads for test in script.tests.values()))
        return (taken & needed & (script.names | builtin)) - script.answer_names

    @cached_property
    def scratch(self) -> set[str]:
        """Labels of the student's own cells that define nothing that an answer needs."""
        own = [step for step in self.all if step.code is None]
        links: dict[str, set[str]] = defaultdict(set)
        for step in own:
            links[step.label] = syntax.reads(step.source)
            for name in self.binds[step.label]:
                links[name].add(step.label)
        answers = [step.source for step in self.by_student if step.code] if own else []
        roots = self.script.answer_names.union("*", *map(syntax.reads, answers))
        return {step.label for step in own} - closure(roots, links)


@lru_cache(maxsize=256)
def imports_library(source: str, loaded: tuple[str, ...], in_calls: bool = False) -> bool:
    """Whether the cell may load a large library that the warm server has not. With `in_calls`,
    only the imports inside its functions count."""
    if "import" not in source:
        return False
    parts: Iterable[ast.AST] = syntax.statements(source)
    if in_calls:
        parts = (n for part in parts for n in ast.walk(part) if isinstance(n, ast.FunctionDef))
    imported = {name.partition(".")[0] for part in parts for name in syntax.imports_in(part)}
    return bool(imported - {"numpy", *sys.stdlib_module_names, *(m.split(".")[0] for m in loaded)})
