"""A student's own check: the engine runs the visible tests, in the student's own folder."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from nbjudge.check import released_copy
from nbjudge.check.progress import Checked
from nbjudge.engine.autograder import Autograder
from nbjudge.errors import CannotRun
from nbjudge.language import say, translate
from nbjudge.model.assignment import Assignment, File, Notebook, Plan
from nbjudge.model.work import Job
from nbjudge.notebook import read, syntax
from nbjudge.submission.repair import repair


def check(path: Path) -> Checked:
    content = path.read_bytes()
    try:
        file = read.read_notebook(content, path.name)
    except read.Unreadable as error:
        raise CannotRun(str(error.cause)) from None
    released = released_copy.recover(path.stem, read.load(content, path.name), file)
    notebook, folder = released.notebook, path.parent.resolve()
    if not notebook.graded:
        raise CannotRun(
            translate(
                "{file} has no trace of tasks, so nothing was checked. If it is the notebook to "
                "hand in, it has lost its metadata: download a fresh copy and paste your answers "
                "into it.",
                notebook.language,
                file=path.name,
            )
        )
    if missing := [module for module in released.modules if not (folder / module).is_file()]:
        raise CannotRun(
            translate(
                "The notebook's folder lacks {files}, so nothing was checked. Put each file "
                "there, under exactly that name.",
                notebook.language,
                files=", ".join(missing),
            )
        )
    modules = tuple(File(module, (folder / module).read_bytes()) for module in released.modules)
    plan = Plan(
        Assignment(notebook.name, (notebook,)),
        imports=_imports(notebook, folder, modules),
        limits=released.limits,
        confined=False,
    )
    work = repair(notebook, file)
    with closing(Autograder(plan, folder)) as autograder:
        try:
            result = autograder.grade(Job((work,), modules)).result
        except RuntimeError as error:  # a cell of the instructor's hangs or crashes on this machine
            raise CannotRun(
                translate(
                    "{file} cannot be checked here: {reason}",
                    notebook.language,
                    file=path.name,
                    reason=error,
                )
            ) from error
    if result.problem:
        raise CannotRun(say(result.problem, notebook.language))
    return Checked(released, work, result.notebooks[0])


def _imports(notebook: Notebook, folder: Path, modules: Sequence[File]) -> tuple[str, ...]:
    """`grade` loads these beforehand, so they must not count towards a cell's time here."""
    code = [cell.source for cell in notebook.cells if cell.type == "code"]
    code += [read.python_text(module.content) for module in modules]
    helpers = filter(Path.is_file, [folder / f"{module}.py" for module in syntax.libraries(code)])
    return syntax.libraries([*code, *(helper.read_text("utf-8", "replace") for helper in helpers)])
