"""Where a course keeps its files, and writes that an interruption cannot leave half done."""

import fnmatch
import glob
import os
import re
from pathlib import Path

from msgspec import Struct


class Layout(Struct, frozen=True):
    """nbgrader's CourseDirectory, for modules that do not import nbgrader."""

    root: Path
    structure: str = "{nbgrader_step}/{student_id}/{assignment_id}"
    source: str = "source"
    release: str = "release"
    submitted: str = "submitted"
    autograded: str = "autograded"
    feedback: str = "feedback"
    attempts: str = "attempts"  # ours: every attempt, as it came
    ignore: tuple[str, ...] = (".ipynb_checkpoints", "*.pyc", "__pycache__", "feedback")

    def folder(self, step: str, assignment: str, student: str = ".") -> Path:
        return self.root / self.structure.format(
            nbgrader_step=step, student_id=student, assignment_id=assignment
        )

    def students(self, step: str, assignment: str) -> list[str]:
        """Those who have a folder for the assignment at this step."""
        return _matches(self.folder(step, assignment, "\0"))

    def assignments(self, step: str, student: str = ".") -> list[str]:
        return _matches(self.folder(step, "\0", student))

    def chosen(self, step: str, assignments: str, students: str) -> list[tuple[str, str]]:
        """The (assignment, student) pairs at this step that nbgrader's two options pick."""
        known = sorted({*self.assignments(self.source), *self.assignments(self.release)})
        return [
            (assignment, student)
            for assignment in pick(known, assignments)
            for student in pick(self.students(step, assignment), students)
        ]

    def archive(self, assignment: str) -> Path:
        """The zip of what students get."""
        folder = self.folder(self.release, assignment)
        return folder.with_name(f"{folder.name}.zip")


def pick(names: list[str], wanted: str) -> list[str]:
    """`wanted` is a glob only if nothing has that very name. A bare `*` is always one."""
    if wanted in names and wanted != "*":
        return [wanted]
    return [name for name in fnmatch.filter(names, wanted) if not name.startswith(".")]


def _matches(template: Path) -> list[str]:
    """What stands for the NUL of `template` in the folders that exist."""
    parts = str(template).split("\0")
    pattern = re.compile("(.*)".join(map(re.escape, parts)), re.DOTALL)
    folders = filter(os.path.isdir, glob.iglob("*".join(map(glob.escape, parts))))
    return sorted(
        match[1] for match in map(pattern.fullmatch, folders) if match and is_text(match[1])
    )


def is_text(name: str) -> bool:
    """A file name in another encoding arrives with surrogates, which no gradebook can hold."""
    return not re.search("[\ud800-\udfff]", name)


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    draft.unlink(missing_ok=True)
    try:
        draft.write_bytes(content)
        if mode is not None:
            draft.chmod(mode)
        if os.name == "nt" and path.exists():
            path.chmod(0o644)  # Windows will not replace a read-only file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
