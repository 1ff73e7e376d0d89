"""What the reader of each platform's download gives, and the steps that readers share."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, tzinfo

from msgspec import Struct

from nbjudge.model.assignment import Plan
from nbjudge.platforms import times
from nbjudge.platforms.identity import Claim, KnownNames, words
from nbjudge.platforms.names import Parts, file_names, uploaded
from nbjudge.platforms.remarks import Remarks, some
from nbjudge.submission.archives import Member

Files = list[tuple[Parts, Member]]  # each with the part of its path that is still unread

_ABOUT_THE_CLASS = re.compile(
    r"readme(\.\w+)?|index\.html|.*\.(csv|tsv|xlsx?|ods)|\..*", re.IGNORECASE | re.DOTALL
)
_COPY_WORDS = {"copy", "of", "копия", "ipynb", "py"}


class Parcel(Struct, frozen=True):
    """One attempt of one student or team."""

    claim: Claim
    files: dict[str, Member]  # by their paths in the student's folder
    order: int = 0  # grows from one attempt to the next on this platform; 0 if unknown
    late: bool = False  # by the platform's own deadline
    time: datetime | None = None  # UTC
    partners: tuple[Claim, ...] = ()  # who handed it in with them
    name: str = ""  # the platform's for a hand-in with partners


class Arrival(Struct, frozen=True):
    """What the platform said of the last attempt that came in a download."""

    platform: str = ""
    order: int = 0
    late: bool = False


class Matched(Struct, frozen=True):
    """A file whose own name, or one of whose folders, has a platform's shape."""

    above: Parts
    match: re.Match[str]
    below: Parts
    member: Member

    @property
    def own(self) -> tuple[Parts, Member]:
        """With the path that its student gave it, which may begin in the shape's `file`."""
        path = filter(None, (self.match.groupdict().get("file"), *self.below))
        return tuple(path) or (self.match[0],), self.member


class Context:
    """What the course knows that helps to read a download."""

    def __init__(
        self,
        plan: Plan,
        assignments: Collection[str],
        known: KnownNames,
        zone: tzinfo,
        said: Remarks,
        source: str = "",
        title: str = "",
    ) -> None:
        """`source` is the download's own name, and `title` the grader's `--title`."""
        self.known, self.zone, self.said, self.source, self.title = known, zone, said, source, title
        self.assignment = plan.assignment.name
        self.other_assignments = set(assignments) - {self.assignment}
        self.graded = [f"{notebook.name}.ipynb" for notebook in plan.assignment.notebooks]
        self.notebooks = {*self.graded, *(f"{name}.ipynb" for name in plan.assignment.ungraded)}
        self.given = self.notebooks | {file.path for file in plan.files}
        self.modules = [module.path.rpartition("/")[2] for module in plan.modules]
        titles = (self.assignment, "untitled", *map(stem, (*self.notebooks, *self.modules)))
        self._titles = [words(title) for title in titles if words(title)]

    def is_nameless(self, name: str) -> bool:
        """Whether it names only the work, as `Copy of tasks (2)` does, and no person."""
        bare = re.sub(r"(?i)(?<=^untitled)\d+|( ?\(\d+\))+$", "", name)
        rest = [word for word in words(bare) if word not in _COPY_WORDS]
        return rest in self._titles and not self.known.has_id(name)

    def whose(self, name: str) -> set[str]:
        """The words of a file's name that do not name the work: `ann` for `ann_tasks (2)`."""
        bare = re.sub(r"( ?\(\d+\))+$", "", name)
        return set(words(bare)).difference(_COPY_WORDS, *self._titles)

    def stray(self, member: Member) -> None:
        if member.refusal:
            return
        if is_about_the_class(member.parts[-1]):
            self.said.notes.append(f"{member.path} was left out: it is no student's work.")
        else:
            self.said.concerns.append(
                f"{member.path} was left out: its name does not say whose it is."
            )

    def note_others(self, names: Collection[str]) -> None:
        if names:
            self.said.notes.append(f"Left out as not part of {self.assignment}: {some(names)}.")

    def time(self, written: str, whose: str, zone: tzinfo | None = None) -> datetime | None:
        """In UTC. Without a zone of its own, it is taken to be in the course's."""
        try:
            time, cause = times.moment(written, zone or self.zone), "it has no hour"
        except ValueError as error:
            time, cause = None, str(error)
        if not time:
            self.said.concerns.append(
                f"{whose}: the time {written!r} is unknown, since {cause}. Check that their "
                "latest attempt was taken."
            )
        return time

    def find(self, files: Files, shape: re.Pattern[str]) -> list[Matched]:
        """Empty if the shape is not this download's, but only in a few students' own folders."""
        found, others = [], []
        for parts, member in files:
            for depth, part in enumerate(parts):
                if match := shape.fullmatch(part):
                    found.append(Matched(parts[:depth], match, parts[depth + 1 :], member))
                    break
            else:
                others.append((parts, member))
        if not found:
            return []
        depth = min(len(file.above) for file in found)
        places = {file.above[:depth] for file in found}
        elsewhere = {p[:depth] for p, _ in others if not is_about_the_class(p[-1])} - places
        if len(elsewhere) >= len({(file.above, file.match[0]) for file in found}):
            return []
        for _, member in others:
            self.stray(member)
        return found

    def choose(self, titles: Collection[str]) -> str | None:
        """Which of a download's assignments is this one. None if the grader has to say."""
        wanted = words(self.title or self.assignment)
        exact = [title for title in titles if words(title) == wanted]
        fitting = exact or [title for title in titles if set(wanted) <= set(words(title))]
        if not fitting and not self.title:
            fitting = list(titles)
        if len(fitting) != 1:
            self.said.concerns.append(
                f"Nothing was taken: the download holds {some(titles, 20)}. "
                f"Say which is {self.assignment} with --title."
            )
            return None
        if others := set(titles) - set(fitting):
            self.said.notes.append(f"Left out as not {fitting[0]}: {some(others)}.")
        return fitting[0]

    def prefix(self, names: Collection[str], separator: str, titles: Iterable[str] = ()) -> str:
        """The title with which all the names start. Both it and a login may hold the separator."""
        first = min(names).split(separator)
        starts = (separator.join(first[:count]) for count in range(1, len(first)))
        shared = [s for s in starts if all(name.startswith(s + separator) for name in names)]
        stated = [words(title) for title in (self.title, *titles)]

        def evidence(start: str) -> tuple[bool, int, bool, int]:
            logins = sum(self.known.has(name[len(start) + 1 :]) for name in names)
            few_and_named = len(names) < 3 and words(start) == words(self.assignment)
            return words(start) in stated, logins, few_and_named, len(start)

        return max(shared, key=evidence, default="")


def is_about_the_class(name: str) -> bool:
    return bool(_ABOUT_THE_CLASS.fullmatch(name))


def stem(name: str) -> str:
    return re.sub(r"(?<=.)(\.ipynb.*|\.tar\.\w+|\.[a-z]\w{0,7}|\.7z)$", "", name, flags=re.I)


def uploads(files: Files) -> dict[str, Member]:
    """The files of a parcel whose student chose their names."""
    return file_names((uploaded(parts), member) for parts, member in files)
