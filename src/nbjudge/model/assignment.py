"""What the instructor wrote, and the settings under which it is graded."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

MB = 1 << 20
GIVEN_TIME = 10**18  # in nanoseconds: a run gets its files with this time, so any write changes it


class Limits(Struct, frozen=True):
    seconds: float | None = 30  # CPU time of one cell
    memory_mb: int = 2048
    output_mb: float = 1  # text of one cell
    processes: int = 64
    scratch_mb: int = 256
    notebook_mb: int = 50
    archive_mb: int = 5120  # unpacked
    archive_entries: int = 200_000


class Role(StrEnum):
    OPEN = "open"  # prose or an example, which the student may change
    LOCKED = "locked"
    ANSWER = "answer"  # marked by hand if it has points, otherwise by its tests
    TEST = "test"
    TASK = "task"  # nbgrader's task cell: a locked statement, marked by hand


class Cell(Struct, frozen=True):
    id: str
    type: str  # code, markdown or raw
    role: Role
    source: str  # as graded: a test with its hidden part, an answer's stub
    released: str  # as students got it
    name: str = ""  # nbgrader's grade_id
    points: float | None = None
    bonus: bool = False
    task: str = ""  # the name of the answer or task cell that this cell belongs to
    defines: tuple[str, ...] = ()  # the names that the reference answer or its stub binds
    metadata: dict[str, Any] = {}
    attachments: dict[str, Any] = {}
    reference: str = ""  # an answer as the instructor wrote it; never shown to a student


class Notebook(Struct, frozen=True):
    name: str  # without .ipynb
    cells: tuple[Cell, ...]
    isolated: bool | None = None  # True: refuse an unprotected test; False: judge none
    language: str = "en"
    metadata: dict[str, Any] = {}

    @property
    def graded(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.points is not None]


class Task(Struct, frozen=True):
    """An answer with its tests: one column of the marks table."""

    label: str  # the name, with the notebook's in front where there are several
    notebook: str
    name: str
    maximum: float  # without bonus points
    bonus: float


class Assignment(Struct, frozen=True):
    name: str
    notebooks: tuple[Notebook, ...]  # only those with a graded cell
    ungraded: tuple[str, ...] = ()  # the names of the others

    @property
    def tasks(self) -> list[Task]:
        tasks = []
        for notebook in self.notebooks:
            for name in dict.fromkeys(cell.task for cell in notebook.graded):
                cells = [cell for cell in notebook.graded if cell.task == name]
                label = name if len(self.notebooks) == 1 else f"{notebook.name}/{name}"
                maximum = sum(cell.points or 0 for cell in cells if not cell.bonus)
                bonus = sum(cell.points or 0 for cell in cells if cell.bonus)
                tasks.append(Task(label, notebook.name, name, maximum, bonus))
        return tasks

    @property
    def maximum(self) -> float:
        return sum(task.maximum for task in self.tasks)

    @property
    def bonus(self) -> float:
        return sum(task.bonus for task in self.tasks)


class File(Struct, frozen=True):
    """A data file or helper module that lies beside the notebooks."""

    path: str  # relative, with forward slashes
    content: bytes
    executable: bool = False


class Plan(Struct, frozen=True):
    """All that a worker needs, besides a job, to grade."""

    assignment: Assignment
    files: tuple[File, ...] = ()  # the instructor's
    editable: tuple[str, ...] = ()  # those of them that a student's version replaces
    unreleased: tuple[str, ...] = ()  # those that students were not given
    hidden: tuple[str, ...] = ()  # those that only the judge may read
    imports: tuple[str, ...] = ()  # loaded once, before the fork
    limits: Limits = Limits()
    confined: bool = True
    network: bool = False
    data_folders: dict[str, str] = {}  # path from the working folder -> the real folder
    secret_folders: tuple[str, ...] = ()  # closed even if they lie in a system folder
    environment: dict[str, str] = {}
    ignored_stderr: str = ""  # nbgrader's IgnorePattern
    pictures: bool = False  # draw figures even where no one is expected to look at them
    max_lines: int = 1000  # nbgrader's LimitOutput; -1 for no limit
    other_assignments: tuple[str, ...] = ()  # a notebook of one of these is refused
    # The editable .py files with the instructor's solutions, which no student may see. In `files`,
    # each has the stub that students were given.
    modules: tuple[File, ...] = ()

    @property
    def stubs(self) -> list[File]:
        paths = {module.path for module in self.modules}
        return [file for file in self.files if file.path in paths]

    def files_with(self, handed_in: Sequence[File]) -> list[File]:
        """What lies beside a submission's notebooks. It never includes a hidden file."""
        files = {file.path: file for file in (*handed_in, *self.files)}
        files |= {file.path: file for file in handed_in if file.path in self.editable}
        return [file for file in files.values() if file.path not in self.hidden]
