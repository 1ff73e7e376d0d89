"""A course's settings, read from nbgrader_config.py exactly as nbgrader reads them."""

import logging
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import sqlalchemy as sql
from nbgrader.apps.baseapp import NbGrader
from nbgrader.converters import Autograde
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import Execute
from traitlets import Bool, Dict, Enum, Float, Int, List, TraitError, Unicode, Union, validate
from traitlets.config import Config, Configurable

from nbjudge.disk import Layout
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Limits

DEFAULT = Limits()
QUIET = logging.Logger("nbjudge.quiet", logging.CRITICAL)  # we report nbgrader's errors ourselves


class Overridable(Configurable):
    """What is set for the course as `c.NbJudge.NAME`, and can be set apart for one assignment."""

    open = Union([Bool(), Unicode()], default_value=False).tag(config=True)
    close = Unicode(None, allow_none=True).tag(config=True)
    attempts = Int(5, min=1, allow_none=True).tag(config=True)
    wait_minutes = Float(0, min=0, max=10**6).tag(config=True)
    marks = Enum(("at_once", "after_close"), "at_once").tag(config=True)
    teams = Bool(None, allow_none=True).tag(config=True)
    weight = Float(None, min=0, max=10**6, allow_none=True).tag(config=True)
    browser = Bool(False).tag(config=True)
    counts = Enum(("latest", "best"), "latest").tag(config=True)
    queries = Bool(True).tag(config=True)

    memory_mb = Int(DEFAULT.memory_mb, min=1).tag(config=True)
    output_mb = Float(DEFAULT.output_mb, min=0.001).tag(config=True)
    processes = Int(DEFAULT.processes, min=1).tag(config=True)
    scratch_mb = Int(DEFAULT.scratch_mb, min=1).tag(config=True)
    notebook_mb = Int(DEFAULT.notebook_mb, min=1).tag(config=True)
    archive_mb = Int(DEFAULT.archive_mb, min=1).tag(config=True)
    archive_entries = Int(DEFAULT.archive_entries, min=1).tag(config=True)

    data_folders = List(Unicode()).tag(config=True)
    network = Bool(False).tag(config=True)
    environment = Dict(Unicode(), key_trait=Unicode()).tag(config=True)
    unconfined = Bool(False).tag(config=True)
    pictures = Bool(False).tag(config=True)

    late_policy = Enum(("none", "zero", "per_day"), "none").tag(config=True)
    late_share_per_day = Float(0.1, min=0, max=1).tag(config=True)
    grace_minutes = Float(0, min=0, max=10**6).tag(config=True)


class NbJudge(Overridable):
    """The course's settings, as `c.NbJudge.NAME`. docs/settings.md describes them."""

    url = Unicode("http://127.0.0.1:8000").tag(config=True)
    timezone = Unicode("UTC").tag(config=True)
    due_dates = Dict(Unicode(), key_trait=Unicode()).tag(config=True)
    assignments = Dict(Dict(key_trait=Unicode()), key_trait=Unicode()).tag(config=True)

    @validate("url")
    def _base_of_links(self, proposal: Any) -> str:
        url: str = proposal["value"]
        if not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", url):
            raise TraitError(f"c.NbJudge.url is {url!r}. Write it like https://course.example.org")
        return url.rstrip("/")


class AssignmentSettings(Overridable):
    """The settings that hold for one assignment."""

    timeout = Float(None, allow_none=True).tag(config=True)  # the course's is c.Execute.timeout

    @property
    def limits(self) -> Limits:
        seconds = self.timeout if self.timeout and self.timeout > 0 else None
        others = set(Limits.__struct_fields__) - {"seconds"}
        return Limits(
            int(seconds) if seconds and seconds % 1 == 0 else seconds,
            **{name: getattr(self, name) for name in others},
        )


def _refuse_unknown(names: Iterable[str], kind: type[Overridable], where: str) -> None:
    known = kind.class_trait_names(config=True)
    if unknown := sorted(set(names) - set(known)):
        raise CannotRun(
            f"nbgrader_config.py: there is no setting {where.format(unknown[0])}. "
            f"The settings are {', '.join(sorted(known))}."
        )


def _quote_default_database(coursedir: CourseDirectory) -> None:
    """nbgrader pastes the course's path into a URL, where `?` ends it and `%41` reads as `A`."""
    path = os.path.join(coursedir.root, "gradebook.db")
    if coursedir.db_url != f"sqlite:///{path}":
        return
    misread = sql.make_url(coursedir.db_url).database or path
    if os.path.isfile(misread) and not os.path.exists(path):
        raise CannotRun(f"This course's gradebook lies outside it. Move {misread} to {path}.")
    coursedir.db_url = sql.URL.create("sqlite", database=path).render_as_string()


