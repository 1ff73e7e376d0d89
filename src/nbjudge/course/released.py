"""The files that students get."""

from nbjudge.course.modules import solved_in_release, split
from nbjudge.model.assignment import File, Plan
from nbjudge.settings import Course
from nbjudge.submission.archives import walk


def released_files(course: Course, plan: Plan) -> dict[str, bytes]:
    """By path. A module whose solution lies in release/ is replaced by its stub, and its
    backups are left out."""
    layout = course.layout
    members = walk(layout.folder(layout.release, plan.assignment.name), layout.ignore)
    found, _ = split(course, [File(each.path, each.read()) for each in members if not each.refusal])
    files = {file.path: file.content for file in found}
    solved = solved_in_release(course, plan)
    return files | {stub.path: stub.content for stub in plan.stubs if stub.path in solved}
