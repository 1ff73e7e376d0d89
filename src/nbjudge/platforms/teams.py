"""Whose mark a student gets, where teams hand in.

A team's work is graded and marked once. It is filed under the team's name where the platform
gives one, and else under the member who handed it in.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from nbjudge.model.marks import Student
from nbjudge.platforms.identity import (
    BRIGHTSPACE,
    CANVAS,
    MOODLE,
    TEAM,
    Accounts,
    Claim,
    KnownNames,
    words,
)
from nbjudge.platforms.remarks import Remarks, some

NAME_TEAMS = (MOODLE, CANVAS, BRIGHTSPACE)  # their downloads may have a team's name for a person's
ADVICE = "Give Moodle's worksheet, or a class list with a `team` column, with --roster."
LARGEST_GUESS = 8  # a larger group is a class
_TEAM_WORD = re.compile(r"team|group|grupo|gruppe|[eé]quip[eo]|команда|группа|бригада")
_HIDDEN_NAME = re.compile(r"(partic|partec|учас|teiln|deeln|uczest|deltag|účast)\S*( in)?")


class Heading(StrEnum):
    """What a roster's column says about the groups in it."""

    TEAM = "team"  # they hand in together
    GROUP = "group"  # Canvas's word for a team, and everyone else's for a class
    PARTNERS = "partners"  # the platform says that they have handed in together
    OTHER = "other"


_SURE = (Heading.TEAM, Heading.PARTNERS)


class Membership(Struct, frozen=True):
    name: str = ""
    heading: Heading = Heading.OTHER

    @property
    def is_team(self) -> bool:
        """For certain, whereas a group may be a class."""
        return bool(self.name) and self.heading in _SURE

    def replaces(self, old: "Membership | None", platform: str) -> bool:
        """A column of classes breaks up no team. In Moodle's worksheet the groups are teams."""
        tells_of_teams = self.heading in _SURE or (platform == MOODLE and bool(self.name))
        return tells_of_teams or not (old and old.is_team)


class Sharing(Struct):
    holders: dict[str, str] = {}  # by member: the id that their team's work is filed under
    teams: set[str] = set()  # those of these ids that are no person's
    unasked: set[str] = set()  # teams whose work may be shared, though no setting says so
    undecided: set[str] = set()  # teams with several works
    without_work: dict[str, list[str]] = {}  # by member: all of a team that has not handed in


def key(name: str) -> str:
    """The same for every platform's spelling of a team's name. Canvas has `teama` for Team A."""
    return "".join(words(name))


def looks_like_team(name: str) -> bool:
    return any(
        _TEAM_WORD.fullmatch(word) or _TEAM_WORD.fullmatch(word[:-1])
        for word in re.findall(r"[^\W\d_]+", name.lower())
    )


def is_hidden(name: str) -> bool:
    """Blind marking leaves no name, or Moodle's word for a participant."""
    return not words(name) or bool(_HIDDEN_NAME.fullmatch(" ".join(words(name))))


def looks_like_person(name: str) -> bool:
    """Moodle asks each person for a first and a last name."""
    has_two_names = len(words(name)) > 1 and not any(map(str.isdigit, name))
    return is_hidden(name) or (has_two_names and not looks_like_team(name))


def names_fit(first: str, second: str) -> bool:
    """Loosely, since people shorten and change their names. A team's name fits no member's."""

    def overlap(name: str, other: str) -> bool:
        parts, whole = tuple(word for word in words(name) if len(word) > 1), key(other)
        return whole.startswith(parts) or whole.endswith(parts) or bool({*parts} & {*words(other)})

    same = key(first) == key(second) or overlap(first, second) or overlap(second, first)
    return same or is_hidden(first) or is_hidden(second)


def _names(memberships: Collection[Membership], any_heading: bool) -> dict[str, str]:
    chosen = {m.name for m in memberships if any_heading or m.heading in _SURE}
    return {key(name): name for name in chosen if key(name)}


def in_download(
    claims: Collection[Claim],
    memberships: Collection[Membership],
    students: Mapping[str, Student],
    accounts: Accounts,
    known: KnownNames,
    handed_in: Collection[str],
) -> dict[Claim, Claim]:
    """The claims of a download that are a team's, each with the claim to file it under."""
    groups, teams = _names(memberships, True), _names(memberships, False)

    def is_team(claim: Claim) -> bool:
        name, holder = key(claim.title), students.get(accounts.get(claim.account, ""))
        is_group = claim.platform in NAME_TEAMS and name in groups
        # In Moodle a group's number may also be a participant's.
        is_not_theirs = (
            claim.platform == MOODLE
            and holder is not None
            and not (names_fit(claim.name, holder.name) or names_fit(claim.name, holder.id))
        )
        if holder and holder.id in handed_in:  # it was settled when that work came
            return is_group and is_not_theirs
        if is_group or is_not_theirs:
            return True
        return (name in teams or (TEAM, name) in accounts) and not known.has(claim.title)

    found = [claim for claim in claims if is_team(claim)]
    counts = Counter(key(claim.title) for claim in found)
    return {
        claim: Claim(
            TEAM,
            name if counts[name] == 1 else f"{name} {claim.key}",  # no roster tells these apart
            groups.get(name, claim.title),
            logins=(claim.key,) if claim.platform == CANVAS else (),
        )
        for claim in found
        for name in [key(claim.title)]
    }


