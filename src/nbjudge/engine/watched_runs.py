"""Runs of the reference that observe the processes between cells, for `survey.py`."""

import ast
import builtins
import math
from collections import defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace

from nbjudge.engine.judged_run import JudgedRun
from nbjudge.engine.kernel import Execution, Kernel
from nbjudge.engine.plain_run import PlainRun
from nbjudge.engine.script import Test, closure, tools_of
from nbjudge.engine.servers import modules_in
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps
from nbjudge.model.assignment import Role
from nbjudge.model.survey import FIGURES, Access, Survey
from nbjudge.notebook import syntax
from nbjudge.wire.messages import Observe, Observed, Run

HISTORY = {"In", "Out", "_", "__", "_i", "_ii", "_ih", "_oh", "get_ipython"}
BUILTINS = {*vars(builtins), "display", "exit", "quit"}


class _Given(NamedTuple):
    """What a given cell did in the plain run."""

    leads: bool  # one run of it, and of all cells above it, would do for every student
    goes_on: bool  # no other cell used the global generators since the last given cell
    draws: bool


class WatchedPlainRun(PlainRun):
    watched = True

    def _run_all(self) -> None:
        self._given_random = self.student.observe(Observe()).random
        self._facts: dict[int, _Given] = {}
        self._may_lead = True  # every cell so far could be run once for all students
        super()._run_all()
        self.wrote_files = self.student.observe(Observe()).wrote_files

    def _request(self, step: Step) -> Run:
        return replace(super()._request(step), profiled=self._may_lead)

    def _test(self, step: Step, key: str) -> Execution | None:
        self._may_lead = False
        return super()._test(step, key)

    def _cell(self, step: Step) -> None:
        if step.student:
            self._may_lead = False
            return super()._cell(step)
        before = self.student.observe(Observe(resources=self._may_lead))
        super()._cell(step)
        after = self.student.observe(Observe(resources=self._may_lead))
        execution = self.executions[step.label]
        scratch = self.setting.student.scratch
        is_shareable = not (after.unshareable or execution.halt or execution.ran.failure)
        self._may_lead = self._may_lead and is_shareable and not (scratch and scratch.written())
        goes_on, self._given_random = before.random == self._given_random, after.random
        self._facts[step.slot] = _Given(self._may_lead, goes_on, after.random != before.random)
        return None

    def random(self) -> tuple[int, ...]:
        return tuple(slot for slot, facts in self._facts.items() if facts.draws)

    def resumed(self) -> tuple[int, ...]:
        last = max(self.random(), default=-1)
        return tuple(slot for slot, facts in self._facts.items() if facts.goes_on and slot <= last)

    def leading(self) -> tuple[int, ...]:
        found: list[Step] = []
        for step in self.steps.all:
            if step.slot not in self._facts or not self._facts[step.slot].leads:
                break
            found.append(step)
        # Leave out a cell that only sets constants that no leading cell reads, such as `NAME = ""`.
        # Students edit such a cell, and it can run after the others.
        words = set().union(*(syntax.free(step.source) for step in found))
        return tuple(
            step.slot
            for step in found
            if not syntax.only_sets_constants(step.source) or words & syntax.binds(step.source)
        )


