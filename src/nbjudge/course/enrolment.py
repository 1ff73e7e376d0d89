"""Decides which student or team each row of a roster, and each parcel of a download, is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import sqlalchemy as sql

from nbjudge.course import removal
from nbjudge.errors import CannotRun
from nbjudge.gradebook import students
from nbjudge.gradebook.database import reading, transaction
from nbjudge.gradebook.teams import (
    EVERY_ASSIGNMENT,
    load_memberships,
    load_sharing,
    save_memberships,
    team_ids,
)
from nbjudge.model.marks import Student
from nbjudge.platforms import rosters, teams
from nbjudge.platforms.identity import CANVAS, LIST, MOODLE, Accounts, Claim, KnownNames, Matcher
from nbjudge.platforms.names import folder_key
from nbjudge.platforms.parcels import Parcel
from nbjudge.platforms.remarks import Remarks, some
from nbjudge.platforms.rosters import Listing
from nbjudge.platforms.teams import Heading, Membership
from nbjudge.settings import Course


class Enrolment:
    """For one assignment, within one transaction."""

    def __init__(
        self, connection: sql.Connection, course: Course, assignment: str, said: Remarks
    ) -> None:
        self._connection, self._course = connection, course
        self._name, self._said = assignment, said
        self._handed_in = set(course.layout.students(course.layout.submitted, assignment))
        self._old_accounts = self._accounts()
        self._by_name: set[str] = set()
        self._new: set[str] = set()

    def _students(self) -> dict[str, Student]:
        """Work that `nbgrader collect` has brought is not in the gradebook until it is graded."""
        enrolled = students.load_students(self._connection)
        return {id: Student(id) for id in self._handed_in} | enrolled

    def _accounts(self) -> Accounts:
        return students.load_accounts(self._connection, self._name)

    def known_names(self, roster: Sequence[Listing]) -> KnownNames:
        return KnownNames(self._students(), self._accounts(), [listing.claim for listing in roster])

    def add_roster(self, roster: Sequence[Listing]) -> dict[str, Listing]:
        """The listings by student."""
        if not roster:
            return {}
        connection, known = self._connection, self._students()
        people = students.listed(connection) | team_ids(connection)
        unlisted = {id: known[id] for id in self._handed_in - people}
        accounts = self._accounts()
        memberships = {listing.claim: listing.membership for listing in roster}
        if found := teams.among_students(memberships, unlisted, accounts):
            students.make_teams(connection, self._name, found)
            accounts = self._accounts()
        ids = Matcher(known, accounts, self._said).match(list(memberships))
        check_canvas_names(ids, unlisted, self._said)
        students.save_students(connection, self._name, ids, create=True, overwrite=True)
        filed = {id: accounts.get(c.account, id) for c, id in ids.items() if c.platform == MOODLE}
        self._refile([(old, new) for new, old in filed.items() if old != new])
        before = load_sharing(connection, self._course, self._name).holders
        save_memberships(connection, self._name, _news(connection, self._name, ids, memberships))
        after = load_sharing(connection, self._course, self._name).holders
        if moved := {id for id, owner in before.items() if after.get(id) != owner}:
            self._said.concerns.append(
                f"This roster changes the team of {some(moved, 30)}, so they no longer get the "
                "mark that they had. If that is wrong, give the earlier roster again."
            )
        return {ids[listing.claim]: listing for listing in roster}

    def add_parcels(
        self, parcels: Sequence[Parcel], roster: Sequence[Listing], names: KnownNames
    ) -> dict[str, list[Parcel]]:
        """The parcels by student or team."""
        connection, known = self._connection, self._students()
        accounts = self._accounts()
        claims = {c.account: c for parcel in parcels for c in (parcel.claim, *parcel.partners)}
        groups = [*load_memberships(connection, self._name).values()]
        groups += [listing.membership for listing in roster if listing.membership]
        found = teams.in_download(claims.values(), groups, known, accounts, names, self._handed_in)
        if misfiled := {accounts.get(claim.account, "") for claim in found} & self._handed_in:
            self._said.concerns.append(
                f"The work under {some(misfiled, 30)} may be another team's, filed by that team's "
                "number. If so, `nbjudge forget` them and grade the download again."
            )
        claims = {account: found.get(claim, claim) for account, claim in claims.items()}
        matcher = Matcher(known, accounts, self._said, self._handed_in)
        ids = matcher.match(list(claims.values()))
        check_canvas_names(ids, known, self._said)
        people = ids.keys() - found.values()
        self._by_name = {ids[c] for c in matcher.by_name if c.platform in teams.NAME_TEAMS}
        self._new = {ids[claim] for claim in people} - known.keys()
        create = self._course.autograde.create_student
        students.save_students(connection, self._name, ids, create=create, overwrite=False)
        own, together = defaultdict(list), dict[str, Membership]()
        for parcel in parcels:
            authors = [ids[claims[claim.account]] for claim in (parcel.claim, *parcel.partners)]
            own[authors[0]].append(parcel)
            if parcel.partners:
                together |= dict.fromkeys(authors, Membership(parcel.name, Heading.PARTNERS))
        save_memberships(connection, self._name, together)
        return own

    def check(self, parcels: Mapping[str, list[Parcel]], on_roster: Mapping[str, Listing]) -> None:
        """Asks about the download's students who are on no roster."""
        connection, concerns = self._connection, self._said.concerns
        listed = students.listed(connection)
        unlisted = parcels.keys() - listed - team_ids(connection)
        accounts = self._accounts()
        if on_roster or any(platform == LIST for platform, _ in accounts):
            if strangers := unlisted if on_roster else unlisted & self._new:
                concerns.append(
                    f"Not on the roster, and graded as they are named: {some(strangers, 30)}. Add "
                    "them to it, or name their files as it does and `nbjudge forget` these ids."
                )
        elif namesakes := unlisted & self._by_name:
            concerns.append(
                f"Only their names link {some(namesakes)} to earlier work, and a name may be two "
                "people's. Give the platform's worksheet or a class list with --roster."
            )
        if alike := {id for id in unlisted if teams.looks_like_team(parcels[id][-1].claim.title)}:
            concerns.append(
                f"{some(alike)} may be teams, whose members get no mark yet. {teams.ADVICE}"
            )

    def check_worksheet(self, roster: Sequence[Listing], parcels: Sequence[Parcel]) -> None:
        """Moodle numbers people anew for each assignment. Another's times would set penalties."""
        listed = [listing.claim for listing in roster if listing.claim.platform == MOODLE]
        if not listed:
            return
        known = self._students()
        authors = {parcel.claim.account: parcel.claim.title for parcel in parcels} or {
            account: known[id].name
            for account, id in self._old_accounts.items()
            if id in self._handed_in
        }
        names = {account: name for account, name in authors.items() if account[0] == MOODLE}
        same_people = names and all(map(KnownNames({}, {}, listed).has, names.values()))
        if same_people and names.keys().isdisjoint(claim.account for claim in listed):
            raise CannotRun(
                f"The worksheet lists those who handed in {self._name} under other numbers than "
                "their work has, so it is another assignment's. Nothing was taken."
            )

    def check_twins(self) -> None:
        """Ids that differ only in case, say, are likely one student's."""
        alike = defaultdict(list)
        for id in sorted(self._students()):
            alike[folder_key(id)].append(id)
        twins = [ids for ids in alike.values() if len(ids) > 1 and self._handed_in & set(ids)]
        listed = students.listed(self._connection) if twins else set()
        self._said.concerns += [
            f"{' and '.join(ids)} were taken as different students. If they are one, keep the "
            "work under one id, and remove the other with `nbjudge forget`."
            for ids in twins
            if not listed.issuperset(ids)
        ]

    def _refile(self, moves: list[tuple[str, str]]) -> None:
        """Work that was filed by name goes to the student that its address has now shown."""
        connection, layout, pending = self._connection, self._course.layout, moves
        while free := [
            (old, new)
            for old, new in pending
            if not removal.has_work(connection, layout, self._name, new)
        ]:
            for old, new in free:
                removal.hand_over(connection, layout, self._name, old, new)
                self._said.notes.append(f"The work of {old} is now filed under {new}.")
            pending = sorted(set(pending) - set(free))
        for old, new in pending:
            self._said.concerns.append(
                f"{old} has the address of {new}, and both have handed in {self._name}. "
                f"The work of {new} counts; remove the other with `nbjudge forget`."
            )
        for old, new in moves:
            removal.drop_if_unused(connection, layout, old, new)
        if moves:
            self._handed_in = set(layout.students(layout.submitted, self._name))


