"""What a reader calls a notebook, its tasks and its tests. Editors show no cell's id."""

import re
from collections import Counter
from collections.abc import Iterator
from html import unescape

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.language import say, translate
from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.model.notes import Note
from nbjudge.notebook import markup

LONGEST = 80  # characters
MOST_NAMES = 3
BOLD = 7  # the level of a paragraph's opening words in bold, such as **Exercise 2.**
_HEADING = re.compile(
    r"<h([1-6])\b[^>]*>(.*?)</h\1>|<p><(strong|b)>([^\n]*?\d[^\n]*?)</\3>", re.DOTALL
)
# The points are shown beside a title.
_WORTH = re.compile(r"[(\[]\d[\d.,]*\s*(?:points?|pts?|marks?|балл\w*)\b[^()]*[)\]]", re.IGNORECASE)
_CELL_TITLE = re.compile(r'(?:#.*\n|\n)*?(?:# ?@title +(.+)|"""\s*(.+?)(?:"""|$))', re.MULTILINE)


class Outline(Struct, frozen=True):
    """Titles are plain text, in which a formula stays TeX."""

    language: str
    title: str
    tasks: dict[str, str]  # by Task.name; no two are alike
    tests: dict[str, str]  # by cell name, to stand under the task's title
    cells: dict[str, str]  # by cell name, or id if it has none, to stand alone

    def say(self, item: Note) -> str:
        """The note in the notebook's language, with titles for the cells that it names."""
        values = dict(item.values)
        for key in values.keys() & {"cell", "cells", "test"}:
            names = values[key].split(", ")
            values[key] = ", ".join(self._quoted(name) for name in names)
        return say(replace(item, values=values), self.language)

    def _quoted(self, name: str) -> str:
        if name not in self.cells:
            return name
        return translate("“{title}”", self.language, title=self.cells[name])


def of(notebook: Notebook) -> Outline:
    headings = [list(_headings(cell)) for cell in notebook.cells]
    title = notebook.name
    levels = [level for found in headings for level, _ in found]
    if levels[:1] == [1]:
        first = next(filter(None, headings))
        # Among others of its level, as in "Problem 1", it names a task too.
        _, title = first[0] if levels.count(1) > 1 else first.pop(0)

    trail: dict[int, str] = {}  # the headings in force, by level
    unused = False  # whether the innermost of them is yet to name anything
    paths: dict[str, list[str]] = {}
    tests: dict[str, str] = {}
    for cell, found in zip(notebook.cells, headings, strict=True):
        # A task cell's later headings belong to its statement.
        for level, text in found[:1] if cell.task else found:
            trail = {above: t for above, t in trail.items() if above < level} | {level: text}
            unused = True
        if cell.role is Role.TEST:
            heading = trail.popitem()[1] if unused and cell.task in paths else ""
            tests[cell.name] = _own_title(cell) or heading
        if cell.task:
            paths.setdefault(cell.task, [*trail.values()])
            unused = False
    tasks = _task_titles(paths, notebook.language)
    tests = {name: text or _plain_title(notebook, name) for name, text in tests.items()}
    return Outline(notebook.language, title, tasks, tests, _cell_titles(notebook, tasks, tests))


def _headings(cell: Cell) -> Iterator[tuple[int, str]]:
    if cell.type != "markdown" or cell.role is Role.ANSWER:
        return
    found = _HEADING.findall(markup.markdown_with_tex(cell.released))
    # Bold words name a task only where the cell has no real heading.
    for level, text, _, bold in [match for match in found if match[0]] or found[:1]:
        if words := _tidy(unescape(re.sub("<[^<>]*>", "", text or bold))):
            yield int(level or BOLD), words


def _tidy(text: str) -> str:
    text = " ".join(_WORTH.sub("", text).split()).rstrip(".: ")
    return text if len(text) <= LONGEST else text[: LONGEST - 1] + "…"


def _task_titles(paths: dict[str, list[str]], language: str) -> dict[str, str]:
    """The nearest heading; if tasks share it, with the one above it or else with a number."""
    titles = {}
    for number, (name, path) in enumerate(paths.items(), 1):
        if not path:
            titles[name] = translate("Task {number}", language, number=number)
        else:
            parents = {tuple(other[-2:]) for other in paths.values() if other[-1:] == path[-1:]}
            titles[name] = ": ".join(path[-2:]) if len(parents) > 1 else path[-1]
    counts, seen = Counter(titles.values()), Counter[str]()
    for name, text in titles.items():
        seen[text] += 1
        if counts[text] > 1:  # a bare number in brackets would be read as points
            titles[name] = translate(
                "{title}, part {number}", language, title=text, number=seen[text]
            )
    return titles


def _own_title(cell: Cell) -> str:
    """From Colab's `# @title` line or a docstring, which is how nbgrader's manual names a test."""
    match = _CELL_TITLE.match(cell.released)
    return _tidy(re.sub(r"\{.*\}\s*$", "", match[1]) if match[1] else match[2]) if match else ""


def _plain_title(notebook: Notebook, name: str) -> str:
    """Its number in the task, with the student's names that its visible part uses."""
    test = next(cell for cell in notebook.cells if cell.name == name)
    cells = [cell for cell in notebook.cells if cell.task == test.task]
    number = [cell for cell in cells if cell.role is Role.TEST].index(test) + 1
    title = translate("Test {number}", notebook.language, number=number)
    words = set(re.findall(r"\w+", test.released))
    used = [name for cell in cells for name in cell.defines if name in words]
    return f"{title}: {', '.join(used)}" if 0 < len(used) <= MOST_NAMES else title


def _cell_titles(
    notebook: Notebook, tasks: dict[str, str], tests: dict[str, str]
) -> dict[str, str]:
    """A cell outside any task goes by its first line."""
    titles = {}
    for cell in notebook.cells:
        if cell.role is Role.TEST and cell.task != cell.name:
            text = f"{tasks[cell.task]} · {tests[cell.name]}"
        elif cell.task:
            text = tasks[cell.task]
        else:
            line = cell.released.strip().partition("\n")[0]
            text = _own_title(cell) or _tidy(line.lstrip("# ")) or "…"
        titles[cell.name or cell.id] = text
    return titles
