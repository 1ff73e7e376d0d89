"""The errors that pass from one module to another."""

from nbjudge.model.notes import Note


class CannotRun(Exception):
    """A command cannot go on. The text says what happened and what to do about it."""


class CannotConfine(CannotRun):
    def __str__(self) -> str:
        return (
            f"This machine cannot confine students' code: {self.args[0]}. Grade on Linux 5.13 or "
            "newer with Landlock on and libseccomp installed, as in WSL 2 or a virtual machine "
            "with Ubuntu 22.04 or newer. A container uses its host's kernel, so it helps only if "
            "that has Landlock: `nbjudge doctor` tells. Or pass --unconfined to run their code "
            "with all your rights."
        )


class CannotGrade(Exception):
    """One submission gets no mark, for this cause."""

    def __init__(self, cause: Note) -> None:
        self.cause = cause


class OverBudget(Exception):
    """A job has used all the time that it was given."""


class CannotCross(Exception):
    """A value or an operation cannot pass between a student's process and the judge."""


class Broken(Exception):
    """The other process has gone, or has sent something that is not a message."""
