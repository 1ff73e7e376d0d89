"""An assignment as it is in source/, and as it was last released."""

import contextlib
import json
from collections.abc import Collection, Mapping

from msgspec.structs import replace
from nbgrader.preprocessors import InstantiateTests

from nbjudge.course import modules, source
from nbjudge.course.convert import convert, stub
from nbjudge.errors import CannotRun
from nbjudge.gradebook import cells, releases
from nbjudge.gradebook.database import reading, transaction
from nbjudge.gradebook.releases import Converted, Version
from nbjudge.model.assignment import Role
from nbjudge.notebook import file_names, template
from nbjudge.notebook.read import text_of
from nbjudge.notebook.template import NotebookJson
from nbjudge.settings import Course


def from_source(
    course: Course, name: str, notebooks: dict[str, Converted] | None = None
) -> Version:
    """What a release would give now. `notebooks` stand in for those of source/."""
    layout = course.layout
    version = _with_files(course, name, layout.source, notebooks)
    secret = secret_files(course, name, version)
    folder = layout.folder(layout.release, name)
    already_given = {
        file.path
        for file in version.files
        if file.path in secret
        if (folder / file.path).is_file() and (folder / file.path).read_bytes() == file.content
    }
    return _withholding(version, secret - already_given, secret)


def _with_files(
    course: Course, name: str, step: str, notebooks: dict[str, Converted] | None
) -> Version:
    """Each module is replaced by its stub here, so nothing that reads `files` has a solution."""
    files, links = source.files(course, name, step)
    files, solved = modules.split(course, files)
    version = Version(notebooks or convert(course, name), files, data_links=links)
    if not solved:
        return version
    language = version.describe()[0].language
    stubs = {module.path: stub(course, module, language) for module in solved}
    return replace(version, files=tuple(stubs.get(f.path, f) for f in files), modules=solved)


def secret_files(course: Course, name: str, version: Version) -> set[str]:
    """Those that are not meant for students."""
    all_cells = [cell for notebook in version.describe() for cell in notebook.cells]
    all_cells += template.module_cells(version.files, version.modules)
    by_name = file_names.named_only_in_secret(all_cells, version.files) if version.files else set()
    by_name -= {module.path for module in version.modules}
    in_folder = {file.path for file in version.files if source.is_under_hidden(file.path)}
    return in_folder | by_name.difference(course.autograde.exclude_overwriting.get(name, ()))


def _withholding(version: Version, unreleased: Collection[str], secret: set[str]) -> Version:
    hidden = secret.intersection(unreleased)
    if by_name := [path for path in hidden if not source.is_under_hidden(path)]:
        for notebook in version.describe():
            its_cells = [*notebook.cells, *template.module_cells(version.files, version.modules)]
            hidden -= file_names.handed_to_answers(its_cells, by_name)
            if notebook.isolated is False:  # its tests run in the student's process
                named = file_names.named_only_in_secret(its_cells, version.files)
                hidden -= named.intersection(by_name)
    return replace(version, unreleased=tuple(sorted(unreleased)), hidden=tuple(sorted(hidden)))


def last_released(course: Course, name: str) -> Version:
    """The frozen copy, or else what the gradebook, release/ and source/ hold between them."""
    masters, frozen = _stored(course, name)
    if frozen:
        return frozen
    if masters:
        return _pieced_together(course, name, masters)
    version = _as_given(course, name, from_source(course, name))
    with transaction(course) as connection:
        cells.register(connection, course, name, version.describe())
        releases.save(connection, name, version)
    return version


def freeze(course: Course, name: str) -> None:
    """Keeps a copy of an assignment that was released without one, while source/ still fits it."""
    masters, frozen = _stored(course, name)
    if masters and not frozen:
        version = _pieced_together(course, name, masters)
        if not edits(course, name, version):
            with transaction(course) as connection:
                releases.save(connection, name, version)


def edits(course: Course, name: str, version: Version) -> list[str]:
    """The cells and files that can change a mark and are different in source/."""
    layout = course.layout
    if not layout.folder(layout.source, name).is_dir():
        return []
    try:
        documents = source.notebooks(course, name)
        files, _ = source.files(course, name, layout.source)
    except (CannotRun, OSError) as error:
        return [str(error)]
    now = {stem for stem, nb in documents.items() if template.describe(stem, nb, {}, {}).graded}
    then = {notebook.name for notebook in version.describe() if notebook.graded}
    found = [f"{stem}.ipynb" for stem in sorted(now ^ then)]
    for stem in sorted(now & then):
        found += _differing(source.digests(documents[stem]), version.notebooks[stem].digests)
    both = (modules.split(course, each)[0] for each in (files, version.solved_files))
    contents = ({file.path: file.content for file in each} for each in both)
    return found + [path for path in _differing(*contents) if "/." not in f"/{path}"]


