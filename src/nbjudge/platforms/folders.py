"""Plain files and folders: `ann.ipynb`, `ann/…` or `ann/conv/…`, perhaps in a folder a group."""

import re
from collections import Counter, defaultdict

from nbjudge.platforms.identity import FILE, Claim, words
from nbjudge.platforms.names import Parts, file_names
from nbjudge.platforms.parcels import Context, Files, Parcel, is_about_the_class, stem
from nbjudge.platforms.remarks import some
from nbjudge.submission.archives import is_notebook, is_zip
from nbjudge.submission.files import STAMP

_WRAPPERS = ("submissions", "submitted")
_SCRIPT = re.compile(r"\.py(\.txt)?$", re.IGNORECASE)
_COPY = re.compile(  # as in `Ann (2)`, `ann_v2` and `ann - Copy`
    r"( ?\(\d+\)|[ _-]+(v\d+|copy ?\d*|final|fixed|new|копия))+$", re.IGNORECASE
)


def read(files: Files, context: Context) -> list[Parcel]:
    found: dict[str, Files] = defaultdict(list)
    loose: dict[str, Files] = defaultdict(list)
    elsewhere: set[str] = set()
    for parts, member in _ungrouped(_unwrapped(files, context), context):
        if len(parts) == 1:
            loose[stem(parts[0])].append((parts, member))
        elif len(parts) > 2 and parts[1] in context.other_assignments:
            elsewhere.add(parts[1])
        else:
            found[parts[0]].append((parts[1:], member))
    for student, own in found.items():
        inner = [(p[1:], member) for p, member in own if p[0] == context.assignment and p[1:]]
        if len(inner) == len(own) or (STAMP,) in dict(inner):
            found[student] = inner
            elsewhere |= {p[0] for p, _ in own if p[0] != context.assignment}
    if context.modules:
        _join_modules(loose, set(found), context)
    for student, own in loose.items():
        found[student] = _with_loose(found[student], own, context.graded)
    context.note_others(elsewhere)
    _warn_of_copies(set(found), context)
    return [Parcel(Claim(FILE, name), file_names(own)) for name, own in sorted(found.items())]


def _join_modules(loose: dict[str, Files], folders: set[str], context: Context) -> None:
    """Puts `ann_layers.py` with `ann_tasks.ipynb`, or it would be taken for another student's."""
    scripts = [name for name, own in loose.items() if all(_SCRIPT.search(p[0]) for p, _ in own)]
    owners = defaultdict(list)
    for student in folders.union(loose.keys() - set(scripts)):
        owners[frozenset(context.whose(student))].append(student)
    for name in scripts:
        fitting = owners[frozenset(context.whose(name))]
        if len(fitting) == 1 and name not in folders:
            loose[fitting[0]] += loose.pop(name)


def _is_work(path: Parts) -> bool:
    return is_notebook(path[-1]) or is_zip(path[-1])


def _owned(files: Files, context: Context) -> Files:
    """Without the loose files that are no one's, or do not say whose they are."""
    owned = []
    for parts, member in files:
        name = parts[0]
        if len(parts) == 1 and (
            is_about_the_class(name) or name in context.given or context.is_nameless(stem(name))
        ):
            context.stray(member)
        else:
            owned.append((parts, member))
    return owned


def _unwrapped(files: Files, context: Context) -> Files:
    while True:
        work = _owned(files, context)
        if len({parts[0] for parts, _ in work}) != 1 or any(len(p) == 1 for p, _ in work):
            return work
        files = [(parts[1:], member) for parts, member in work]
        if _is_student(work[0][0][0], [parts for parts, _ in files], context):
            return work


