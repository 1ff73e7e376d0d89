"""Puts our release behind `nbgrader generate_assignment` and the formgrader's Generate button."""

from nbconvert.exporters import NotebookExporter
from nbgrader.apps.api import NbGraderAPI
from nbgrader.converters import GenerateAssignment

from nbjudge.authoring import lint, release
from nbjudge.bridge.takeover import take_over
from nbjudge.course import version
from nbjudge.course.convert import convert, converter_for
from nbjudge.disk import pick
from nbjudge.errors import CannotRun
from nbjudge.gradebook import cells
from nbjudge.gradebook.database import locked, reading
from nbjudge.settings import Course


class GenerateExporter(NotebookExporter):
    """A config names it so that nbgrader imports this module before it globs the course's path."""


def _generate_all(converter: GenerateAssignment) -> list[str]:
    """The button checks the assignment as `nbjudge release` does. The command does not."""
    try:
        course = Course(converter.coursedir, converter.config)
        wanted = converter.coursedir.assignment_id
        with locked(course):
            for name in pick(course.source_assignments(), wanted) or [wanted]:
                course.require(name)
                for line in _generate(course, name, converter):
                    converter.log.info("%s", line)
    except CannotRun as error:
        return [str(error)]
    return []


def _generate(course: Course, name: str, converter: GenerateAssignment) -> list[str]:
    folder = course.layout.folder(course.layout.release, name)
    is_partial = converter.coursedir.notebook_id != "*"
    if folder.exists() and not converter.force and not is_partial:
        return [f"Skipping existing assignment: {folder}"]
    if not converter.create_assignment and not converter.no_database and not _known(course, name):
        raise CannotRun(f"No assignment called '{name}' exists in the database")
    if isinstance(converter.parent, NbGraderAPI) and not is_partial:
        done = release.release(course, name, confirm=lambda lost: False)
        return [done.summary, *done.remarks]

    hooks = converter_for(course, name)
    hooks.run_pre_convert_hook()
    notebooks = convert(course, name)
    if is_partial:
        chosen = pick(list(notebooks), converter.coursedir.notebook_id)
        if not chosen:
            raise CannotRun(f"{name} has no notebook {converter.coursedir.notebook_id}.")
        earlier = version.last_released(course, name).notebooks if folder.exists() else {}
        notebooks = earlier | {
            stem: notebooks[stem] for stem in chosen if converter.force or stem not in earlier
        }
    content = version.from_source(course, name, notebooks)
    release.refuse(name, list(lint.in_files(course, name, content)))
    about_marks: list[str] = []
    if converter.no_database:
        with release.staged(course, name, content):
            pass
    else:
        _, about_marks = release.publish(course, name, content, confirm=lambda lost: False)
    hooks.run_post_convert_hook()
    return [f"Generated {folder}", *release.about_files(course, name, content), *about_marks]


def _known(course: Course, name: str) -> bool:
    with reading(course) as connection:
        return cells.assignment_id(connection, name) is not None


take_over(GenerateAssignment, GenerateExporter, _generate_all)
