"""One student's page about one notebook. What may be shown is decided here, not in the template.

A student's code is called with hidden inputs, and can print or save them. So nothing that it wrote
during grading is shown, unless the page is to reveal the tests.
"""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.language import translate
from nbjudge.model.assignment import MB, Assignment, Cell, File, Notebook, Role, Task
from nbjudge.model.marks import Mark, Standing
from nbjudge.model.notes import Kind, Note, note
from nbjudge.model.results import Outcome, Result, Verdict
from nbjudge.notebook import markup, outline
from nbjudge.reports import rendering, transcript
from nbjudge.reports.explanation import explain
from nbjudge.reports.transcript import ShownCell

POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'"
)
LONGEST_OPEN = 8  # lines of the instructor's code that are shown unfolded
# What a student's own cells and outputs may take of one page. An ordinary notebook needs 1%.
MOST_CHARACTERS = 10 * MB
MOST_SECONDS = 3.0  # of CPU time


class MarkLine(Struct, frozen=True):
    """A graded cell in the list of marks."""

    mark: Mark  # without its outcome, which holds secrets
    title: str
    verdict: str
    paragraphs: tuple[str, ...] = ()
    line: str = ""
    told: tuple[str, ...] = ()
    drawing: Markup = Markup()  # what the test displayed, such as what came out and what was wanted
    drawing_says_all: bool = False  # so the paragraphs would only repeat it


class TaskCard(Struct, frozen=True):
    task: Task
    title: str
    anchor: str
    points: float | None
    lines: tuple[MarkLine, ...]
    comments: tuple[str, ...]


class Block(Struct, frozen=True):
    """A cell of the page."""

    html: Markup
    outputs: Markup
    cut: bool  # the page had no room for all of it
    role: str = "own"
    anchor: str = ""
    test: MarkLine | None = None
    comment: str = ""
    folded_as: str = ""  # the title that stands for the instructor's long code


