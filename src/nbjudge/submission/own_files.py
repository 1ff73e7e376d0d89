"""Which files set a student's work apart from the release, and from their other attempts."""

import re
from pathlib import PurePosixPath

from nbjudge.model.assignment import File, Plan
from nbjudge.model.work import Job
from nbjudge.submission.archives import DAMAGE, is_notebook, is_zip, zipped


def own_files(job: Job, plan: Plan) -> tuple[File, ...]:
    """Those that can change the mark. The same work has the same ones, however it was packed."""
    given = {file.path: file.content for file in plan.files}
    placed = given | {file.path: file.content for file in job.files}
    # A form drops the folder of net/layers.py, so the job has it under both paths.
    flattened = {
        (PurePosixPath(p).name, placed[p]) for p in given if "/" in p and p.endswith(".py")
    }

    def is_own(file: File) -> bool:
        if is_notebook(file.path) or given.get(file.path) == file.content:
            return False
        if (file.path, file.content) in flattened:
            return _is_imported(file.path.removesuffix(".py"), job)
        return not is_zip(file.path) or _holds_data(file, plan)

    return tuple(filter(is_own, job.files))


def is_released(file: File, plan: Plan) -> bool:
    """In whichever folder, since a form drops folders. A stub may have any name."""
    name = PurePosixPath(file.path).name
    ours = (*plan.stubs, *(each for each in plan.files if PurePosixPath(each.path).name == name))
    return any(each.content.splitlines() == file.content.splitlines() for each in ours)


def _is_imported(module: str, job: Job) -> bool:
    code = [entry.source or "" for work in job.works for entry in work.entries]
    code += [f.content.decode(errors="replace") for f in job.files if f.path.endswith(".py")]
    statement = re.compile(rf"^[ \t]*(from |import (.*, *)?){re.escape(module)}\b", re.MULTILINE)
    return any(map(statement.search, code))


def _holds_data(file: File, plan: Plan) -> bool:
    """A zip with a notebook in it is one more copy of the work."""
    try:
        return not any(is_notebook(m.path) for m in zipped(file.path, file.content, plan.limits))
    except DAMAGE:
        return False
