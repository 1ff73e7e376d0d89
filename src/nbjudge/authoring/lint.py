"""Mistakes in an assignment that would leak something or spoil a mark. Each names its place."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from nbgrader.preprocessors import ClearHiddenTests, ClearMarkScheme, ClearSolutions
from rapidfuzz.distance import OSA

from nbjudge.course.source import files, is_under_hidden, load_notebook, notebook_paths
from nbjudge.gradebook import releases
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.releases import Version
from nbjudge.model.assignment import File, Plan, Role
from nbjudge.notebook import syntax
from nbjudge.notebook.read import python_text, text_of
from nbjudge.notebook.template import module_cells, role_of
from nbjudge.settings import Course

_SOLUTIONS = (
    r"(?<![^\W\d_])(solutions?|solns?|answer.?keys?|hidden.?tests?|решени[еяй])(?![^\W\d_])"
)
# Data may be about solutions (solution_ph.csv), so there the word counts only at a name's end.
SOLUTION_NAME = re.compile(
    rf"{_SOLUTIONS}([\W\d_]*(/|(\.\w+)*$)|[^/]*\.(py|ipynb|md|txt|tex|pdf|html|docx?|zip)$)"
    r"|(^|/)(answers|ответы)\.",
    re.IGNORECASE,
)
# What editors and file managers add to the name of a backup or a second copy.
COPY_MARK = re.compile(
    r"^[.#]|^(copy of|копия) |(\.~\d+)?~$|#$|\.(bak|orig|old|save|sw[op])$|(?<=\.py)\.txt$"
    r"|( ?\(\d+\)|[ —-]{1,3}(copy|копия) ?\d*)+(?=\.\w+$)",
    re.IGNORECASE,
)
MOVE_IT = (
    "Move it out of the assignment's folder, rename it, or add it to c.CourseDirectory.ignore."
)
HOMES = {Role.ANSWER: "an answer cell", Role.TEST: "a test cell", Role.TASK: "a task cell"}
Markers = dict[Role, tuple[str, str]]


def markers(course: Course) -> Markers:
    solution, hidden, scheme = map(
        course.configured, (ClearSolutions, ClearHiddenTests, ClearMarkScheme)
    )
    return {
        Role.ANSWER: (solution.begin_solution_delimeter, solution.end_solution_delimeter),
        Role.TEST: (hidden.begin_test_delimeter, hidden.end_test_delimeter),
        Role.TASK: (scheme.begin_mark_scheme_delimeter, scheme.end_mark_scheme_delimeter),
    }


def in_source(course: Course, assignment: str) -> Iterator[str]:
    """Found before converting, since nbgrader's own errors do not say where."""
    marks = markers(course)
    kinds = {
        Role.ANSWER: ClearSolutions,
        Role.TEST: ClearHiddenTests,
        Role.TASK: ClearMarkScheme,
    }
    # A course may tell nbgrader to strip regions from any cell.
    strict = {role for role, kind in kinds.items() if course.configured(kind).enforce_metadata}
    for path in notebook_paths(course.layout.folder(course.layout.source, assignment)):
        cells = load_notebook(path)["cells"]
        stamps = [cell["metadata"].get("nbgrader", {}) for cell in cells]
        names = Counter(s.get("grade_id") for s in stamps if role_of(s) is not Role.OPEN)
        for number, (cell, stamp) in enumerate(zip(cells, stamps, strict=True), 1):
            source, role = text_of(cell["source"]), role_of(stamp)
            faults = [*_regions(source, stamp, marks, strict), *_misspelt(source, marks)]
            if role is not Role.OPEN and names.pop(stamp.get("grade_id"), 0) > 1:
                faults.append("another cell has the same id.")
            if role is Role.TEST and stamp.get("points"):
                faults += _always_true(source)
            yield from (f"{path.name}, cell {stamp.get('grade_id') or number}: {f}" for f in faults)
    for file in files(course, assignment, course.layout.source, ending=".py")[0]:
        if not is_under_hidden(file.path):
            yield from (f"{file.path}: {f}" for f in _misspelt(python_text(file.content), marks))


def _regions(
    source: str, stamp: Mapping[str, Any], marks: Markers, strict: set[Role]
) -> Iterator[str]:
    flags = {Role.ANSWER: "solution", Role.TEST: "grade", Role.TASK: "task"}
    for role, (begin, end) in marks.items():
        found = [
            begin if begin in line else end
            for line in source.split("\n")
            if begin in line or end in line
        ]
        if found != [begin, end] * (len(found) // 2):
            yield f"each `{begin}` needs one `{end}` after it."
        elif found and role in strict and not stamp.get(flags[role]):
            yield f"`{begin}` belongs in {HOMES[role]}. Move it, or change this cell's type."


def _misspelt(source: str, marks: Markers) -> Iterator[str]:
    """nbgrader passes over a pair of misspelt markers, and releases what is between them."""
    known = [marker for pair in marks.values() for marker in pair]
    lines = [
        line.strip()
        for line in source.split("\n")
        if len(line) <= 80 and not any(marker in line for marker in known)
        if line.lstrip().startswith(tuple("#=<%/")) or line.isupper()
    ]
    for begin, end in marks.values():
        begins = [line for line in lines if _resembles(line, begin)]
        # "# find solution" is close to an end marker, but is one only if a region needs closing.
        unclosed = source.count(begin) + len(begins) > source.count(end)
        ends = [line for line in lines if unclosed and _resembles(line, end)]
        for marker, found in ((begin, begins), (end, ends)):
            yield from (f"`{line}` looks like a misspelt `{marker}`." for line in found)


def _resembles(line: str, marker: str) -> bool:
    words, wanted = _letters(line), _letters(marker)
    variants = {words, words.replace("START", "BEGIN"), words.replace("STOP", "END")}
    return min(OSA.distance(variant, wanted) for variant in variants) <= len(wanted) // 5


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).upper()


