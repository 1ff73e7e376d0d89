"""What a worker is told, and what it answers, whether it is on this machine or in a cluster."""

import math

from msgspec import Struct
from msgspec.msgpack import Decoder

from nbjudge.model.assignment import Plan
from nbjudge.model.notes import Kind, note
from nbjudge.model.results import Graded, Result
from nbjudge.model.survey import Survey
from nbjudge.model.work import Contents, Job


class Brief(Struct, frozen=True):
    plan: Plan
    core: int | None = None  # the core that the worker is pinned to


class Order(Struct, frozen=True):
    job: Job | Contents | None = None  # None: learn from the reference
    surveys: bytes = b""  # what was learned from the reference, encoded
    seconds: float = math.inf  # for the whole job, not counting waits for a core


class Response(Struct, frozen=True):
    graded: Graded | None = None
    surveys: bytes = b""
    refusal: str = ""  # why this machine cannot confine


ORDER, RESPONSE, SURVEYS = Decoder(Order), Decoder(Response), Decoder(dict[str, Survey])


def fault(reason: object) -> Graded:
    problem = note(
        "Grading failed through no fault of the student: {reason}", kind=Kind.FAULT, reason=reason
    )
    return Graded(Result(problem=problem))


def over_budget(order: Order) -> Graded:
    limit = f"{order.seconds:g}"
    problem = note("Grading took more than {limit} s in all.", kind=Kind.LIMIT, limit=limit)
    return Graded(Result(problem=problem))
