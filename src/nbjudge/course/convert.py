"""Makes the student version of notebooks and modules with nbgrader's preprocessors, and ours.

Users' configs name `ClearSolutions` and `Stamp` by their dotted paths.
"""

import hashlib
import json
import re
import warnings
from contextlib import chdir
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader import preprocessors
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.nbgraderformat import SchemaTooNewError, SchemaTooOldError
from traitlets.utils.importstring import import_item

from nbjudge.course import modules, source
from nbjudge.errors import CannotRun
from nbjudge.gradebook.releases import Converted
from nbjudge.language import language_of, translate
from nbjudge.model.assignment import File, Role
from nbjudge.notebook import syntax, template
from nbjudge.notebook.read import python_bytes, python_text
from nbjudge.notebook.template import NotebookJson
from nbjudge.settings import QUIET, Course

ADD_EXPORTER = (
    "Nothing was generated. Add this line to nbgrader_config.py:\n"
    'c.GenerateAssignment.exporter_class = "nbjudge.authoring.generate_hook.GenerateExporter"'
)
CHECKED_LIMITS = ("seconds", "memory_mb", "processes")  # those that hold in a student's own check


class ClearSolutions(preprocessors.ClearSolutions):  # type: ignore[misc]
    """In a notebook written for nbjudge a stub speaks its language, and never raises at the top
    level of its cell, so that a skipped part costs only itself. A course's own stubs stay."""

    def preprocess(self, nb: Any, resources: Any) -> Any:
        ours = nb.metadata.get("nbjudge", {})
        stock = preprocessors.ClearSolutions(parent=self.parent, config=self.config)
        is_ours = ours.get("language") or ours.get("isolated")
        if not is_ours or stock.code_stub != self.trait_defaults("code_stub"):
            return stock.preprocess(nb, resources)
        prose = " ".join(cell.source for cell in nb.cells if cell.cell_type == "markdown")
        language = ours.get("language") or language_of(prose)
        comment = "# " + translate("Your code here", language)
        stub = f"{comment}\nraise NotImplementedError()"
        stock.code_stub = {"python": stub}
        if stock.text_stub == self.trait_defaults("text_stub"):
            stock.text_stub = translate("YOUR ANSWER HERE", language)
        nb, resources = stock.preprocess(nb, resources)
        for cell in nb.cells:
            # Under `name = None`, a comment would read as a request for more code.
            cell.source = re.sub(rf"(?m)(= None *(#.*)?)\n{re.escape(stub)}$", r"\1", cell.source)
            cell.source = re.sub(f"(?m)^{re.escape(stub)}$", comment, cell.source)
        return nb, resources


