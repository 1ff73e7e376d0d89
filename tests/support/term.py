"""A made-up class that hands in `ps` on a server whose clock the test sets."""

import json
from datetime import datetime, timedelta

import servers
import warm
from courses import Course, answered, write
from problem_set import DUE, SOURCE, UNWRITTEN

DEADLINE = datetime(2027, 3, 1, 18)
PDF = b"%PDF-1.7"
# For the server's process. It reads the time from a file, and a test may ask as often as it likes.
BY_THE_TESTS_CLOCK = """
from datetime import datetime, timedelta
from pathlib import Path
from time import perf_counter
from nbjudge.gradebook import calendar
from nbjudge.web import feedback, guards, students

def now(started=perf_counter()):
    # It creeps on, since no two uploads have the same time.
    creep = timedelta(milliseconds=perf_counter() - started)
    return datetime.fromisoformat(Path("clock").read_text()) + creep

calendar.now = now
feedback.PROCESSES = 1
students.HURRY = 60
guards.Rate.spend = lambda *_: None
"""


class Term(Course):
    def __init__(self, root, config=""):
        super().__init__(root, "ps", f"c.NbJudge.open = True\n{DUE}{config}")
        self.set_clock(hours=-100)

    def start(self, teams, source=SOURCE):
        """`teams` has the team of each student, or ""."""
        self.author(source)
        warm.release(self)
        rows = [f"{id},Made-up {id.title()},{id}@example.org,{team}" for id, team in teams.items()]
        roster = write(self.root / "roster.csv", "\n".join(["student,name,email,team", *rows]))
        self.nbjudge("invite", "--roster", roster)
        self.links = servers.links_in(self.root / "links.csv")
        return self

    def serve(self, prepare=""):
        return servers.Server(self, prepare=BY_THE_TESTS_CLOCK + prepare)

    def set_clock(self, **after_deadline):
        self.now = DEADLINE + timedelta(**after_deadline)
        write(self.root / "clock.new", self.now.isoformat()).replace(self.root / "clock")

    def work(self, x, essay=UNWRITTEN):
        """x = 6 earns 6, x = 4 earns 2, and x = 5 earns nothing."""
        return json.dumps(answered(self.read("release"), x=f"x = {x}", essay=essay)).encode()

    def untouched(self):
        return self.path("release").read_bytes()

    def exported(self):
        return servers.exported(self)


def release_marks(server, released=True):
    address = f"{server.instructor}/{server.course.assignment}/publish"
    assert server.post(address, {"published": "yes" if released else "no"}).status == 303
