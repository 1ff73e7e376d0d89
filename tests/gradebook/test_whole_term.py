"""Plays terms at random on a real server, and checks after each step what must always hold.

`NBJUDGE_TERMS=100` plays that many longer terms, with new seeds. The students are made up.
"""

import itertools
import json
import os
import shutil
from datetime import timedelta

import warm
from courses import answered, find, text, write
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from problem_set import SOURCE, UNWRITTEN
from term import DEADLINE, PDF, Term, release_marks
from warm import warm_workers  # noqa: F401

from nbjudge.course import grade
from nbjudge.course.book import read
from nbjudge.engine import pool
from nbjudge.gradebook import fingerprints

TERMS = int(os.environ.get("NBJUDGE_TERMS", 0))
SEED = 1  # its few terms include a late upload that is worse than the one before
TEAMS = {"ann": "Red", "boris": "Red", "chen": "Blue", "dina": "Blue", "egor": ""}
SETTINGS = """
c.NbJudge.teams = True
c.NbJudge.attempts = 4
c.NbJudge.close = "2027-03-04 18:00"
"""
# The test grades in place of the server, so that it decides what happens in between.
NO_GRADING = """
import asyncio
from nbjudge.web.grading import Grading
Grading.watch = lambda _: asyncio.sleep(0)
Grading.ask = lambda *_, **__: asyncio.create_task(asyncio.sleep(0))
"""
EXACT_TESTS = "assert x == 6", "assert x >= 5"

students = st.sampled_from(list(TEAMS))
answers = st.tuples(st.sampled_from([6, 4, 5]), st.sampled_from(["One.", "Two.", UNWRITTEN]))
pauses = st.sampled_from([0, 2, 13])  # in hours
uploads = answers | answers.map(list) | st.sampled_from(["pdf", "untouched"])


def team_of(student):
    return {id for id, team in TEAMS.items() if id == student or (team and team == TEAMS[student])}


