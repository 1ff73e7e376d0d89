"""The files that students get."""

from nbjudge.course.modules import solved_in_release
from nbjudge.model.assignment import Plan
from nbjudge.settings import Course
from nbjudge.submission.archives import walk


def released_files(course: Course, plan: Plan) -> dict[str, bytes]:
    """By path. A module whose solution lies in release/ is replaced by its stub."""
    layout = course.layout
    members = walk(layout.folder(layout.release, plan.assignment.name), layout.ignore)
    files = {member.path: member.read() for member in members if not member.refusal}
    solved = solved_in_release(course, plan)
    return files | {stub.path: stub.content for stub in plan.stubs if stub.path in solved}
