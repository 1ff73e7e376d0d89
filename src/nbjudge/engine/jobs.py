"""Two jobs that are made from the assignment itself: fully solved, and untouched."""

from nbjudge.model.assignment import Plan
from nbjudge.model.work import Job
from nbjudge.notebook.template import answered_with


def reference_job(plan: Plan, seed: int = 0) -> Job:
    """The work of a student who wrote the reference answers."""
    works = (
        answered_with(nb, {cell.name: cell.reference for cell in nb.cells if cell.reference})
        for nb in plan.assignment.notebooks
    )
    return Job(tuple(works), plan.modules, seed)


def untouched_job(plan: Plan) -> Job:
    """The work of a student who handed in the release as it came."""
    return Job(tuple(answered_with(nb, {}) for nb in plan.assignment.notebooks))
