"""From a student's files to a job. Notebooks are recognised by content, whatever their names."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from nbjudge.model.assignment import MB, Assignment, File, Notebook, Plan, Role
from nbjudge.model.notes import Note, note
from nbjudge.model.work import Contents, Job, Work
from nbjudge.notebook.read import NotebookFile, Unreadable, read_notebook
from nbjudge.submission import misplaced, modules
from nbjudge.submission.answers import Answers
from nbjudge.submission.archives import is_notebook, is_zip
from nbjudge.submission.beside import files_beside, without_folders, zipped_with_modules
from nbjudge.submission.files import MOST_NAMED, other_answers, replaced, unzip
from nbjudge.submission.matching import Matching, likeness
from nbjudge.submission.own_files import is_released, own_files
from nbjudge.submission.repair import repair

MOST_CANDIDATES = 50  # files that are opened
# Shares of a file's cells that read as the instructor's do.
SAME = 0.9
SIMILAR = 0.5
DOUBTFUL = 1 / 3


class Submission(Struct, frozen=True):
    job: Job
    notes: tuple[Note, ...] = ()
    problem: Note | None = None  # why nothing can be graded
    handed_in: dict[str, NotebookFile] = {}  # the file of each work, by notebook name
    own_files: tuple[File, ...] = ()  # those of the job's that set this work apart

    def as_json(self) -> dict[str, str]:
        """By notebook: each entry, with what its cell showed when it was handed in."""
        found = {}
        for work in self.job.works:
            cells = self.handed_in[work.notebook].cells
            pairs = [
                (to_builtins(entry), [] if entry.origin is None else cells[entry.origin].outputs)
                for entry in work.entries
            ]
            found[work.notebook] = json.dumps(pairs)
        return found

    def content(self) -> str:
        """A digest of all that is graded. Outputs, metadata and the notebook's name are not."""
        works = [
            (work.notebook, [(e.slot, e.type, e.source, e.attachments) for e in work.entries])
            for work in self.job.works
        ]
        digest = hashlib.sha256(ascii(works).encode())
        for file in sorted(self.own_files, key=lambda file: file.path):
            digest.update(ascii((file.path, len(file.content))).encode() + file.content)
        return digest.hexdigest()[:32]

    def is_untouched(self, plan: Plan) -> bool:
        """Whether it holds nothing but the release."""
        notebooks = {notebook.name: notebook for notebook in plan.assignment.notebooks}
        answers = (Answers(notebooks[work.notebook], work) for work in self.job.works)
        is_answered = any(each.edited or each.own for each in answers)
        notes = (item for work in self.job.works for item in (*self.notes, *work.notes))
        has_own_file = not all(is_released(file, plan) for file in self.own_files)
        return not (is_answered or has_own_file or any(item.flag for item in notes))


class Candidate:
    """A file, tried as one of the assignment's notebooks."""

    def __init__(self, path: str, file: NotebookFile, notebook: Notebook) -> None:
        self.path = path
        self.file = file
        self.notebook = notebook
        self.matching = Matching(notebook, file)
        self.has_its_name = PurePosixPath(path).name == f"{notebook.name}.ipynb"
        alike = [
            likeness(file.cells[index].source, notebook.cells[slot]) > 0
            for index, slot in self.matching.slot_of.items()
            if notebook.cells[slot].role is not Role.ANSWER
        ]
        self.share_alike = sum(alike) / len(alike) if alike else 1

    def fits(self, assignment: str) -> bool:
        found = [self.notebook.cells[slot] for slot in self.matching.sure]
        # Headers and set-up cells prove nothing, as many assignments share them.
        has_tasks = any(cell.role not in (Role.OPEN, Role.LOCKED) for cell in found)
        # Written answers with no metadata leave only the questions to go by.
        questions = sum(cell.role is not Role.ANSWER for cell in self.notebook.cells)
        has_questions = questions > 0 and len(found) > SAME * questions
        names_another = self.file.assignment not in ("", assignment)
        if not (has_tasks or has_questions) or (names_another and self.share_alike < SAME):
            return False
        names = {cell.name for cell in self.notebook.cells}
        foreign = sum(
            bool(cell.name) and cell.name not in names and index not in self.matching.slot_of
            for index, cell in enumerate(self.file.cells)
        )
        mostly_ours = foreign <= sum(bool(cell.name) for cell in found)
        # An earlier release may hold many cells that have since been removed.
        may_be_earlier = self.matching.has_names and self.has_its_name
        return mostly_ours or (may_be_earlier and self.share_alike > SIMILAR)

    def rank(self) -> tuple[bool, int, bool]:
        """Of the notebooks that one file fits, it is taken as the highest."""
        is_evident = self.has_its_name and self.share_alike > SAME
        return is_evident, len(self.matching.sure), self.has_its_name


