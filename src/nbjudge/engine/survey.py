"""Runs the reference, first plainly and then with the judge, to learn how to grade a notebook.

Each judged run starts from what the one before it learned. This repeats until nothing new is
learned. The result is a Survey: see model/survey.py.
"""

import ast
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from nbjudge.engine import figures
from nbjudge.engine.checking_run import CheckingRun
from nbjudge.engine.judged_run import JudgedRun
from nbjudge.engine.limits import MISSING_FILE
from nbjudge.engine.plain_run import PlainRun
from nbjudge.engine.runs import Finished
from nbjudge.engine.script import Script, Test
from nbjudge.engine.servers import modules_in
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps
from nbjudge.engine.watched_runs import (
    HISTORY,
    WatchedJudgedRun,
    WatchedPlainRun,
)
from nbjudge.model.assignment import File
from nbjudge.model.results import Outcome, Verdict
from nbjudge.model.survey import ANY_OPERATOR, FIGURES, SUBCLASSES, Survey
from nbjudge.notebook import syntax
from nbjudge.notebook.template import unanswered

# If the reference fails a test, the rest of that test is never watched. These words suggest that
# the rest cannot run in the judge.
SUSPECT = {"setattr", "delattr", "process_time", "eval", "exec", "subprocess", "signal"}
PATCHABLE = {"sys.stdout", "sys.stderr", "sys.stdin", "builtins.input", "builtins.print"}
OF_FILES = {"open", "Path", "os", "tempfile", "read_csv", "to_csv", "load", "loadtxt", "imread"}
# The reference gets extra time, because watching slows it down. Whether a test is protected must
# not depend on this machine's speed.
TIMES_THE_LIMIT, SPARE_SECONDS = 5, 20
# Up to this many tests are made unprotected one at a time, because one may make the others fail.
MOST_ONE_BY_ONE = 3


def all_unprotected(steps: Steps, reason: str) -> Survey:
    return Survey(unprotected=dict.fromkeys(steps.script.tests, reason))


def learn(steps: Steps, setting: Setting) -> tuple[Survey, list[File]]:
    """`steps` are the reference's. Also returns the files that it leaves for the next notebook."""
    limits = setting.plan.limits
    seconds = limits.seconds and TIMES_THE_LIMIT * limits.seconds + SPARE_SECONDS
    patient = replace(setting.plan, limits=replace(limits, seconds=seconds))
    # The reference is trusted, so in its plain run the tests always find their hidden files.
    watched = replace(setting, plan=replace(patient, hidden=()))
    plain = WatchedPlainRun(steps, watched).run()
    if drawn := figures.behind_failures(
        steps, Survey(), Finished(plain.executions, plain.outcomes)
    ):
        plain = WatchedPlainRun(steps, replace(watched, drawn=frozenset(drawn))).run()
    if not any(execution.halt for execution in plain.executions.values()):
        setting = replace(setting, plan=patient)  # an endless loop is not worth waiting for again
    written = setting.student.scratch.written() if setting.student.scratch else []
    paths = [file.path for file in written if not file.path.startswith(".")]
    modules = modules_in([*setting.plan.editable, *paths, *(f.path for f in setting.carried)])
    given = {file.path for file in setting.plan.files}
    survey = Survey(
        unprotected={
            t.slot: why
            for t in steps.tests
            if (why := _plain_reason(t, steps, plain, bool(setting.plan.hidden)))
        },
        random=plain.random(),
        resumed=plain.resumed(),
        leading=plain.leading(),
        files=bool(paths) or plain.wrote_files,
        changed_files=tuple(sorted(given.intersection(paths))),
        modules=modules,
    )
    survey = _Search(steps, setting, plain).settle(survey)
    if setting.plan.network:
        survey = replace(
            survey, unchecked=_unchecked(steps, replace(setting, survey=survey), plain)
        )
    return survey, written


def _unchecked(steps: Steps, setting: Setting, plain: PlainRun) -> tuple[int, ...]:
    """The judged tests that have a hidden part, or that need another's or a hidden file."""
    run = CheckingRun(steps, setting, {}).run()
    return tuple(
        test.slot
        for test in steps.tests
        if test.code and test.slot in setting.survey.judged
        if test.source != test.code.cell.released
        or _comparable(run.outcomes[test.label]) != _comparable(plain.outcomes[test.label])
    )


def _plain_reason(step: Step, steps: Steps, plain: PlainRun, has_hidden_files: bool) -> str:
    """Why a test is unprotected, as far as its text and the plain run tell."""
    assert step.code
    test = steps.script.tests[step.slot]
    if (test.reads & HISTORY).difference(steps.script.names, steps.script.answer_names):
        return "it reads the kernel's history"
    if plain.outcomes[step.label].points or plain.outcomes[step.label].verdict is Verdict.PASSED:
        return ""
    script = steps.script
    missing = unanswered(script.notebook)
    answers = {cell.name for cell in script.notebook.cells if test.reads & set(cell.defines)}
    # Only a reference shows which of the given data an answer is meant to change.
    reads_data = (test.reads & script.names) - script.tools.keys() - script.answer_names
    needs_judge = has_hidden_files and not test.identifiers.isdisjoint(OF_FILES)
    is_known = needs_judge or (answers and not (answers & missing and reads_data))
    if is_known and not (test.identifiers & SUSPECT or _may_patch(step, script)):
        return ""
    return "the reference does not pass it, so nothing shows that the judge could run it"