class Course:
    def __init__(self, coursedir: CourseDirectory, config: Config) -> None:
        self.coursedir = coursedir
        self.config = config
        _refuse_unknown(config.NbJudge, NbJudge, "c.NbJudge.{}")
        self.settings = self.configured(NbJudge)
        _quote_default_database(coursedir)
        self.layout = Layout(
            root=Path(coursedir.root),
            structure=coursedir.directory_structure,
            source=coursedir.source_directory,
            release=coursedir.release_directory,
            submitted=coursedir.submitted_directory,
            autograded=coursedir.autograded_directory,
            feedback=coursedir.feedback_directory,
            ignore=tuple(coursedir.ignore),
        )

    @classmethod
    def here(cls) -> Self:
        """The course in the current folder."""
        app = NbGrader(log=QUIET, raise_config_file_errors=True)
        app.init_syspath()
        try:
            app.load_config_file(suppress_errors=False)
            root = CourseDirectory(parent=app).root
            if Path(root) != Path.cwd():
                for config, _ in app._load_config_files("nbgrader_config", root, QUIET, True):
                    app.update_config(config)
            coursedir = CourseDirectory(parent=app)
        except Exception as error:  # it is a program, so it can raise anything
            raise CannotRun(f"nbgrader_config.py cannot be loaded: {error!r}") from error
        return cls(coursedir, app.config)

    def configured(self, kind: Any, **options: Any) -> Any:
        """One of nbgrader's classes, or ours, with the course's settings."""
        try:
            return kind(config=self.config, **options)
        except (TraitError, ImportError) as error:
            raise CannotRun(f"nbgrader_config.py: {error}") from error

    @cached_property
    def autograde(self) -> Autograde:
        return self.configured(Autograde, coursedir=self.coursedir)

    @cached_property
    def execute(self) -> Execute:
        return self.configured(Execute, parent=self.autograde)

    def settings_for(self, assignment: str) -> AssignmentSettings:
        """The course's settings, overridden by the assignment's entry in `assignments`."""
        own = self.settings.assignments.get(assignment, {})
        _refuse_unknown(own, AssignmentSettings, "{!r} in c.NbJudge.assignments")
        names = Overridable.class_trait_names(config=True)
        common = {name: getattr(self.settings, name) for name in names}
        try:
            return AssignmentSettings(**common | {"timeout": self.execute.timeout} | own)
        except TraitError as error:
            where = f"c.NbJudge.assignments[{assignment!r}]"
            raise CannotRun(f"nbgrader_config.py: {where}: {error}") from error

    @cached_property
    def database_file(self) -> Path | None:
        """None if the gradebook is on a database server."""
        url = self.coursedir.db_url
        name = sql.make_url(url).database if url.startswith("sqlite") else None
        return Path(name) if name and not name.startswith(("file:", ":memory:")) else None

    @cached_property
    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.settings.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise CannotRun(
                f"nbgrader_config.py: c.NbJudge.timezone is {self.settings.timezone!r}, which is "
                "not a time zone. Use a name such as 'Europe/Moscow'."
            ) from None

    @property
    def excluded(self) -> set[str]:
        return set(self.coursedir.student_id_exclude.split(","))

    def source_assignments(self) -> list[str]:
        layout = self.layout
        return [
            name
            for name in layout.assignments(layout.source)
            if any(layout.folder(layout.source, name).glob("*.ipynb"))
        ]

    def assignments(self) -> list[str]:
        return sorted({*self.source_assignments(), *self.layout.assignments(self.layout.release)})

    def require(self, assignment: str | None = None) -> None:
        """That there is a course here, with that assignment if one is named."""
        known = self.assignments()
        if not known:
            raise CannotRun(
                f"There is no assignment in {self.layout.root / self.layout.source}. Run nbjudge "
                "in the course's folder, or start a course with `nbjudge init`."
            )
        if assignment is not None and assignment not in known:
            raise CannotRun(
                f"There is no assignment {assignment!r}. This course has: {', '.join(known)}."
            )
        for setting in ("assignments", "due_dates"):
            if misspelt := sorted(set(getattr(self.settings, setting)) - set(known)):
                raise CannotRun(
                    f"nbgrader_config.py: c.NbJudge.{setting} names no assignment {misspelt[0]!r}."
                )
