"""Grades one job after another, on warm servers that last for the whole batch."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from nbjudge.engine import executed, figures, survey
from nbjudge.engine.jobs import reference_job
from nbjudge.engine.marking import Earlier, Marked, mark
from nbjudge.engine.meter import Budget
from nbjudge.engine.script import Script
from nbjudge.engine.servers import Servers
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Steps
from nbjudge.errors import CannotGrade
from nbjudge.model.assignment import MB, File, Notebook, Plan
from nbjudge.model.notes import note
from nbjudge.model.results import CellError, Graded, NotebookResult, Result, Verdict
from nbjudge.model.survey import Survey
from nbjudge.model.work import Contents, Job
from nbjudge.submission.answers import digests
from nbjudge.submission.recognise import Submission, prepare
from nbjudge.wire.launch import Process

LEAST_FREE = 16 * MB  # with less free disk, an error may not be the student's fault


class Autograder:
    def __init__(
        self, plan: Plan, folder: Path | None = None, launcher: Process | None = None
    ) -> None:
        """`folder` is given for a student's own check, which runs among their files."""
        self.surveys: dict[str, Survey] = {}  # by notebook; learned at the first job if not given
        self._plan = plan
        self._servers = Servers(plan, folder, launcher)
        self._scripts = {notebook.name: Script(notebook) for notebook in plan.assignment.notebooks}
        student, judge = self._servers.side(judge=False), self._servers.side(judge=True)
        self._setting = Setting(plan, self._servers, student, replace(student), judge, Survey(), ())

    def close(self) -> None:
        self._servers.close()

    def learn(self) -> dict[str, Survey]:
        surveys, carried = {}, dict[str, File]()
        job = reference_job(self._plan)
        for work in job.works:
            steps = Steps(self._scripts[work.notebook], work, job.files)
            setting = replace(self._setting, files=job.files, carried=tuple(carried.values()))
            written: list[File] = []
            if steps.script.notebook.isolated is False:
                found = survey.all_unprotected(steps, "the notebook says `isolated: false`")
            else:
                try:
                    found, written = survey.learn(steps, setting)
                except CannotGrade:  # the reference's own mark will say so
                    found = survey.all_unprotected(steps, "the reference cannot be graded")
            surveys[work.notebook] = found
            carried |= {file.path: file for file in written}
        return surveys

    def grade(self, job: Job | Contents | Submission, seconds: float = math.inf) -> Graded:
        """A Job comes from our own code, such as the reference's job, so its result may show hidden
        data. Contents and a Submission come from a student.

        Raises OverBudget once the cells of all its runs have used `seconds`.
        """
        budget = Budget(seconds)
        if isinstance(job, Contents):
            job = prepare(job, self._plan)
        if isinstance(job, Job):
            return self._grade(job, budget, is_flagged=False, is_trusted=True)
        if job.problem:
            return Graded(Result(notes=job.notes, problem=job.problem))
        graded = self._grade(
            job.job, budget, any(item.flag for item in job.notes), is_trusted=False
        )
        if graded.result.problem:
            return graded
        absent = (nb for nb in self._plan.assignment.notebooks if nb.name not in graded.executed)
        notebooks = (*graded.result.notebooks, *map(_missing, absent))
        result = Result(notebooks, job.notes, None, job.content(), job.is_untouched(self._plan))
        return Graded(result, graded.executed, job.job.files, job.as_json())

    def _grade(self, job: Job, budget: Budget, is_flagged: bool, is_trusted: bool) -> Graded:
        self.surveys = self.surveys or self.learn()
        results, notebooks, earlier = [], {}, Earlier()
        for work in job.works:
            found = self.surveys[work.notebook]
            steps = Steps(self._scripts[work.notebook], work, job.files)
            is_looked_at = self._plan.pictures or is_flagged or any(n.flag for n in work.notes)
            setting = replace(
                self._setting,
                survey=found,
                files=job.files,
                seed=job.seed,
                pictures=is_looked_at or found.pictures,
                drawn=figures.for_graders(steps),
                budget=budget,
                keeps_files=work is not job.works[-1],  # as in nbgrader, later notebooks find them
            )
            if is_trusted:  # no grader looks at this job's figures
                setting = replace(setting, drawn=setting.unseen(steps).drawn)
            try:
                marking, earlier = mark(steps, setting, earlier, is_trusted)
            except CannotGrade as error:
                return Graded(Result(problem=error.cause))
            result, notebooks[work.notebook] = self._report(steps, marking)
            results.append(result)
        return Graded(Result(tuple(results)), notebooks)

    def _report(self, steps: Steps, marking: Marked) -> tuple[NotebookResult, bytes]:
        notebook, work = steps.script.notebook, steps.work
        outcomes = {s.code.cell.name: marking.outcomes[s.label] for s in steps.tests if s.code}
        has_error = any(outcome.verdict is Verdict.ERROR for outcome in outcomes.values())
        if has_error and shutil.disk_usage(tempfile.gettempdir()).free < LEAST_FREE:
            raise OSError(f"the disk of {tempfile.gettempdir()} is full")
        notes = (*work.notes, *marking.notes)
        answers, errors = digests(notebook, work), tuple(_errors(steps, marking))
        executions = {steps.by_label[k].index: each for k, each in marking.executions.items()}
        result = NotebookResult(work.notebook, outcomes, answers, notes, errors=errors)
        return result, executed.write(notebook, work, executions, notes, self._plan)


def _missing(notebook: Notebook) -> NotebookResult:
    told = note("{name}.ipynb is missing, and scores 0.", name=notebook.name, flag=True)
    return NotebookResult(notebook.name, notes=(told,), missing=True)


def _errors(steps: Steps, marking: Marked) -> Iterator[CellError]:
    for step in steps.all:
        if step.is_test or not (execution := marking.executions.get(step.label)):
            continue
        if halt := execution.halt:
            yield CellError(step.index, halt.error, str(halt.cause))
        elif failure := execution.ran.failure:
            yield CellError(step.index, failure.kind, failure.message)
