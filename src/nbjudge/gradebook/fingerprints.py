"""What a run was made with: the instructor's tests, and our engine.

Other tests make a mark out of date. Another engine only has the work graded again.
"""

import hashlib
from functools import lru_cache

import msgspec

from nbjudge.engine.versions import ENGINE_VERSION
from nbjudge.model.assignment import File, Plan


def of_tests(plan: Plan) -> str:
    """Stored marks depend on this, so it lists what it covers: only what an instructor sets."""
    cells = [
        (notebook.name, cell.name, cell.role, cell.source, cell.points)
        for notebook in plan.assignment.notebooks
        for cell in notebook.cells
        if cell.type == "code" or cell.points is not None
    ]
    return digest(cells, file_digests(plan.files), *settings(plan))


def settings(plan: Plan) -> tuple[object, ...]:
    limits = plan.limits
    caps = (limits.seconds, limits.memory_mb, limits.output_mb, limits.processes, limits.scratch_mb)
    opened = (plan.network, sorted(plan.data_folders), plan.environment)
    return plan.editable, caps, opened, plan.ignored_stderr


def of_engine(plan: Plan) -> str:
    """Of the engine's version, and of the parts of the plan that tell it how to run the tests."""
    notebooks = [
        (notebook.isolated, [(cell.defines, cell.reference) for cell in notebook.cells])
        for notebook in plan.assignment.notebooks
    ]
    return digest(ENGINE_VERSION, notebooks, plan.hidden, plan.pictures, *plan.modules)


@lru_cache(maxsize=8)  # the server asks with each request, and data files can be large
def file_digests(files: tuple[File, ...]) -> list[tuple[str, str]]:
    return [(file.path, hashlib.sha256(file.content).hexdigest()) for file in files]


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]
