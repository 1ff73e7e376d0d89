"""The code that each student or team handed in, and the code that they were given."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from nbjudge.model.assignment import Plan, Role
from nbjudge.notebook import outline
from nbjudge.notebook.read import python_text
from nbjudge.submission import files
from nbjudge.submission.answers import Answers
from nbjudge.submission.recognise import prepare

OTHER_CELLS = "Other cells"
LONGEST = 100_000  # characters of one part; the rest is pasted data
Parts = dict[str, str]  # code, by the name of its answer or module


class Author(Struct, frozen=True):
    id: str
    team: str  # two authors of one team are never a pair; whoever works alone is their own team
    name: str = ""
    folder: Path | None = None  # None for earlier work

    @property
    def is_earlier(self) -> bool:
        return self.folder is None


def handed_in(folder: Path, plan: Plan, ignore: tuple[str, ...]) -> Parts | None:
    """The code that grading would run. None if the files hold no notebook of the assignment."""
    job = prepare(files.collect(folder, plan, ignore), plan).job
    if not job.works:
        return None
    notebooks = {notebook.name: notebook for notebook in plan.assignment.notebooks}
    found = []
    for work in job.works:
        answers = Answers(notebooks[work.notebook], work)
        prefix = f"{work.notebook}/" if len(notebooks) > 1 else ""
        for name, index in (*answers.edited.items(), *((OTHER_CELLS, i) for i in answers.own)):
            if (entry := work.entries[index]).type == "code":
                found.append((prefix + name, entry.source or ""))
    # A folder of other scripts is most likely a library, which two students may both have added.
    scripts = (f for f in job.files if f.path in plan.editable or "/" not in f.path)
    found += [(f.path, python_text(f.content)) for f in scripts if f.path.endswith(".py")]
    return joined(found)


def titles(plan: Plan) -> dict[str, str]:
    """What a grader calls each answer. An id such as cell-3f2a91 tells them nothing."""
    notebooks = plan.assignment.notebooks
    return {
        prefix + name: prefix + title
        for notebook in notebooks
        for prefix in [f"{notebook.name}/" if len(notebooks) > 1 else ""]
        for name, title in outline.of(notebook).tasks.items()
    }


def joined(pieces: Iterable[tuple[str, str]]) -> Parts:
    found = defaultdict(list)
    for title, code in pieces:
        found[title].append(code.strip("\n"))
    return {title: "\n\n".join(codes)[:LONGEST] for title, codes in found.items()}


def given(plan: Plan) -> Parts:
    """The code that every student got."""
    notebooks, found = plan.assignment.notebooks, []
    for notebook in notebooks:
        prefix = f"{notebook.name}/" if len(notebooks) > 1 else ""
        for cell in notebook.cells:
            title = prefix + cell.name if cell.role is Role.ANSWER else OTHER_CELLS
            if cell.type == "code":
                found.append((title, cell.released))
            else:
                found += [("", example) for example in cell.released.split("```")[1::2]]
    scripts = (f for f in plan.files if f.path.endswith(".py") and f.path not in plan.unreleased)
    return joined([*found, *((file.path, python_text(file.content)) for file in scripts)])