def _differing(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    return [key for key in {**one, **other} if one.get(key) != other.get(key)]


def written_at(course: Course, name: str) -> tuple[int, ...]:
    return source.written_at(course.layout.folder(course.layout.release, name))


def _stored(course: Course, name: str) -> tuple[cells.Masters, Version | None]:
    """The gradebook's cells, and the frozen copy unless stock nbgrader has released since."""
    with reading(course) as connection:
        masters = cells.read_masters(connection, name)
        frozen = releases.load(connection, name)
    same_cells = frozen and masters == {k: nb.masters for k, nb in frozen.notebooks.items()}
    if frozen and same_cells and not _generated_since(course, name, frozen):
        return masters, frozen
    return masters, None


def _generated_since(course: Course, name: str, frozen: Version) -> bool:
    """Whether release/ has taken over an edit of source/ that leaves the gradebook as it was.
    A copied course, or a released notebook that somebody has worked in, has not."""
    if written_at(course, name) in ((), frozen.written_at):
        return False
    layout = course.layout
    with contextlib.suppress(CannotRun, OSError):
        given = _given_parts(_in_release(course, name))
        then = _given_parts({k: json.loads(nb.released) for k, nb in frozen.notebooks.items()})
        if given != then and given == _given_parts(source.notebooks(course, name)):
            return True
        known = set(frozen.files)
        if new := set(source.files(course, name, layout.release)[0]) - known:
            return not new.isdisjoint(source.files(course, name, layout.source)[0])
    return False


def _given_parts(documents: Mapping[str, NotebookJson]) -> dict[str, list[str]]:
    """The text of the cells that the gradebook does not hold."""
    return {
        stem: [
            text_of(cell["source"])
            for cell in document["cells"]
            if template.role_of(cell["metadata"].get("nbgrader", {})) is Role.OPEN
        ]
        for stem, document in documents.items()
    }


def _in_release(course: Course, name: str) -> dict[str, NotebookJson]:
    documents = {}
    for path in source.notebook_paths(course.layout.folder(course.layout.release, name)):
        with contextlib.suppress(CannotRun):
            documents[path.stem] = source.load_notebook(path)
    return documents


def _pieced_together(course: Course, name: str, masters: cells.Masters) -> Version:
    """As nbgrader grades: tests from the gradebook, and files from source/."""
    released = _in_release(course, name)
    if not _fits(released, masters):
        released = {stem: json.loads(nb.released) for stem, nb in convert(course, name).items()}
    if not _fits(released, masters):
        raise CannotRun(f"The cells of {name} have changed. Run `nbjudge release {name}` first.")
    written = source.notebooks(course, name)
    notebooks = {}
    for stem, stored in masters.items():
        document = written.get(stem, {"cells": []})
        digests = source.digests(document) | dict.fromkeys(_edited(course, document, stored), "")
        text = json.dumps(released[stem])
        notebooks[stem] = Converted(text, stored, template.answers(document), digests)
    layout = course.layout
    step = layout.source if layout.folder(layout.source, name).is_dir() else layout.release
    return _as_given(course, name, _with_files(course, name, step, notebooks))


def _fits(released: Mapping[str, NotebookJson], masters: cells.Masters) -> bool:
    return all(
        stem in released and template.sources(released[stem]).keys() == stored.keys()
        for stem, stored in masters.items()
    )


def _edited(course: Course, document: NotebookJson, stored: cells.NotebookMasters) -> list[str]:
    """The cells of a notebook in source/ that the gradebook shows to have changed."""
    generated = course.configured(InstantiateTests).autotest_delimiter
    now = {cell.name: cell for cell in template.describe("", document, {}, {}).cells if cell.name}
    edited = list(now.keys() ^ stored.keys())
    for name in now.keys() & stored.keys():
        cell = now[name]
        is_stored_as_written = cell.role is not Role.ANSWER and generated not in cell.source
        other_code = cell.type == "code" and cell.source != stored[name]["source"]
        if (is_stored_as_written and other_code) or cell.points != stored[name].get("points"):
            edited.append(name)
    return sorted(edited)


def _as_given(course: Course, name: str, version: Version) -> Version:
    """If there is a release/, students have the files that are in it, and no others."""
    folder = course.layout.folder(course.layout.release, name)
    if not folder.is_dir():
        return version
    unreleased = [file.path for file in version.files if not (folder / file.path).exists()]
    secret = secret_files(course, name, version) if unreleased else set()
    return replace(_withholding(version, unreleased, secret), written_at=written_at(course, name))