def _is_student(folder: str, inside: list[Parts], context: Context) -> bool:
    """Whether the only folder is one student's, or wraps the class."""
    if context.known.has_id(folder):
        return True
    if folder.lower() in (*_WRAPPERS, context.assignment.lower()):
        return False
    paths = [path[1:] if path[0] == context.assignment else path for path in inside]
    works = {path for path in paths if path and _is_work(path)}
    owners = {path[0] for path in works if path[0] not in context.notebooks}
    if any(path[0] in context.graded for path in works):
        return len(owners) < 2
    if len(owners) != 1 or context.known.has_id(stem(owner := owners.pop())):
        return False
    if any(path[-1] in context.graded for path in works):
        return False
    if any(stem(name) in owner for name in context.graded):
        return True
    context.said.notes.append(f"{folder}/ was taken as the class, and {owner} as one student's.")
    return False


def _ungrouped(files: Files, context: Context) -> Files:
    """Opens the folders that hold a group's students. Only known names can show that for sure."""
    owners = _owners(files, context)
    known = {folder: sum(map(context.known.has, names)) for folder, names in owners.items()}
    unknown = {folder for folder in owners if not context.known.has(folder)}
    groups = {folder for folder in owners if known[folder] > 1}
    if len(groups | {folder for folder in unknown if known[folder]}) * 2 > len(owners):
        groups |= {folder for folder in unknown if owners[folder]}
    elif all(owners.values()):  # no folder has just the notebook, as a student's would
        files = _asked_about(files, {f: owners[f] for f in unknown - groups}, context)
    if not groups:
        return files
    context.said.notes.append(f"These folders were taken as groups of students: {some(groups)}.")
    places = Counter(name for folder in groups for name in owners[folder])
    opened = []
    for parts, member in files:
        if parts[0] in groups and len(parts) > 1:
            group, first, *rest = parts
            name = first if rest else stem(first)
            if places[name] > 1:  # namesakes
                first = f"{name} ({group}){first[len(name) :]}"
            parts = (first, *rest)
        opened.append((parts, member))
    return _owned(opened, context)


def _owners(files: Files, context: Context) -> dict[str, set[str]]:
    """For each folder, the names of the works in it that could each be a person's."""
    owners: dict[str, set[str]] = {}
    for parts, _ in files:
        if len(parts) > 1 and _is_work(parts):
            name = parts[1] if len(parts) > 2 else stem(parts[1])
            is_the_folders = set(words(parts[0])) <= set(words(name))
            is_the_courses = name in context.other_assignments or context.is_nameless(name)
            owners.setdefault(parts[0], set()).update(
                () if is_the_folders or is_the_courses else (name,)
            )
    return owners


def _asked_about(files: Files, owners: dict[str, set[str]], context: Context) -> Files:
    """Groups hold several works each, and unlike `draft` and `final` their names seldom recur."""
    several = {f: names for f, names in owners.items() if len(set(map(_original, names))) > 1}
    if len(set().union(*several.values())) * 2 <= sum(map(len, several.values())):
        return files
    left_out = owners if len(several) * 2 >= len(owners) > 1 else {}
    for folder in sorted(left_out or several):
        context.said.concerns.append(
            f"{folder}/ was {'left out' if left_out else 'graded as one student'}: it may be one "
            f"student's, or a group's with the work of {some(owners[folder], 3)}. Say who the "
            "students are with --roster."
        )
    return [(parts, member) for parts, member in files if parts[0] not in left_out]


def _original(name: str) -> str:
    return _COPY.sub("", name).casefold()


def _with_loose(own: Files, loose: Files, graded: list[str]) -> Files:
    """A student's only notebook is named after them because it had to be: name it back."""
    notebooks = [file for file in own + loose if is_notebook(file[0][-1])]
    rename = len(notebooks) == len(graded) == 1
    return own + [
        ((graded[0],) if rename and path[0].lower().endswith(".ipynb") else path, member)
        for path, member in loose
    ]


def _warn_of_copies(students: set[str], context: Context) -> None:
    alike = defaultdict(list)
    for student in sorted(students):
        alike[_original(student)].append(student)
    for names in alike.values():
        if len(names) > 1 and not all(map(context.known.has_id, names)):
            context.said.concerns.append(
                f"{' and '.join(names)} were taken as different students. If they are one, "
                "keep one file and remove the other student with `nbjudge forget`."
            )