class WatchedJudgedRun(JudgedRun):
    """Learns which names are the student's. A name stays the judge's own for as long as it has the
    same value on both sides."""

    watched = True

    def __init__(self, steps: Steps, setting: Setting, adopted: dict[int, set[str]]) -> None:
        super().__init__(steps, setting)
        # The course's modules whose variables an answer changes.
        self.changed_modules: set[str] = set()
        self._adopted = adopted  # by test: given names that change during it, on one side only
        self.has_news = False
        self.has_new_skips = False  # a given statement has failed in the judge for the first time
        self._judged: dict[int, Access] = {}
        self._skipped = dict(setting.survey.skipped)
        self._unprotected = dict(setting.survey.unprotected)
        self._patches = dict(setting.survey.patches)
        sources = [step.source for step in steps.all if not step.is_test]
        self._links: dict[str, set[str]] = defaultdict(set)  # what each function or class reads
        for name, tool in (pair for source in sources for pair in tools_of(source).items()):
            self._links[name] |= syntax.globals_read(tool) | syntax.declared_global(tool)
        self._tools = set(self._links)
        answers = [step.source for step in steps.by_student]
        self._read_in_calls = closure((n for s in answers for n in tools_of(s)), self._links)
        self._read = closure((n for s in answers for n in syntax.free(s)), self._links)

    def learned(self) -> Survey:
        judged = {
            slot: each for slot, each in self._judged.items() if slot not in self._unprotected
        }
        return replace(
            self.setting.survey,
            judged=judged,
            skipped=self._skipped,
            unprotected=self._unprotected,
            patches=self._patches,
        )

    def _run_all(self) -> None:
        self._theirs: set[str] = set()
        super()._run_all()

    def _look(self, kernel: Kernel, names: Any = ()) -> Observed:
        dropped = tuple(self._theirs) if kernel is self.judge else ()
        return kernel.observe(Observe(tuple(names), dropped))

    def _cell(self, step: Step) -> None:
        assert step.code
        names = closure(syntax.free(step.source), self._links) | syntax.binds(step.source)
        # A name that is already the student's stays so, unless a given cell sets it again.
        names -= self._theirs
        before = self._look(self.student, names)
        super()._cell(step)
        after = self._look(self.student, names)
        changed = {n for n in names if before.fingerprints.get(n) != after.fingerprints.get(n)}
        changed |= after.bound - before.bound
        changed = {name for name in changed if not name.startswith("_i") and name not in HISTORY}
        if step.code.cell.role is Role.ANSWER:
            self._theirs |= changed.union(step.code.cell.defines)
            self.changed_modules |= {module for module, _ in _changed_variables(before, after)}
        else:
            self._compare(step, changed | syntax.binds(step.source))

    def _compare(self, step: Step, changed: set[str]) -> None:
        self._look(self.judge)
        self._catch_up(step.slot + 1)
        theirs = self._look(self.student, changed)
        ours = self.judge.observe(Observe(tuple(changed)))
        same = {n for n in changed if theirs.fingerprints.get(n) == ours.fingerprints.get(n)}
        self._theirs = (self._theirs | changed) - same
        skipped = tuple(sorted({*self._skipped.get(step.slot, ()), *ours.failed}))
        if ours.failed:
            self._skipped[step.slot], self.has_new_skips = skipped, True
        # A statement that needs an answer may change more with a student's answer than with the
        # reference. So every name that it could change becomes the student's. But the judge also
        # skips what draws, and `table.plot()` or `table.apply(f).head()` only shows the data.
        statements, execution = syntax.statements(step.source), self.executions[step.label]
        has_value = any(output.kind == "execute_result" for output in execution.ran.outputs)
        first_shown = 0 if execution.shows_figure else len(statements) - has_value
        touched = (
            syntax.changed_by(statement) if n < first_shown else syntax.bound_by(statement)
            for n, statement in enumerate(statements)
            if n in skipped
        )
        # Tools are exempt: `np.testing.check(f())` must not make `np` the student's.
        own_tools = self._tools - (syntax.binds(step.source) - same)
        self._theirs |= set().union(*touched) - own_tools

    def _data(self, step: Step) -> set[str]:
        """The names that given cells set and tests only read. Classes count too, because their
        attributes can change."""
        script = self.steps.script
        functions = {n for n, tool in script.tools.items() if not isinstance(tool, ast.ClassDef)}
        made = set().union(*(syntax.binds(code.cell.source) for code in script.given))
        data = made & script.tests[step.slot].reads
        return data.difference(functions, *(test.sets for test in script.tests.values()))

    def _access(self, step: Step) -> Access:
        test: Test = self.steps.script.tests[step.slot]
        unknown = test.reads - self._look(self.judge).bound - BUILTINS - test.sets
        wanted = (test.reads | test.quoted) & self._theirs | unknown
        shared = test.sets & (self._read_in_calls | self._tools | BUILTINS) | test.deletes
        # The student's side defines the visible part's tools for itself.
        shared -= test.defined - test.deletes - self._read_in_calls
        local = {*self.setting.survey.modules, *modules_in(f.path for f in self.setting.plan.files)}
        imports = {
            name: origin
            for name, origin in self._look(self.student, wanted).origins.items()
            if origin.endswith((":", f":{name}"))
            and name not in self.steps.script.answer_names
            and origin.replace(":", ".").partition(".")[0] not in local
        }
        known = self.setting.survey.judged.get(step.slot, Access())
        names = [tuple(sorted(each)) for each in (self._theirs, wanted, shared)]
        access = Access(names[0], names[1], names[2], imports, random=known.random)
        self._judged[step.slot] = access
        return access

    def _test(self, step: Step, key: str) -> Execution | None:
        self._theirs |= self._adopted[step.slot]
        before = self._look(self.student, self._data(step) - self._theirs)
        execution = super()._test(step, key)
        if not execution or key != step.label:
            return execution
        test, access = self.steps.script.tests[step.slot], self._judged[step.slot]
        self._theirs -= test.sets - (set(access.shared) & set(access.wanted))
        # A given name becomes the student's if their code changes it in a call, as it does a
        # counter, or if the test changes it and their code reads it.
        script = self.steps.script
        read = ((self._read | self._read_in_calls) & script.names) - self._tools - self._theirs
        read = read.difference(*(each.sets for each in script.tests.values()))
        theirs = self._look(self.student, read.union(before.fingerprints))
        ours = self._look(self.judge, read)
        apart = {n for n in read if theirs.fingerprints.get(n) != ours.fingerprints.get(n)}
        apart |= {
            n for n, seen in before.fingerprints.items() if theirs.fingerprints.get(n) != seen
        }
        draws = theirs.random != before.random and not access.random
        self._judged[step.slot] = replace(
            access,
            needs=ours.needs | {FIGURES} if execution.shows_figure else ours.needs,
            random=access.random or draws,
            effort=math.floor(ours.effort + 0.9),
        )
        if ours.patches:
            self._patches[step.slot] = ours.patches
        apart -= self._adopted[step.slot]  # only new names count, so that the search ends
        self._adopted[step.slot] |= apart
        self._theirs |= apart
        variables = _changed_variables(before, theirs)
        self.changed_modules |= {module for module, _ in variables}
        reason = ours.why_unprotected
        if any(name in test.identifiers for _, name in variables):
            reason = reason or "it reads a variable that the answer changes in a module"
        if reason:
            self._unprotected[step.slot] = reason
        self.has_news |= bool(apart or draws or reason)
        return execution


def _changed_variables(before: Observed, after: Observed) -> list[tuple[str, str]]:
    return [key for key, now in after.modules.items() if before.modules.get(key, now) != now]
