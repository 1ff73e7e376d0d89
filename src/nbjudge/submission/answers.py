"""Which answers a student has written, and in which cells."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.model.work import Work
from nbjudge.notebook import syntax
from nbjudge.submission import sections, stubs
from nbjudge.submission.text import is_edited, may_be_work


def written(notebook: Notebook, work: Work) -> dict[str, tuple[int, ...]]:
    """For each answer or task cell that has been answered, the entries that hold the answer."""
    answers = Answers(notebook, work)
    return {cell.name: found for cell in answers.cells if (found := answers.holding(cell))}


def leftovers(notebook: Notebook, work: Work) -> frozenset[tuple[int, int]]:
    """The entry and line of each `raise NotImplementedError()` left in a written answer."""
    answers = Answers(notebook, work)
    return frozenset(
        (index, line)
        for cell in answers.cells
        for index in answers.holding(cell)
        if (entry := work.entries[index]).type == "code"
        for line in stubs.leftover_lines(entry.code or entry.source or "", cell.source)
    )


def digests(notebook: Notebook, work: Work) -> dict[str, str]:
    """Tells a regrade whether an answer that a person has marked is still the same.

    The digest is "" where there is surely no response. Gradebooks store these, so a change to
    how they are made puts marked answers back on the list, when they are handed in again.
    """
    answers = Answers(notebook, work)
    return {cell.name: answers.digest(cell) for cell in answers.cells}


class Answers:
    """Cells of the work are given by their indexes in `Work.entries`."""

    def __init__(self, notebook: Notebook, work: Work) -> None:
        self._notebook = notebook
        self._work = work
        self.cells = [cell for cell in notebook.cells if cell.role in (Role.ANSWER, Role.TASK)]
        self.edited: dict[str, int] = {}  # the answer cells that differ from their stubs, by name
        self.own: list[int] = []  # the student's own cells, and open cells that they have edited
        self._present = set()
        for index, entry in enumerate(work.entries):
            if entry.source is None and not entry.attachments:
                continue
            cell, text = entry.cell_in(notebook), entry.source or ""
            edited = entry.attachments or is_edited(text, cell.source if cell else "")
            if cell and cell.role is Role.ANSWER:
                self._present.add(cell.name)
                if edited:
                    self.edited[cell.name] = index
            elif edited and (not cell or entry.attachments or may_be_work(text, cell)):
                self.own.append(index)

    def holding(self, cell: Cell) -> tuple[int, ...]:
        """The cells that hold this answer; none if it is not written."""
        found = self._defining(cell, self.own) | self._defining(cell, self.edited.values())
        index = self.edited.get(cell.name)
        is_manual = cell.points is not None or cell.type != "code"
        if index is not None and (is_manual or not stubs.is_stub(self._code(index), cell.source)):
            found.add(index)
        if is_manual and self.own:
            found.update(self.sections.beside.get(cell.name, ()))
            found.update(() if found else self.sections.further.get(cell.name, ()))
        return tuple(sorted(found))

    def digest(self, cell: Cell) -> str:
        """A mark for code or for a task may be about the modules, so they are part of it."""
        in_notebook = self._digest_in_notebook(cell)
        is_prose = cell.role is Role.ANSWER and cell.type != "code"
        is_blank = cell.points is not None and not in_notebook
        if not self._work.modules or is_prose or is_blank:
            return in_notebook
        return _digest([in_notebook, self._work.modules])

    def _digest_in_notebook(self, cell: Cell) -> str:
        entries = self._work.entries
        if cell.points is not None and cell.name not in self._present:
            # With no answer cell to go by, the answer may be anything that they have added.
            cells = ((entry.source, entry.cell_in(self._notebook)) for entry in entries)
            added = [text for text, given in cells if not (given and given.name)]
            pictures = (entries[index].attachments for index in self.own)
            return _digest([*added, *map(repr, filter(None, pictures))])
        found = {self.edited[cell.name]} if cell.name in self.edited else set()
        if self.own or not found:
            found = self._with_helpers(cell, found.union(self.holding(cell)))
        parts = [(entries[i].source, repr(entries[i].attachments)) for i in sorted(found)]
        return _digest(text for part in parts for text in part) if parts else ""

    @cached_property
    def sections(self) -> sections.Sections:
        return sections.split(self._notebook, self._work, self.own)

    def names(self, cell: Cell) -> set[str]:
        """What the answer is asked to define, without the reference's passing variables."""
        return set(cell.defines).intersection(self._public_names) or set(cell.defines)

    @cached_property
    def _public_names(self) -> frozenset[str]:
        return _names_in(tuple(cell.source for cell in self._notebook.cells if cell.type == "code"))

    def defined_by(self, index: int, cell: Cell) -> set[str]:
        """The answer's names that this cell sets otherwise than the stub does."""
        code = self._code(index)
        if not any(name in code for name in cell.defines):
            return set()
        given = self._work.entries[index].cell_in(self._notebook)
        names = self.names(cell)
        if given and given is not cell:  # another cell may have a use of its own for the name
            names -= {*given.defines, *syntax.binds(given.source)}
            if cell.points is not None:  # with no test to ask for `x`, any answer may use it
                names &= syntax.binds(cell.source)
        return names.intersection(stubs.filled_in(code, cell.source)) if names else names

    def _defining(self, cell: Cell, indexes: Iterable[int]) -> set[int]:
        return {index for index in indexes if self.defined_by(index, cell)}

    def _code(self, index: int) -> str:
        entry = self._work.entries[index]
        if entry.type != "code":
            return ""
        return (entry.source or "") if entry.code is None else entry.code

    def _with_helpers(self, cell: Cell, found: set[int]) -> set[int]:
        """Adds the own cells that set or change anything that the answer uses."""
        if not self._setters:
            return found
        pending = self.names(cell).union(*(syntax.reads(self._code(index)) for index in found))
        seen = set()
        while pending:
            seen.add(name := pending.pop())
            for index in self._setters.get(name, set()) - found:
                found.add(index)
                pending |= syntax.reads(self._code(index)) - seen
        return found

    @cached_property
    def _setters(self) -> dict[str, set[int]]:
        setters = defaultdict(set)
        for index in self.own:
            for statement in syntax.statements(self._code(index)):
                for name in syntax.changed_by(statement):
                    setters[name].add(index)
        return setters


@lru_cache(maxsize=64)
def _names_in(sources: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for code in sources for name in syntax.reads(code) | syntax.binds(code))


def _digest(texts: Iterable[str | None]) -> str:
    return hashlib.sha256("\0".join(filter(None, texts)).encode()).hexdigest()[:16]