class WholeTerm(RuleBasedStateMachine):
    runs = {}  # by tests and work, since the same work comes in many terms

    def __init__(self, fresh, root):
        super().__init__()
        self.course = Term(shutil.copytree(fresh.root, root), SETTINGS)
        self.course.links, self.serial = fresh.links, itertools.count()
        self.server = self.course.serve(NO_GRADING)
        self.acknowledged = []  # each student with a file
        self.days = dict.fromkeys(TEAMS, 0)  # of their extensions
        self.is_released = False
        self.rows, self.pages = {}, {}  # the export and the students' pages after the last step
        self.may_move, self.may_fall = set(TEAMS), set(TEAMS)  # whose marks, in this step
        self.may_learn = True  # whether this step may change what students are shown

    def teardown(self):
        self.server.__exit__()
        shutil.rmtree(self.course.root)

    @initialize(counts=st.sampled_from(["latest", "best"]), hours=st.sampled_from([-1, -14]))
    def begin(self, counts, hours):
        self.course.configure(f"c.NbJudge.counts = {counts!r}")
        self.course.set_clock(hours=hours)
        self.opened = warm.opened(self.course)
        self.upload("boris", [(4, "One.")], "grades", 0)
        self.upload("egor", [(6, "Two.")], "grades", 0)

    def tick(self, **passed):
        since_deadline = self.course.now + timedelta(**passed) - DEADLINE
        self.course.set_clock(seconds=since_deadline.total_seconds())

    def is_late(self, student):
        days = max(self.days[id] for id in team_of(student))
        return self.course.now > DEADLINE + timedelta(days=days)

    def content(self, kind):
        if kind == "pdf":
            return PDF + str(next(self.serial)).encode()
        if kind == "untouched":
            return self.course.untouched()
        document = json.loads(self.course.work(*kind))
        if isinstance(kind, list):  # the same answers in another file
            document["metadata"]["saved"] = next(self.serial)
        return json.dumps(document).encode()

    def came(self, student, kind, content):
        self.acknowledged.append((student, content))
        self.may_move |= team_of(student)
        if not (self.is_late(student) or isinstance(kind, str)):
            self.may_fall |= team_of(student)

    def catch_up(self):
        """As the server does."""
        for student in TEAMS:
            while todo := grade.pending(*self.opened, student):
                (whose, contents), plan = todo, self.opened[1]
                if (key := (fingerprints.of_tests(plan), whose.work)) not in self.runs:
                    self.runs[key] = pool.Pool(plan).grade(contents)
                grade.store(*self.opened, [(whose, self.runs[key])])

    @rule(
        student=students,
        kinds=st.lists(uploads, min_size=1, max_size=3),
        then=st.sampled_from(["grades", "is killed", "is busy"]),
        pause=pauses,
    )
    def upload(self, student, kinds, then, pause):
        """Team-mates take turns, and nothing is graded until all have sent theirs."""
        self.tick(hours=pause)
        senders = itertools.cycle([student, *sorted(team_of(student) - {student})])
        for sender, kind in zip(senders, kinds, strict=False):
            self.tick(minutes=1)
            content = self.content(kind)
            if then == "is busy":  # it stores the upload without a look at the limits
                warm.hand_in(self.course, sender, content, self.course.now)
            elif (status := self.server.upload(sender, content).status) == 403:
                continue
            else:
                assert status in (200, 202, 422)
            self.came(sender, kind, content)
        if then == "is killed":
            self.restart()
        self.catch_up()

    @rule(student=students, kind=answers | st.just("pdf"), hours_ago=st.sampled_from([0, 40, None]))
    def download(self, student, kind, hours_ago):
        self.tick(minutes=1)
        folder, content = self.course.root / f"download-{next(self.serial)}", self.content(kind)
        write(folder / student / "ps/tasks.ipynb", content)
        if hours_ago is not None:
            time = self.course.now - timedelta(hours=hours_ago, seconds=30)
            write(folder / student / "ps/timestamp.txt", f"{time} UTC")
        assert self.course.grade(folder, expect=None).returncode in (0, 1)
        self.came(student, kind, content)
        if hours_ago != 0 and kind != "pdf":  # it may have been on time
            self.may_fall |= team_of(student)

    @rule(student=students, kind=answers, pause=pauses)
    def collect_from_the_exchange(self, student, kind, pause):
        self.tick(hours=pause, minutes=1)
        owner, content = read(*self.opened).owner(student), self.content(kind)
        self.course.submit(owner, content)
        self.course.submit(owner, f"{self.course.now} UTC", "timestamp.txt")
        self.course.submit(owner, str(next(self.serial)), "submission_secret.txt")
        self.came(student, kind, content)
        self.catch_up()

    @rule(turn=st.integers(0, 5), points=st.sampled_from([0, 1.5, 4]), here=st.booleans())
    def mark(self, turn, points, here):
        found = warm.standings(self.course)
        owners = [id for id, standing in found.items() if standing.score is not None]
        owner, before = owners[turn % len(owners)], self.manual_marks()
        if here:
            essay = essay_in(found[owner].desk)
            warm.decide(self.course, owner, "essay", points=points)
        else:
            essay = text(find(self.course.read("autograded", owner), "essay"))
            self.course.mark_by_hand(owner, "essay", points)
        same = (a for a in found[owner].history if a.score is not None and essay_in(a) == essay)
        assert self.manual_marks() == before | {(owner, a.place): points for a in same}
        self.may_move = self.may_fall = team_of(owner)
        self.may_learn = self.is_released

    @rule()
    def release_or_hide_the_marks(self):
        self.is_released = not self.is_released
        release_marks(self.server, self.is_released)

    @rule()
    def release_other_tests(self):
        is_first = find(self.course.read("source"), "x_exact")["source"] == EXACT_TESTS[0]
        self.course.author(answered(SOURCE, x_exact=EXACT_TESTS[is_first]))
        decided = self.manual_marks()
        warm.release(self.course)
        self.opened = warm.opened(self.course)
        self.catch_up()
        assert self.manual_marks() == decided
        self.may_move = self.may_fall = set(TEAMS)

    def manual_marks(self):
        attempts = ((id, a) for id, s in warm.standings(self.course).items() for a in s.history)
        return {(id, a.place): m.points for id, a in attempts for m in a.marks if m.by_hand}

    @rule(student=students, days=st.integers(0, 2), attempts=st.integers(1, 3))
    def extend(self, student, days, attempts):
        self.days[student] = max(self.days[id] for id in team_of(student)) + days
        options = "--days", self.days[student], "--attempts", attempts
        self.course.nbjudge("extend", "ps", f"{student}@example.org", *options)
        self.may_move = team_of(student)

    @rule(hours=st.sampled_from([2, 13, 30]))
    def wait(self, hours):
        self.tick(hours=hours)

    @rule()
    def restart(self):
        self.server.kill()
        self.server = self.course.serve(NO_GRADING)

    @invariant()
    def all_is_well(self):
        rows = self.course.exported()
        pages = {
            id: self.server.get(link, Accept="application/json").json["ps"]
            for id, link in self.course.links.items()
        }
        self.no_acknowledged_work_is_lost()
        for id, row in rows.items():
            assert all(mark_in(rows[mate]) == mark_in(row) for mate in team_of(id)), id
            if self.is_released:
                assert all(pages[id][key] == row[key] for key in ("status", "score")), id
            if id not in self.may_move:
                assert mark_in(row) == mark_in(self.rows[id]), id
            elif id not in self.may_fall and self.rows[id]["score"] is not None:
                assert row["score"] >= self.rows[id]["score"], id
        assert self.may_learn or pages == self.pages
        self.rows, self.pages = rows, pages
        self.may_move, self.may_fall, self.may_learn = set(), set(), True

    def no_acknowledged_work_is_lost(self):
        book = read(*self.opened)
        for student, content in self.acknowledged:
            folders = (attempt.folder for attempt in book.seen_by(student).history)
            assert any((folder / "tasks.ipynb").read_bytes() == content for folder in folders)


def essay_in(attempt):
    return text(find(json.loads((attempt.folder / "tasks.ipynb").read_bytes()), "essay"))


def mark_in(row):
    return [row[key] for key in ("status", "score", "penalty", "x", "essay", "handed_in")]


def test_a_term_loses_no_work_and_moves_no_mark_without_cause(tmp_path):
    fresh, numbers = Term(tmp_path / "fresh").start(TEAMS), itertools.count()
    run_state_machine_as_test(
        seed(None if TERMS else SEED)(lambda: WholeTerm(fresh, tmp_path / str(next(numbers)))),
        settings=settings(
            max_examples=TERMS or 4,
            stateful_step_count=40 if TERMS else 18,
            derandomize=not TERMS,
            phases=[Phase.generate],  # shrinking would start hundreds of servers
        ),
    )
