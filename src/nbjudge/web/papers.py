"""One attempt as a grader reads it: its cells, its answers and its files."""

from functools import cached_property
from pathlib import PurePosixPath

from markupsafe import Markup
from starlette.responses import Response

from nbjudge.course.feedback import executed, run_of
from nbjudge.model.assignment import File, Notebook
from nbjudge.model.marks import Standing
from nbjudge.model.results import Graded
from nbjudge.model.work import Entry, Work
from nbjudge.reports import figures, transcript
from nbjudge.reports.transcript import ShownCell
from nbjudge.submission.answers import written
from nbjudge.submission.archives import is_notebook
from nbjudge.submission.files import replaced_paths
from nbjudge.web.attempts import MOST_FILES, handed_in_files
from nbjudge.web.site import Edition
from nbjudge.web.staff import Visit

MOST_PICTURES = 6


class Paper:
    def __init__(self, edition: Edition, attempt: Standing) -> None:
        self._edition, self.attempt = edition, attempt
        self._where = edition.course, edition.name, attempt.student.id, attempt.place
        self._cells: dict[str, list[ShownCell]] = {}  # by notebook

    @cached_property
    def _run(self) -> Graded | None:
        return run_of(*self._where)

    @cached_property
    def files(self) -> list[File]:
        """Their own, which lay beside the notebooks. If the work could not be run, all of them."""
        if self._run and not self._run.result.problem:
            found = list(self._run.files)
        else:
            found = [File(each.path, each.read()) for each in handed_in_files(self.attempt.folder)]
            if self._run or self.attempt.result.problem:
                return found
        ours = replaced_paths(self._edition.plan)
        return [file for file in found if not (is_notebook(file.path) or file.path in ours)]

    @property
    def listed_files(self) -> list[File]:
        return self.files[:MOST_FILES]

    @property
    def modules(self) -> dict[str, Markup]:
        paths = {module.path for module in self._edition.plan.modules}
        return transcript.modules([f for f in self.files if f.path in paths] if paths else [])

    def pictures(self, beside: list[ShownCell]) -> dict[str, dict[str, str]]:
        """By path, the files of pictures that these cells do not show."""
        told = " ".join(remark for cell in beside for remark in cell.remarks)
        found = [
            file
            for file in self.files
            if PurePosixPath(file.path).suffix.lower() in figures.KINDS and file.path not in told
        ]
        return {file.path: figures.embedded(file) for file in found[:MOST_PICTURES]}

    def cells(self, notebook: Notebook) -> list[ShownCell]:
        """As they were executed, with the hidden tests and what those printed."""
        if notebook.name not in self._cells:
            self._cells[notebook.name] = self._read(notebook)
        return self._cells[notebook.name]

    def _read(self, notebook: Notebook) -> list[ShownCell]:
        if not (run := self._run):
            content = executed(*self._where, notebook.name)
            return figures.with_handed_in(transcript.executed(notebook, content), [], self.files)
        cells = transcript.executed(notebook, run.executed.get(notebook.name, b""))
        saved = transcript.handed_in(run, self._edition.plan).get(notebook.name, [])
        return figures.with_handed_in(cells, saved, self.files)

    def answer(self, notebook: Notebook, name: str) -> list[ShownCell]:
        """Wherever in their notebook the answer is written."""
        cells = self.cells(notebook)
        slots = {cell.id: slot for slot, cell in enumerate(notebook.cells)}
        entries = (
            Entry(
                slots[cell.given.id] if cell.given else None,
                cell.type,
                cell.source if cell.is_students else None,
                attachments=cell.attachments if cell.is_students else {},
                origin=index,
            )
            for index, cell in enumerate(cells)
        )
        if places := written(notebook, Work(notebook.name, tuple(entries))).get(name):
            return [cells[place] for place in places]
        return [c for c in cells if c.is_students and not (c.given and c.given.name)]


def show_notebook(visit: Visit, attempt: Standing, name: str) -> Response:
    """It names no student."""
    edition, paper = visit.edition, Paper(visit.edition, attempt)
    cells = paper.cells(next(nb for nb in edition.assignment.notebooks if nb.name == name))
    return visit.page("notebook.html", outline=edition.outlines[name], cells=cells, paper=paper)