def among_students(
    roster: Mapping[Claim, Membership | None], unlisted: Mapping[str, Student], accounts: Accounts
) -> dict[str, str]:
    """The keys of those who were taken for people, until this roster showed them to be teams."""
    memberships = [membership for membership in roster.values() if membership]
    groups, teams = _names(memberships, True), _names(memberships, False)
    people = {key(text) for claim in roster for text in (claim.key, claim.title)}
    only_teams = teams.keys() - people
    from_platforms = {id for (platform, _), id in accounts.items() if platform in NAME_TEAMS}
    found = {}
    for id, student in unlisted.items():
        name = key(student.name or id)
        if name in (groups if id in from_platforms else only_teams):
            found[id] = name
    for claim in roster:
        holder = unlisted.get(accounts.get(claim.account, ""))
        if claim.platform == MOODLE and holder and not names_fit(claim.full_name, holder.name):
            found[holder.id] = key(holder.name)
    counts = Counter(found.values())
    return {id: name if counts[name] == 1 else f"{name} {key(id)}" for id, name in found.items()}


def _groups(memberships: Mapping[str, Membership]) -> dict[Membership, list[str]]:
    groups = defaultdict(list)
    for student, membership in memberships.items():
        if membership.name:
            typed = unicodedata.normalize("NFKC", membership.name).casefold().rstrip(".")
            groups[Membership(typed, membership.heading)].append(student)
    return groups


def _may_be_team(group: Membership, people: Collection[str]) -> bool:
    return group.heading in _SURE or (
        group.heading is Heading.GROUP and len(people) <= LARGEST_GUESS
    )


def share(
    memberships: Mapping[str, Membership],
    named: Mapping[str, str],
    works: Mapping[str, str],
    for_teams: bool | None,
    coming: Iterable[str] = (),
) -> Sharing:
    """`named` has the teams' ids by key, and `works` the platform of each id that has work.
    Of the students whose work is `coming`, the first of each team holds it.

    What happens in one team never decides anything for another.
    """
    groups, sharing = _groups(memberships), Sharing()
    names = Counter(map(key, {group.name for group in groups}))
    turns = {student: turn for turn, student in enumerate(dict.fromkeys(coming))}
    for group, people in groups.items():
        team = named.get(key(group.name), "")
        authors = [student for student in people if student in works]
        if team in works and names[key(group.name)] == 1:
            sharing.holders |= {student: team for student in people if student not in works}
            if len(authors) < len(people):
                sharing.teams.add(team)
            continue
        authors = authors or sorted(turns.keys() & people, key=turns.__getitem__)[:1]
        if len(people) < 2 or not _may_be_team(group, people):
            continue
        if not authors:
            sharing.without_work |= dict.fromkeys(people if for_teams else (), people)
            continue
        name = memberships[authors[0]].name
        if not (for_teams or group.heading is Heading.PARTNERS):
            is_likely = group.heading is Heading.TEAM or works.get(authors[0]) == CANVAS
            if for_teams is None and is_likely and len(authors) < len(people):
                sharing.unasked.add(name)
        elif len(authors) == 1:
            sharing.holders |= {student: authors[0] for student in people if student != authors[0]}
        else:
            sharing.undecided.add(name)
    return sharing


def most_hand_in_once(memberships: Mapping[str, Membership], works: Mapping[str, str]) -> bool:
    """How format 2 guessed that an assignment is for teams."""
    counts = []
    for group, people in _groups(memberships).items():
        authors = [student for student in people if student in works]
        is_sure = group.heading is Heading.TEAM
        if authors and _may_be_team(group, people) and (is_sure or works[authors[0]] == CANVAS):
            counts.append(len(authors))
    return counts.count(1) > len(counts) / 2


def report(sharing: Sharing, teams: Collection[str], assignment: str, said: Remarks) -> None:
    """`teams` are the ids with work that are no person's."""
    if alone := set(teams) - set(sharing.holders.values()):
        said.concerns.append(
            f"No one is known to be in {some(alone)}, so no student gets that mark. {ADVICE}"
        )
    if sharing.unasked:
        said.concerns.append(
            f"A roster names teams ({some(sharing.unasked)}), and so far each student has only "
            f'their own work. If {assignment} is for teams, set "teams": True for it in '
            'c.NbJudge.assignments. If it is not, set "teams": False.'
        )
    if sharing.undecided:
        said.concerns.append(
            f"Several members of {some(sharing.undecided)} have work of their own, so the others "
            "get no mark. Keep one hand-in of each team."
        )