def _may_patch(test: Step, script: Script) -> bool:
    """Whether the test may replace something that the judge cannot replace for the answer too."""
    own = [node for part in syntax.statements(test.source) for node in ast.walk(part)]
    tools = (script.tools[name] for name in script.tests[test.slot].reads & script.tools.keys())
    nodes = [*own, *(node for tool in tools for node in ast.walk(tool))]
    stored = (n for n in own if isinstance(n, ast.Attribute) and type(n.ctx) is not ast.Load)
    harmless = {
        call.func
        for call in nodes
        if isinstance(call, ast.Call) and call.args
        if isinstance(call.args[0], ast.Constant) and call.args[0].value in PATCHABLE
    }
    patches = {n for n in nodes if getattr(n, "id", getattr(n, "attr", "")) == "patch"}
    return bool(patches - harmless or set(map(ast.unparse, stored)) - PATCHABLE)


class _Search:
    """Searches for a survey that gives each test the same result in the judge and the plain run."""

    def __init__(self, steps: Steps, setting: Setting, plain: PlainRun) -> None:
        self._steps, self._setting, self._plain = steps, setting, plain
        self._adopted: dict[int, set[str]] = defaultdict(set)
        self._refused: set[int] = set()
        self._needs_hidden_file: set[int] = set()  # tests whose reference answer opens one
        self._changed_modules: set[str] = set()

    def settle(self, survey: Survey) -> Survey:
        given_up, tried = 0, set()
        while len(survey.unprotected) < len(self._steps.tests):
            survey, failing = self._converge(survey)
            # These cost time or protection, so each is kept only if it makes a test pass.
            modules = tuple(sorted(self._changed_modules.union(survey.modules)))
            options: dict[str, Any] = {"modules": modules, "files": True, "pictures": True}
            for name, value in options.items():
                may_help = not self._refused.issuperset(failing) and getattr(survey, name) != value
                if may_help and name not in tried:
                    tried.add(name)
                    other, fewer = self._converge(replace(survey, **{name: value}))
                    if len(fewer) < len(failing):
                        survey, failing = other, fewer
            # Keep these protected. They would pass if unprotected, but only by reading a hidden
            # file.
            failing = {
                slot: why for slot, why in failing.items() if slot not in self._needs_hidden_file
            }
            if not failing:
                return survey
            given_up += 1
            chosen = list(failing.items())[: 1 if given_up <= MOST_ONE_BY_ONE else None]
            survey = replace(survey, unprotected=survey.unprotected | dict(chosen))
        return replace(survey, judged={})

    def _converge(self, survey: Survey) -> tuple[Survey, dict[int, str]]:
        """Repeat the judged run until it learns nothing new. Also return the tests whose result
        still differs from the plain run's, with the reason."""
        while True:
            setting = replace(self._setting, survey=survey, pictures=survey.pictures)
            run = WatchedJudgedRun(self._steps, setting, self._adopted).run()
            survey = run.learned()
            self._changed_modules |= run.changed_modules
            if run.has_news:
                continue
            checked, failing = self._check(survey, run)
            # Leaving out a statement that fails anyway seldom changes more, so the run is repeated
            # for that only if a test differs.
            if not (failing and run.has_new_skips):
                return checked, failing

    def _check(self, survey: Survey, run: JudgedRun) -> tuple[Survey, dict[int, str]]:
        failing = self._differences(run)
        for step in self._steps.tests:
            if (outcome := run.outcomes.get(step.label)) and outcome.test_line:
                test = self._steps.script.tests[step.slot]
                survey = _allowing_for_the_rest(survey, step.slot, test, outcome)
        return (survey, failing) if failing else self._confirm(survey)

    def _confirm(self, survey: Survey) -> tuple[Survey, dict[int, str]]:
        """Run the reference again with a student's restrictions."""
        setting = replace(self._setting, survey=survey, pictures=survey.pictures)
        # Draw what a student's run draws, so that the students can use the same server.
        setting = replace(setting, drawn=figures.for_graders(self._steps)).unseen(self._steps)
        run = JudgedRun(self._steps, setting).run()
        failing = self._differences(run)
        if failing and survey.leading:
            return self._confirm(replace(survey, leading=()))
        return survey, failing

    def _differences(self, run: JudgedRun) -> dict[int, str]:
        found = {}
        for step in (step for step in self._steps.tests if step.label in run.outcomes):
            wanted, got = self._plain.outcomes[step.label], run.outcomes[step.label]
            if _comparable(wanted) != _comparable(got):
                cause = got.detail.strip().partition("\n")[0] or got.cause or got.verdict
                if run.executions[step.label].ran.crossing.refusal:
                    self._refused.add(step.slot)
                if self._setting.plan.hidden and got.line and got.error in MISSING_FILE:
                    self._needs_hidden_file.add(step.slot)
                else:
                    self._needs_hidden_file.discard(step.slot)
                found[step.slot] = f"the reference passes it only there ({cause!s:.150})"
        return found


def _allowing_for_the_rest(survey: Survey, slot: int, test: Test, outcome: Outcome) -> Survey:
    """The reference stopped partway through this test, so only its code tells what it needs."""
    if not (access := survey.judged.get(slot)):
        return survey
    needs = {ANY_OPERATOR, SUBCLASSES, *(f".{word}" for word in test.identifiers)}
    if outcome.verdict is not Verdict.WRONG:  # the test may have stopped before it used a figure
        needs.add(FIGURES)
    access = replace(
        access, needs=access.needs | needs, random=access.random or "seed" in test.identifiers
    )
    files = survey.files or not test.identifiers.isdisjoint(OF_FILES)
    return replace(survey, judged=survey.judged | {slot: access}, files=files)


def _comparable(outcome: Outcome) -> tuple[object, ...]:
    return outcome.points, outcome.verdict, outcome.test_line