class Page:
    """All that does not depend on the student is worked out once."""

    def __init__(self, assignment: Assignment, notebook: Notebook, reveal: bool = False) -> None:
        self._assignment = assignment
        self._notebook = notebook
        self._reveal = reveal
        self._outline = outline.of(notebook)
        self._tasks = [task for task in assignment.tasks if task.notebook == notebook.name]
        self._anchors = {cell.name: f"cell-{at}" for at, cell in enumerate(notebook.cells, 1)}
        self._folded = {
            cell.id: self._outline.cells[cell.name] for cell in notebook.cells if _is_folded(cell)
        }
        self._given = {
            cell.id: rendering.source(
                cell.type, cell.source if reveal else cell.released, cell.attachments
            )
            for cell in notebook.cells
        }
        self._template = rendering.template("feedback.html", notebook.language)
        # Most of a class share most of their marks, and all of the instructor's cells.
        parts = vars(rendering.template("feedback_parts.html", notebook.language).module)
        self._draw_card = lru_cache(maxsize=256)(parts["task"])
        self._draw_block = parts["cell"]
        self._draw_shared_block = lru_cache(maxsize=512)(self._draw_block)

    def render(
        self,
        standing: Standing,
        handed_in: Sequence[ShownCell] = (),
        executed: Sequence[ShownCell] = (),
        top: Markup | None = None,
        modules: Sequence[File] = (),
    ) -> str:
        """The notebook's text comes from `handed_in` if that is known to be what was graded."""
        name = self._notebook.name
        lines = {mark.cell: self._line(mark) for mark in standing.marks if mark.notebook == name}
        comments = {cell: text for (nb, cell), text in standing.comments.items() if nb == name}
        results = [result for result in standing.result.notebooks if result.name == name]
        notes = [*standing.result.notes, *(item for result in results for item in result.notes)]
        problem = standing.result.problem
        cells = [] if standing.score is None else self._cells(handed_in, executed, bool(results))
        return self._template.render(
            policy=POLICY,
            top=top,
            outline=self._outline,
            assignment=self._assignment,
            standing=replace(standing, marks=(), result=Result()),
            problem=problem and self._say(problem),
            cards=[self._card(task, standing, lines, comments) for task in self._tasks],
            notes=list(dict.fromkeys(map(self._say, notes))),
            blocks=list(self._blocks(cells, lines, comments)),
            modules=transcript.modules(modules),
            reveal=self._reveal,
        )

    def _card(
        self, task: Task, standing: Standing, lines: dict[str, MarkLine], comments: dict[str, str]
    ) -> Markup:
        names = [cell.name for cell in self._notebook.cells if cell.task == task.name]
        card = TaskCard(
            task,
            self._outline.tasks[task.name],
            self._anchors[task.name],
            standing.tasks.get(task.label),
            tuple(lines[name] for name in names if name in lines),
            tuple(comments[name] for name in names if name in comments),
        )
        return Markup(self._draw_card(card))

    def _line(self, mark: Mark) -> MarkLine:
        outcome, language = mark.outcome, self._notebook.language
        title = self._outline.tests.get(mark.cell) or translate("Your answer", language)
        mark = replace(mark, outcome=None)
        if outcome is None:
            return MarkLine(mark, title, Verdict.NOT_ANSWERED if mark.is_blank else "")
        if self._reveal:
            outcome = replace(outcome, message=outcome.message or outcome.detail)
        paragraphs = tuple(explain(outcome, language))
        line = MarkLine(mark, title, _verdict(outcome), paragraphs, outcome.line, outcome.told)
        if not outcome.html:
            return line
        drawing = Markup(markup.render_html(outcome.html))
        opening = outcome.message.strip().partition("\n")[0]
        says_all = outcome.verdict is Verdict.WRONG and opening in drawing.striptags()
        return replace(line, drawing=drawing, drawing_says_all=says_all and bool(opening))

    def _say(self, item: Note) -> str:
        if item.kind is Kind.FAULT and not self._reveal:
            item = note("Grading failed through no fault of yours.")
        return self._outline.say(item)

    def _cells(
        self, handed_in: Sequence[ShownCell], executed: Sequence[ShownCell], graded_by_us: bool
    ) -> Sequence[ShownCell]:
        # Work that stock nbgrader graded may have been handed in again since.
        if executed and not (handed_in and graded_by_us):
            handed_in = transcript.with_outputs_of(handed_in, executed)
        if not (self._reveal and executed):
            return handed_in
        # Grading draws a figure only where a grader will look at it.
        pairs = zip(handed_in, transcript.with_outputs_of(executed, handed_in), strict=True)
        return [
            saved if _has_picture(saved) and not _has_picture(run) else run for saved, run in pairs
        ]

    def _blocks(
        self, cells: Sequence[ShownCell], lines: dict[str, MarkLine], comments: dict[str, str]
    ) -> Iterator[Markup]:
        room, deadline = MOST_CHARACTERS, time.thread_time() + MOST_SECONDS

        def fits(size: int) -> bool:
            return size <= room and time.thread_time() < deadline

        for shown in cells:
            given, is_students, cut = shown.given, shown.is_students, False
            if given and not is_students:
                html = self._given[given.id]
            elif not (given or shown.source.strip()):
                continue
            elif fits(len(shown.source) + len(str(shown.attachments))):
                html = shown.html()
                room -= len(html)
            else:
                html, cut = Markup(), True
            outputs = []
            for output in shown.outputs if shown.type == "code" else ():
                if not fits(0):
                    cut = True
                    break
                drawn = rendering.outputs([output])
                if len(drawn) <= room:
                    outputs.append(drawn)
                    room -= len(drawn)
                else:
                    cut = True
            block = Block(html, Markup("".join(outputs)), cut)
            if given:
                block = replace(
                    block,
                    role=given.role,
                    anchor=self._anchors[given.name] if given.name else "",
                    test=lines.get(given.name) if given.role is Role.TEST else None,
                    comment=comments.get(given.name, ""),
                    folded_as=self._folded.get(given.id, ""),
                )
            is_shared = not is_students and len(block.outputs) <= markup.LONGEST_CACHED
            yield self._draw_shared_block(block) if is_shared else self._draw_block(block)


def _verdict(outcome: Outcome) -> str:
    is_partial = outcome.verdict is Verdict.WRONG and outcome.points > 0
    return "partly right" if is_partial else outcome.verdict


def _is_folded(cell: Cell) -> bool:
    is_given_code = cell.role is Role.LOCKED and cell.type == "code"
    return is_given_code and cell.released.count("\n") >= LONGEST_OPEN


def _has_picture(cell: ShownCell) -> bool:
    bundles = (output.get("data") for output in cell.outputs if isinstance(output, dict))
    return any(
        mime.startswith("image/") for data in bundles if isinstance(data, dict) for mime in data
    )