def enrol(course: Course, roster: Path) -> Remarks:
    """Puts a roster's people into the gradebook. The caller holds the course's lock."""
    said = Remarks()
    sheet = rosters.open_sheet(roster, said)
    groups = {claim: sheet.membership(index) for index, claim in rosters.claims(sheet).items()}
    with transaction(course) as connection:
        known, accounts = students.load_students(connection), students.load_accounts(connection, "")
        ids = Matcher(known, accounts, said).match(list(groups))
        students.save_students(connection, "", ids, create=True, overwrite=True)
        news = _news(connection, EVERY_ASSIGNMENT, ids, groups)
        save_memberships(connection, EVERY_ASSIGNMENT, {id: m for id, m in news.items() if m})
    return said


def _news(
    connection: sql.Connection,
    assignment: str,
    ids: Mapping[Claim, str],
    given: Mapping[Claim, Membership | None],
) -> dict[str, Membership | None]:
    """What a roster says of each student's team or group. None where the earlier one holds."""
    known = load_memberships(connection, assignment)
    return {
        id: new if (new := given[claim]) and new.replaces(known.get(id), claim.platform) else None
        for claim, id in ids.items()
    }


def find_students(course: Course, named: Sequence[str]) -> list[str]:
    """The ids of students who are named by their ids or their addresses."""
    with reading(course) as connection:
        ids = list(dict.fromkeys(students.find_id(connection, each) for each in named))
    if excluded := sorted(course.excluded.intersection(ids)):
        raise CannotRun(f"{excluded[0]!r} is left out by c.CourseDirectory.student_id_exclude.")
    return ids


def check_canvas_names(
    ids: Mapping[Claim, str], known: Mapping[str, Student], said: Remarks
) -> None:
    """One user id under two names is how a group's hand-in looks without its roster."""
    if misfits := {
        f"{claim.full_name} / {known[id].name}"
        for claim, id in ids.items()
        if claim.platform == CANVAS and id in known
        if not teams.names_fit(claim.full_name, known[id].name)
    }:
        said.concerns.append(
            f"One Canvas id has two names in each of {some(misfits)}. If one is a group's, only "
            "that member has its mark: give Canvas's export of the groups, or a class list with "
            "a `team` column, with --roster."
        )