def stub(course: Course, module: File, language: str) -> File:
    """The module as students get it. Its solution regions are replaced as those of a cell are."""
    begin, end = modules.markers_of(course)
    text = python_text(module.content)
    marked = [line for line in text.split("\n") if begin in line or end in line]
    if [begin in line for line in marked] != [True, False] * (len(marked) // 2):
        raise CannotRun(f"{module.path}: each `{begin}` needs one `{end}` after it.")
    cell = new_code_cell(text, metadata={"nbgrader": {"solution": True}})
    notebook = new_notebook(metadata={"nbjudge": {"language": language}})
    notebook.cells.append(cell)
    cleared, _ = course.configured(ClearSolutions).preprocess(notebook, {})
    return replace(module, content=python_bytes(cleared.cells[0].source))


class Stamp(preprocessors.NbGraderPreprocessor):  # type: ignore[misc]
    """Gives cells ids that do not change between releases, and stores in the notebook's metadata
    what a student's own check needs: the released cells, the answers' names, the modules' paths
    and the limits."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # nbgrader makes its preprocessors just before it deletes the earlier release.
        converter: Any = getattr(self.parent, "parent", None)
        if type(converter) is GenerateAssignment and converter.assignments:
            converter.log.error("%s", ADD_EXPORTER)
            raise NbGraderException(ADD_EXPORTER)

    def preprocess(self, nb: Any, resources: Any) -> Any:
        about = resources["metadata"]
        written = Path(about["path"], about["name"] + ".ipynb").read_text("utf-8")
        seen = set()
        for index, cell in enumerate(nb.cells):
            # nbformat invents a random id for a cell that has none, or another cell's.
            if f'"{cell.get("id")}"' not in written or cell.id in seen:
                cell.id = hashlib.sha256(f"{index} {cell.source}".encode()).hexdigest()[:12]
            seen.add(cell.id)
            _drop_unused_attachments(cell)
        nb.nbformat_minor = max(nb.nbformat_minor, 5)
        nb.metadata.pop("widgets", None)  # their saved state is the reference's output
        stamps = [cell.metadata.get("nbgrader", {}) for cell in nb.cells]
        if any(stamp.get("grade") or stamp.get("task") for stamp in stamps):
            course = Course(CourseDirectory(parent=self), self.config)
            limits = course.settings_for(resources["nbgrader"]["assignment"]).limits
            nb.metadata["nbjudge"] = {
                **nb.metadata.get("nbjudge", {}),
                "assignment": resources["nbgrader"]["assignment"],
                "answer_names": _answer_names(nb, json.loads(written)),
                "limits": {name: getattr(limits, name) for name in CHECKED_LIMITS},
                template.ORIGINAL: [
                    {key: cell[key] for key in ("id", "cell_type", "metadata", "source")}
                    for cell, stamp in zip(nb.cells, stamps, strict=True)
                    if cell.cell_type == "code" or template.role_of(stamp) is not Role.OPEN
                ],
            }
            if paths := resources["nbgrader"].get("modules"):
                nb.metadata["nbjudge"]["modules"] = paths
        return nb, resources


def _drop_unused_attachments(cell: Any) -> None:
    """A picture stays attached to its cell when the solution that showed it is cut out."""
    text = f"{cell.source}\n{unquote(cell.source)}\n"
    for name in list(cell.get("attachments", ())):
        if not re.search(rf"attachment:{re.escape(name)}[\s)>\"']", text):
            del cell.attachments[name]


def _answer_names(released: NotebookJson, written: NotebookJson) -> dict[str, list[str]]:
    """What each reference answer sets. Only names that students can read elsewhere are told."""
    cells = template.describe("", released, {}, template.answers(written)).cells
    seen = set().union(*(syntax.reads(cell.released) for cell in cells if cell.type == "code"))
    return {cell.name: sorted(seen.intersection(cell.defines)) for cell in cells if cell.defines}


def converter_for(course: Course, assignment: str) -> GenerateAssignment:
    """nbgrader's converter, for its settings and hooks. It is never started, since it takes paths
    for globs, and deletes the earlier release before it knows that a new one can be made."""
    if "+" in assignment:
        raise CannotRun(f"nbgrader allows no + in an assignment's name. Rename {assignment}.")
    root = course.coursedir.root
    coursedir = course.configured(
        CourseDirectory, root=root, assignment_id=assignment, student_id="."
    )
    converter = course.configured(GenerateAssignment, coursedir=coursedir, log=QUIET)
    folder = course.layout.folder(course.layout.source, assignment)
    converter.notebooks = list(map(str, source.notebook_paths(folder)))
    return converter


def convert(course: Course, assignment: str) -> dict[str, Converted]:
    """Writes nothing."""
    folder = course.layout.folder(course.layout.source, assignment)
    documents = source.notebooks(course, assignment)
    if not documents:
        raise CannotRun(f"There is no notebook in {folder}.")
    masters = {}

    def keep_masters(nb: Any, resources: Any) -> Any:
        masters[resources["nbgrader"]["notebook"]] = template.masters(nb)
        return nb, resources

    exporter = _exporter(converter_for(course, assignment), keep_masters)
    scripts, _ = source.files(course, assignment, course.layout.source, ending=".py")
    paths = [module.path for module in modules.split(course, scripts)[1]]
    converted = {}
    for name, document in documents.items():
        about: dict[str, Any] = {"student": ".", "assignment": assignment, "notebook": name}
        about |= {"db_url": course.coursedir.db_url, "modules": paths}
        with chdir(course.layout.root):  # where the header and footer are looked for
            released = _export(exporter, folder / f"{name}.ipynb", about)
        answers, digests = template.answers(document), source.digests(document)
        converted[name] = Converted(released, masters[name], answers, digests)
    return converted


def _exporter(converter: GenerateAssignment, save_cells: Any) -> Any:
    try:
        steps = [import_item(s) if isinstance(s, str) else s for s in converter.preprocessors]
    except ImportError as error:
        raise CannotRun(f"c.GenerateAssignment.preprocessors: {error}") from error
    if preprocessors.SaveCells not in steps:
        raise CannotRun("c.GenerateAssignment.preprocessors must include SaveCells.")
    exporter = converter.exporter_class(parent=converter, config=converter.config)
    swaps = {
        preprocessors.SaveCells: save_cells,
        preprocessors.ClearSolutions: ClearSolutions,
        preprocessors.ClearMarkScheme: preprocessors.ClearMarkScheme(
            parent=exporter, check_attachment_leakage=False
        ),
    }
    for step in [*(swaps.get(s, s) for s in steps if s is not Stamp), Stamp]:
        exporter.register_preprocessor(step)
    return exporter


def _export(exporter: Any, path: Path, about: dict[str, Any]) -> str:
    resources = {"unique_key": path.stem, "nbgrader": about}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(exporter.from_filename(str(path), resources=resources)[0])
    except SchemaTooOldError:
        reason = "its cells are in an old format. Back the course up, then run `nbgrader update .`"
    except SchemaTooNewError:
        reason = "it was saved by a newer nbgrader. Upgrade this one."
    except Exception as error:  # a course may add preprocessors of its own
        reason = str(error.__context__ or error).partition("\n")[0] or type(error).__name__
    raise CannotRun(f"nbgrader cannot convert {about['assignment']}: {path.name}: {reason}")