def _always_true(source: str) -> Iterator[str]:
    tree = syntax.parse(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            yield f"the assert on line {node.lineno} cannot fail: its brackets make a tuple."


def in_files(course: Course, name: str, content: Version) -> Iterator[str]:
    """Leaks through modules and hidden files. Even nbgrader's own command must refuse these."""
    modules = {module.path for module in content.modules}
    secret = {PurePosixPath(path) for path in (*modules, *content.unreleased)}
    originals = {path.with_suffix(""): path for path in sorted(secret)} | {p: p for p in secret}
    marks = markers(course)
    yield from _kept_back_until_now(course, name, content)
    for file in content.given:
        path = PurePosixPath(file.path)
        plain = path.parent / COPY_MARK.sub("", path.name)
        if plain != path and (original := originals.get(plain)):
            yield (
                f"{path} looks like a copy of {original}, and would be given to students. {MOVE_IT}"
            )
        for role, (begin, _) in marks.items() if file.path in modules else ():
            if begin in python_text(file.content):
                yield f"{path}: `{begin}` does not work in a module. Move it to {HOMES[role]}."


def _kept_back_until_now(course: Course, name: str, content: Version) -> Iterator[str]:
    """A hidden checker with a solution region would be released as a module."""
    if not content.modules:
        return
    with reading(course) as connection:
        last = releases.load(connection, name)
    cells = (cell for notebook in content.describe() for cell in notebook.cells)
    shown = set().union(*(syntax.words(cell.released) for cell in cells))
    for module in content.modules:
        if last and module.path in last.unreleased and PurePosixPath(module.path).stem not in shown:
            yield (
                f"{module.path} was kept back until now. It has a solution region, so students "
                "would get it as a module. Remove its markers, or move it under hidden/. If "
                "students are to write it, name it in the notebook."
            )


def in_release(course: Course, content: Version, plan: Plan) -> Iterator[str]:
    """Looks at the very files that students would get."""
    known = [marker for pair in markers(course).values() for marker in pair]
    graded = {notebook.name for notebook in plan.assignment.notebooks}
    others = content.given
    for name, notebook in content.notebooks.items():
        if name not in graded:
            others.append(File(f"{name}.ipynb", notebook.released.encode()))
        for number, cell in enumerate(json.loads(notebook.released)["cells"], 1):
            title = cell["metadata"].get("nbgrader", {}).get("grade_id") or number
            where = f"{name}.ipynb, cell {title}"
            if cell.get("outputs"):
                yield f"{where}: its output is left in the student version."
            if any(marker in text_of(cell["source"]) for marker in known):
                yield f"{where}: a solution or hidden test is left in the student version."
    solutions = _solutions(plan)
    code = (cell.source for notebook in plan.assignment.notebooks for cell in notebook.cells)
    imported = {f"{name.replace('.', '/')}.py" for name in syntax.libraries(code)}
    for file in others:
        # Students may well be asked to write solution.py.
        is_theirs = file.path in imported and file in plan.stubs
        is_suspect = SOLUTION_NAME.search(file.path) and not is_theirs
        named = "is named like a solutions file" if is_suspect else ""
        if reason := named or _gives_away(file, known, solutions):
            yield f"{file.path} {reason}, and would be copied to students. {MOVE_IT}"


def _solutions(plan: Plan) -> dict[str, str]:
    """The shape of each function that students are to write for a test, and its cell or module."""
    solutions = {}
    for notebook in plan.assignment.notebooks:
        tested = set().union(*(syntax.reads(cell.source) for cell in notebook.graded))
        for cell in notebook.cells:
            stubs = set(map(syntax.shape, syntax.statements(cell.source)))
            for statement in syntax.statements(cell.reference):
                asked = isinstance(statement, ast.FunctionDef) and statement.name in tested
                if asked and syntax.shape(statement) not in stubs:
                    solutions[syntax.shape(statement)] = cell.name
    for module in module_cells(plan.files, plan.modules):
        stubs = set(map(syntax.shape, syntax.statements(module.source)))
        for statement in syntax.statements(module.reference):
            is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
            if is_definition and syntax.shape(statement) not in stubs:
                solutions[syntax.shape(statement)] = module.name
    return solutions


def _gives_away(file: File, known: list[str], solutions: Mapping[str, str]) -> str:
    if any(marker.encode() in file.content for marker in known):
        return "holds a solution or hidden test"
    code = [python_text(file.content)] if file.path.endswith(".py") else []
    if file.path.endswith(".ipynb"):
        code = [text_of(cell["source"]) for cell in json.loads(file.content)["cells"]]
    for statement in (statement for source in code for statement in syntax.statements(source)):
        if cell := solutions.get(syntax.shape(statement)):
            return f"holds the answer to {cell}"
    return ""
