"""For tests that are not about the engine: real workers, kept between commands."""

import contextlib
import hashlib
import json

import msgspec
import pytest
from msgspec.structs import replace

from nbjudge.authoring.release import publish
from nbjudge.course import autograde_hook, decisions, reference, version
from nbjudge.course.assignment import load_plan
from nbjudge.course.book import load_standings, read
from nbjudge.course.writing import writing
from nbjudge.disk import Layout
from nbjudge.engine import pool
from nbjudge.intake import folders
from nbjudge.settings import Course

MOST_POOLS = 4
# By plan and order. The engine gives the same work the same result, so it is run only once.
RESPONSES = {}


def _key(plan):
    return hashlib.sha256(msgspec.json.encode(replace(plan, secret_folders=()))).digest()


class Kept(pool.Pool):
    def carry_out(self, order):
        if self.plan.data_folders or self.plan.network:  # these can change under the same plan
            return super().carry_out(order)
        key = _key(self.plan), hashlib.sha256(msgspec.msgpack.encode(order)).digest()
        response = RESPONSES.get(key) or super().carry_out(order)
        if not (response.graded and response.graded.result.problem):  # that may be by chance
            RESPONSES[key] = response
        return response

    def close(self):
        pass


@pytest.fixture(scope="module", autouse=True)
def warm_workers():
    """Courses with the same assignment and settings share one worker."""
    pools, real = {}, pool.Pool

    def shared(plan, *_):
        key = _key(plan)
        pools[key] = pools.pop(key, None) or Kept(plan, 1)
        if len(pools) > MOST_POOLS:
            real.close(pools.pop(next(iter(pools))))
        return pools[key]

    with pytest.MonkeyPatch.context() as patch:
        for module in (pool, autograde_hook, reference):
            patch.setattr(module, "Pool", shared)
        patch.setattr(pool, "early_workers", lambda _: contextlib.nullcontext([]))
        yield
    for kept in pools.values():
        real.close(kept)


def opened(course):
    """Its settings and its plan, as a command would read them now."""
    with contextlib.chdir(course.root):
        settings = Course.here()
        return settings, load_plan(settings, course.assignment)


def standings(course):
    return {standing.student.id: standing for standing in load_standings(*opened(course))}


def release(course):
    """Without the proof, which would run the reference twenty times."""
    with contextlib.chdir(course.root):
        settings, name = Course.here(), course.assignment
        publish(settings, name, version.from_source(settings, name), lambda lost: True)


def hand_in(course, student, content, time, name="tasks.ipynb"):
    """As the server does, before it grades anything."""
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    folders.receive(Layout(course.root), course.assignment, student, {name: content}, time)


def decide(course, student, cell, place=None, **values):
    """As a grader does on the server: for the attempt on their desk, or the one at this place."""
    with writing(*opened(course), [student]) as book:
        found = book.standing(book.owner(student))
        attempt = next(a for a in found.history if a.place == (place or found.desk.place))
        decisions.enter(book, attempt, ("tasks", cell), "Made-up Grader", **values)


def set_flag(course, student, raised):
    with writing(*opened(course), [student]) as book:
        decisions.set_flag(book, student, raised, "Made-up Grader")


def seen_by(course, student):
    return read(*opened(course), [student]).seen_by(student)