def prepare(contents: Contents, plan: Plan) -> Submission:
    notebooks = plan.assignment.notebooks
    files, notes = contents.files, list(contents.notes)
    candidates, refusals = _recognise(files, plan)
    if len(candidates) < len(notebooks):
        inside = unzip(contents, plan.limits)
        if inside.files or inside.notes:
            files, notes = files + inside.files, notes + inside.notes
            candidates, refusals = _recognise(files, plan)
    if not candidates:
        return _not_graded(refusals + notes, files, plan)

    chosen = [_choose(candidates[each.name]) for each in notebooks if each.name in candidates]
    if len(chosen) < len(notebooks):
        notes += refusals
    else:  # a file that could not be used may be a later version of one that was graded
        notes += [replace(each, flag=True) for each in refusals if _is_about_notebook(each, plan)]
    folder = PurePosixPath(chosen[0][0].path).parent
    found, about_modules = modules.find(files, plan, folder)
    moved, about_moved = without_folders(files, folder, plan)
    moved += zipped_with_modules(files, found, folder, plan)
    beside, left_out = files_beside([*moved, *files], folder, plan)
    beside = list({file.path: file for file in (*beside, *found)}.values())
    notes += [*left_out, *about_moved, *replaced(beside, plan), *about_modules]
    for candidate, work in chosen:
        notes += misplaced.in_files(candidate.notebook, work, beside)
    in_modules = modules.digest(found, plan)
    job = Job(tuple(replace(work, modules=in_modules) for _, work in chosen), tuple(beside))
    handed_in = {work.notebook: candidate.file for candidate, work in chosen}
    return Submission(job, tuple(notes), handed_in=handed_in, own_files=own_files(job, plan))


def _recognise(files: Sequence[File], plan: Plan) -> tuple[dict[str, list[Candidate]], list[Note]]:
    """The candidates for each notebook, and why each other notebook file was refused."""
    candidates, refusals = defaultdict(list), []
    possible = [file for file in files if _may_be_notebook(file, plan)]
    possible.sort(key=lambda file: (file.path.count("/"), len(file.path)))
    for file in possible[:MOST_CANDIDATES]:
        try:
            best = _best_fit(file, plan.assignment)
            if best and best.file.assignment in plan.other_assignments:
                other = best.file.assignment
                cause = note("{file} is the notebook of {other}.", file=file.path, other=other)
                raise Unreadable(cause)
        except Unreadable as error:
            refusals += [error.cause] if is_notebook(file.path) else []
            continue
        if best:
            candidates[best.notebook.name].append(best)
        elif PurePosixPath(file.path).stem not in plan.assignment.ungraded:
            refusals.append(note("{file} holds no task of this assignment.", file=file.path))
    return dict(candidates), refusals


def _may_be_notebook(file: File, plan: Plan) -> bool:
    if is_notebook(file.path):
        return True
    is_small = len(file.content) <= plan.limits.notebook_mb * MB
    return is_small and b"{" in file.content[:8] and b'"cell_type"' in file.content


def _best_fit(file: File, assignment: Assignment) -> Candidate | None:
    read = read_notebook(file.content, file.path)
    tried = (Candidate(file.path, read, notebook) for notebook in assignment.notebooks)
    return max((c for c in tried if c.fits(assignment.name)), key=Candidate.rank, default=None)


def _not_graded(causes: Sequence[Note], files: Sequence[File], plan: Plan) -> Submission:
    """The cause that is about the expected file is the problem, and a few others are notes."""
    if causes:
        causes = sorted(causes, key=lambda cause: not _is_about_notebook(cause, plan))
        problem, *others = (replace(cause, flag=False) for cause in causes[:MOST_NAMED])
        return Submission(Job(()), tuple(others), problem)
    if files:
        names = ", ".join(file.path for file in files[:MOST_NAMED])
        wanted = ", ".join(f"{notebook.name}.ipynb" for notebook in plan.assignment.notebooks)
        problem = note(
            "{files} arrived, but the notebook with the tasks did not. Hand in {notebooks}.",
            files=names,
            notebooks=wanted,
        )
    else:
        problem = note("The submission holds no files.")
    return Submission(Job(()), problem=problem)


def _is_about_notebook(cause: Note, plan: Plan) -> bool:
    return any(each.name in cause.values.get("file", "") for each in plan.assignment.notebooks)


def _choose(candidates: Sequence[Candidate]) -> tuple[Candidate, Work]:
    """Of several files, the one with most answers; then by the right name; then the topmost."""
    works = {each: repair(each.notebook, each.file, each.matching) for each in candidates}
    texts = {each: _student_text(each.notebook, work) for each, work in works.items()}
    best = max(
        candidates,
        key=lambda each: (len(texts[each]), each.has_its_name, -each.path.count("/"), each.path),
    )
    rivals = [each.path for each in candidates if texts[each].items() - texts[best].items()]
    file, notes = best.path, []
    folders = PurePosixPath(file).parts[:-1]
    is_at_the_top = all(map(is_zip, folders))  # as in the zip that a desk makes
    if rivals:
        notes.append(other_answers(file, rivals))
    elif not (best.has_its_name and is_at_the_top):
        notes.append(note("{file} was taken as {name}.ipynb.", file=file, name=best.notebook.name))
    if best.share_alike < DOUBTFUL and len(best.matching.sure) > 3:
        notes.append(
            note("{file} may be another assignment: its text differs.", file=file, flag=True)
        )
    return best, replace(works[best], notes=(*notes, *works[best].notes))


def _student_text(notebook: Notebook, work: Work) -> dict[str, str]:
    """By answer, with all that they have written elsewhere under ""."""
    answers = Answers(notebook, work)
    cells = {name: [index] for name, index in answers.edited.items()}
    cells |= {"": answers.own} if answers.own else {}
    return {
        name: "".join((work.entries[index].source or "").strip() for index in indexes)
        for name, indexes in cells.items()
    }
