"""Gathers what grading needs to know about an assignment: its cells, files and settings."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath

from nbgrader.preprocessors import IgnorePattern, LimitOutput

from nbjudge.course import source, version
from nbjudge.gradebook import releases
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.releases import Version
from nbjudge.model.assignment import Assignment, File, Notebook, Plan
from nbjudge.notebook import syntax
from nbjudge.settings import Course


def load_plan(course: Course, name: str) -> Plan:
    """The assignment as last released. It writes only if the gradebook does not know it yet."""
    course.require(name)
    return plan_of(course, name, version.last_released(course, name))


def source_plan(course: Course, name: str) -> Plan:
    """The assignment as it is in source/ now."""
    return plan_of(course, name, version.from_source(course, name))


def release_id(course: Course, name: str) -> str:
    """It changes with every release, and is much quicker than `load_plan`."""
    with reading(course) as connection:
        return f"{releases.digest_of(connection, name)} {version.written_at(course, name)}"


def unreleased_edits(course: Course, plan: Plan) -> list[str]:
    name = plan.assignment.name
    return version.edits(course, name, version.last_released(course, name))


def plan_of(course: Course, name: str, content: Version) -> Plan:
    settings = course.settings_for(name)
    notebooks = content.describe()
    graded = tuple(notebook for notebook in notebooks if notebook.graded)
    ignore = course.configured(IgnorePattern)
    opened = source.data_folders(course, name)
    editable = [PurePath(p).as_posix() for p in course.autograde.exclude_overwriting.get(name, ())]
    editable += [module.path for module in content.modules if module.path not in editable]
    return Plan(
        assignment=Assignment(name, graded, tuple(nb.name for nb in notebooks if not nb.graded)),
        files=content.files,
        editable=tuple(editable),
        unreleased=content.unreleased,
        hidden=content.hidden,
        imports=_imports(graded, content.solved_files),
        other_assignments=tuple(other for other in course.assignments() if other != name),
        limits=settings.limits,
        confined=not settings.unconfined,
        network=settings.network,
        pictures=settings.pictures,
        data_folders=opened | _still_open(content, opened.values()),
        secret_folders=source.secret_folders(course),
        environment=dict(settings.environment),
        ignored_stderr=ignore.pattern if ignore.enabled else "",
        max_lines=course.configured(LimitOutput).max_lines,
        modules=content.modules,
    )


def _still_open(content: Version, opened: Collection[str]) -> dict[str, str]:
    links = content.data_links.items()
    return {path: real for path, real in links if any(map(PurePath(real).is_relative_to, opened))}


def _imports(notebooks: Iterable[Notebook], files: Sequence[File]) -> tuple[str, ...]:
    code = [file.content.decode(errors="replace") for file in files if file.path.endswith(".py")]
    for notebook in notebooks:
        for cell in notebook.cells:
            if cell.type == "code":
                code += [cell.source, cell.reference]
    own = {file.path.partition("/")[0].partition(".")[0] for file in files}
    return tuple(m for m in syntax.libraries(code) if m.partition(".")[0] not in own)
