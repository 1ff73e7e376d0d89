"""Refuses, by name, whatever a course asks of nbgrader that we would not do the same way."""

import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
from msgspec.structs import replace
from nbconvert.exporters import NotebookExporter
from traitlets.utils.importstring import import_item

from nbjudge.course.settings import Course
from nbjudge.grading.bench import Bench
from nbjudge.model import CannotRun, Graded, Job, Notebook, Plan, Verdict
from nbjudge.sandbox.scratch import Scratch

REFERENCE = ".reference"  # stands for a student in autograded/, so relative paths lead alike


def check_settings(course: Course, plan: Plan) -> None:
    if not plan.assignment.notebooks:
        raise CannotRun(f"{plan.assignment.name} has no graded cell, so there is nothing to grade.")
    check_kernels(course, plan)
    autograde = course.autograde
    custom = []
    for setting in ("sanitize_preprocessors", "autograde_preprocessors"):
        try:
            steps = [
                import_item(s) if isinstance(s, str) else s for s in getattr(autograde, setting)
            ]
        except ImportError as error:
            raise CannotRun(f"nbgrader_config.py: c.Autograde.{setting}: {error}") from error
        stock = autograde.trait_defaults(setting)
        odd = [
            getattr(s, "__name__", repr(s))
            for s in (*steps, *stock)
            if (s in steps) != (s in stock)
        ]
        custom += [f"c.Autograde.{setting} ({', '.join(odd)})"] if odd else []
    hooks = ("pre_convert_hook", "post_convert_hook")
    custom += [f"c.Autograde.{hook}" for hook in hooks if getattr(autograde, hook)]
    exporter = autograde.exporter_class
    if exporter is not NotebookExporter and not exporter.__module__.startswith("nbjudge."):
        custom.append("c.Autograde.exporter_class")
    arguments = [a for a in course.execute.extra_arguments if "HistoryManager" not in a]
    custom += ["c.Execute.extra_arguments"] if arguments else []
    custom += ["c.Execute.timeout_func"] if course.execute.timeout_func else []
    if custom:
        raise CannotRun(
            f"nbjudge cannot honour {', '.join(custom)}. Remove it from nbgrader_config.py, "
            "or grade this course with `nbgrader autograde`."
        )


def check_kernels(course: Course, plan: Plan) -> None:
    for notebook in plan.assignment.notebooks:
        _check_kernel(course, notebook)


def _check_kernel(course: Course, notebook: Notebook) -> None:
    stated = notebook.metadata.get("kernelspec", {})
    name = course.execute.kernel_name or stated.get("name") or "python3"
    language = stated.get("language") or "python"
    where = f"{notebook.name}.ipynb uses the kernel {name!r}"
    if language.lower() != "python":
        raise CannotRun(f"{where}, which is {language}. nbjudge grades only Python.")
    advice = (
        "Install nbjudge in that kernel's environment, or grade in this one by setting "
        'c.Execute.kernel_name = "python3".'
    )
    try:
        program = (
            KernelSpecManager().get_kernel_spec("python3" if name == "python" else name).argv[0]
        )
    except NoSuchKernel:
        raise CannotRun(f"{where}, which is not installed here. {advice}") from None
    same = Path(program).parent.resolve() == Path(sys.executable).parent.resolve()
    if not (same or re.fullmatch(r"python[\d.]*", program)):
        raise CannotRun(f"{where}, which runs in another environment ({program}). {advice}")


def check_reference(course: Course, plan: Plan, job: Job, graded: Graded) -> list[str]:
    """The tests that the instructor's own answers fail.

    Raises if this machine or confinement is the cause, since students would then lose those
    marks through no fault of theirs.
    """
    failed = _failures(graded)
    if not failed:
        return []
    errors = _errors(graded)
    absent = (e for e, in_answer in errors if e.startswith("ModuleNotFoundError") and not in_answer)
    if missing := [error for error in absent if not _is_handed_in(course, plan, error)]:
        advice = "Install it where nbjudge is, or open its folder with c.NbJudge.data_folders."
        raise CannotRun(f"{plan.assignment.name} cannot run here: {missing[0]}. {advice}")
    if plan.confined and errors:
        free = _run_unconfined(course, plan, job)
        if lost := sorted(failed - _failures(free)):
            usual = {error for error, _ in _errors(free)}
            reason = next((error for error, _ in errors if error not in usual), errors[0][0])
            raise CannotRun(
                f"The reference answers pass {', '.join(lost)} only without confinement: {reason}. "
                "Open what they need with c.NbJudge.data_folders, network or environment."
            )
    return sorted(failed)


def _is_handed_in(course: Course, plan: Plan, error: str) -> bool:
    """Whether the module that is not found is one that students write."""
    layout, name = course.layout, plan.assignment.name
    module = re.split("['.]", error + "'")[1]
    folders = (
        layout.folder(layout.submitted, name, s) for s in layout.students(layout.submitted, name)
    )
    return any((f / module).is_dir() or (f / f"{module}.py").exists() for f in folders)


def _failures(graded: Graded) -> set[str]:
    return {
        f"{notebook.name}/{test}"
        for notebook in graded.result.notebooks
        for test, outcome in notebook.outcomes.items()
        if outcome.verdict is not Verdict.PASSED and not outcome.points
    }


def _errors(graded: Graded) -> list[tuple[str, bool]]:
    """Each exception, and whether an answer cell raised it."""
    return [
        (
            f"{out['ename']}: {out['evalue']}",
            cell["metadata"].get("nbgrader", {}).get("solution", False),
        )
        for content in graded.executed.values()
        for cell in json.loads(content)["cells"]
        for out in cell.get("outputs", ())
        if out["output_type"] == "error"
    ]


def _run_unconfined(course: Course, plan: Plan, job: Job) -> Graded:
    folder = course.layout.folder(course.layout.autograded, plan.assignment.name, REFERENCE)
    shutil.rmtree(folder, ignore_errors=True)
    Scratch(folder, {}).fill(plan.files)
    environment = plan.environment | {"NBGRADER_EXECUTION": "autograde"}
    try:
        with closing(
            Bench(replace(plan, confined=False, environment=environment), folder)
        ) as bench:
            return bench.grade(job)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.parent.name == REFERENCE:
            os.rmdir(folder.parent)
