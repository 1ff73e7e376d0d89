"""Which of the instructor's cells each of a student's cells is.

A slot is an index in the instructor's `Notebook.cells`. An index is one in the student's file.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from rapidfuzz.fuzz import ratio

from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.notebook import syntax
from nbjudge.notebook.read import NotebookFile
from nbjudge.submission.text import is_edited

ALIKE = 75  # per cent
SENTENCE = 20  # characters; a shorter text may recur by chance
COMPARED = 4000  # characters; more would only cost time


def likeness(text: str, cell: Cell) -> float:
    """In per cent, or 0 if the text is not like the cell's."""
    if text == cell.released:
        return 100
    if cell.type == "markdown" and len(cell.released) >= SENTENCE and cell.released in text:
        return ALIKE  # a question, with an answer of any length typed under it
    return ratio(text[:COMPARED], cell.released[:COMPARED], score_cutoff=ALIKE)


class Matching:
    """Tries the surest sign first. Each later one sees only what is still unmatched."""

    def __init__(self, notebook: Notebook, file: NotebookFile) -> None:
        self._slots = notebook.cells
        self._cells = file.cells
        self._given = file.given
        self.slot_of: dict[int, int] = {}  # by index; several cells may be copies of one slot
        self._by_name()
        self.has_names = bool(self.slot_of)
        self._by_text()
        self._by_id()
        self._by_likeness()
        self._move_reused_copies()
        self._by_definitions()
        self.sure = set(self.slot_of.values())  # the slots matched by more than their place
        self._by_place()

    def copies(self) -> dict[int, list[int]]:
        """The indexes of each matched slot, in the file's order."""
        found = defaultdict(list)
        for index, slot in sorted(self.slot_of.items()):
            found[slot].append(index)
        return dict(found)

    def _free_cells(self) -> list[int]:
        return [index for index in range(len(self._cells)) if index not in self.slot_of]

    def _free_slots(self) -> list[int]:
        taken = set(self.slot_of.values())
        return [slot for slot in range(len(self._slots)) if slot not in taken]

    def _shared_names(self, index: int, names: Sequence[str]) -> set[str]:
        cell = self._cells[index]
        is_mentioned = cell.type == "code" and any(name in cell.source for name in names)
        return set(names) & syntax.binds(cell.source) if is_mentioned else set()

    def _by_name(self) -> None:
        slots = {cell.name: slot for slot, cell in enumerate(self._slots) if cell.name}
        for index, cell in enumerate(self._cells):
            if cell.name in slots:
                self.slot_of[index] = slots[cell.name]

    def _by_text(self) -> None:
        """Stubs often read the same. Then the id decides, or else the instructor's order."""
        slots_by_text = defaultdict(list)
        for slot in self._free_slots():
            slots_by_text[self._slots[slot].released.strip()].append(slot)
        previous = -1
        for index, cell in enumerate(self._cells):
            text = cell.source.strip()
            if index not in self.slot_of and (same := slots_by_text.get(text)):
                choices = [slot for slot in same if self._slots[slot].id == cell.id]
                if text and not choices:  # only its id can tell one empty cell from another
                    choices = [slot for slot in same if slot > previous] or same
                if choices:
                    self.slot_of[index] = choices[0]
                    same.remove(choices[0])
            previous = self.slot_of.get(index, previous)

    def _by_id(self) -> None:
        slots = {self._slots[slot].id: slot for slot in self._free_slots()}
        for index in self._free_cells():
            id = self._cells[index].id
            if id in slots and not id.isdigit():  # nbstripout numbers the cells afresh
                self.slot_of[index] = slots[id]

    def _by_likeness(self) -> None:
        free = self._free_slots()
        wanted = [name for slot in free for name in self._slots[slot].defines]
        slots = [slot for slot in free if self._may_be_edited(self._slots[slot])]
        pairs = [
            (-percent, slot, index)
            for index in (self._free_cells() if slots else ())
            for slot in slots
            if self._cells[index].type == self._slots[slot].type
            and (percent := likeness(self._cells[index].source, self._slots[slot]))
        ]
        taken = set()
        for _, slot, index in sorted(pairs):
            if slot in taken or index in self.slot_of:
                continue
            # The answer `n = 86400` is much like its test, `assert n == 86400`.
            answered = self._shared_names(index, wanted)
            if not answered or answered <= syntax.binds(self._slots[slot].released):
                taken.add(slot)
                self.slot_of[index] = slot

    def _may_be_edited(self, cell: Cell) -> bool:
        added_since = bool(cell.name and self._given) and cell.name not in self._given
        return cell.role is not Role.ANSWER and not added_since

    def _move_reused_copies(self) -> None:
        """A copy of one answer's cell keeps its name, even when it is used to answer another."""
        copies = self.copies()
        single = sorted(found[0] for found in copies.values() if len(found) == 1)
        for slot, found in copies.items():
            cell = self._slots[slot]
            if len(found) == 1 or cell.role is not Role.ANSWER:
                continue
            reused = [
                (index, place)
                for index, place in self._places(slot, found, single)
                if self._is_reused(index, cell, place, found)
            ]
            if len(reused) == len(found):
                del reused[0]  # one copy has to stay
            for index, place in reused:
                del self.slot_of[index]
                if place is None or place in self.slot_of.values():
                    continue
                other = self._slots[place]
                if other.role is Role.ANSWER and not other.defines:  # else its names will tell
                    self.slot_of[index] = place

    def _places(
        self, slot: int, copies: list[int], single: list[int]
    ) -> Iterator[tuple[int, int | None]]:
        """For each copy, the answer or task in whose place it stands, if any.

        `single` lists the cells that are the only match of their slots, and so mark the places.
        """
        marks = [-1, *(self.slot_of[index] for index in single), len(self._slots)]
        questions = [at for at, c in enumerate(self._slots) if c.role in (Role.ANSWER, Role.TASK)]
        vacant = {slot, *self._free_slots()}
        for gap, group in groupby(copies, key=lambda index: bisect(single, index)):
            together, above, below = list(group), marks[gap], marks[gap + 1]
            between = [at for at in questions if above < at < below and at in vacant]
            if len(between) == len(together):
                yield from zip(together, between, strict=True)
            else:
                nearest = [slot] if slot in between else between
                nearest += [at for at in questions if at >= above]
                yield from ((index, nearest[0] if nearest else None) for index in together)

    def _is_reused(self, index: int, cell: Cell, place: int | None, copies: list[int]) -> bool:
        source = self._cells[index].source
        if not is_edited(source, cell.released):
            return False
        other = None if place is None or self._slots[place] is cell else self._slots[place]
        if not self._shared_names(index, cell.defines):
            answer_names = [name for each in self._slots for name in each.defines]
            answers_another = cell.defines and self._shared_names(index, answer_names)
            return bool(other or answers_another)
        is_twin = any(self._cells[twin].source == source for twin in copies if twin != index)
        return bool(other and not is_twin and self._shared_names(index, other.defines))

    def _by_definitions(self) -> None:
        """An answer is the cell that defines most of what the reference answer does."""
        for slot in self._free_slots():
            names = self._slots[slot].defines
            cells = self._free_cells() if names else []
            shared = {index: len(self._shared_names(index, names)) for index in cells}
            if any(shared.values()):
                self.slot_of[max(shared, key=shared.__getitem__)] = slot

    def _by_place(self) -> None:
        """What stands between two matched cells is what stood between them in the release."""
        index_of = {slot: index for index, slot in self.slot_of.items()}
        index_of |= {-1: -1, len(self._slots): len(self._cells)}
        for above, below in pairwise(sorted(index_of)):
            slots = range(above + 1, below)
            editable = all(self._slots[slot].role in (Role.ANSWER, Role.OPEN) for slot in slots)
            if not slots or not editable:
                continue
            types = [self._slots[slot].type for slot in slots]
            between = [
                index
                for index in range(index_of[above] + 1, index_of[below])
                if index not in self.slot_of
                and self._cells[index].type in types
                and self._cells[index].source.strip()
            ]
            if [self._cells[index].type for index in between] != types:
                continue
            for index, slot in zip(between, slots, strict=True):
                # Other text in the place of deleted prose may well answer the question above.
                if self._slots[slot].role is Role.ANSWER or self._slots[slot].type == "code":
                    self.slot_of[index] = slot
