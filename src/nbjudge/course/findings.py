"""What the reference's runs have shown. It is kept, so that they are not repeated."""

import platform
import site
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from nbjudge.engine.versions import code_digest
from nbjudge.gradebook import fingerprints
from nbjudge.gradebook.database import reading, transaction
from nbjudge.gradebook.schema import SURVEY, put
from nbjudge.intake.folders import signature
from nbjudge.model.assignment import Plan
from nbjudge.settings import Course


class Findings(Struct, frozen=True):
    surveys: bytes = b""
    faults: list[str] = []
    surroundings: str = ""  # in which the faults were found; "" if they must be looked for again


def load(course: Course, plan: Plan) -> Findings:
    """Empty if the assignment, its settings or nbjudge have changed since."""
    query = SURVEY.select().filter_by(assignment=plan.assignment.name, key=_key(plan))
    with reading(course) as connection:
        row = connection.execute(query).first()
    return msgspec.msgpack.decode(row.surveys, type=Findings) if row else Findings()


def save(course: Course, plan: Plan, findings: Findings) -> None:
    row = {"assignment": plan.assignment.name, "key": _key(plan)}
    with transaction(course) as connection:
        put(connection, SURVEY, [row | {"surveys": msgspec.msgpack.encode(findings)}])


def surroundings(plan: Plan) -> str:
    """Of all outside the course that the reference may depend on. "" if that cannot be told.

    A folder of packages gets a new time whenever one is installed or removed.
    """
    packages = (Path(each) for each in (*site.getsitepackages(), site.getusersitepackages()))
    times = [(str(path), path.stat().st_mtime_ns) for path in packages if path.is_dir()]
    data = [signature(Path(folder))[0] for folder in plan.data_folders.values()]
    if plan.network or not all(data):
        return ""
    return fingerprints.digest(platform.node(), platform.release(), times, data)


def _key(plan: Plan) -> str:
    cells = [(c.released, c.reference) for nb in plan.assignment.notebooks for c in nb.cells]
    tests = fingerprints.of_tests(plan), fingerprints.of_engine(plan)
    return fingerprints.digest(code_digest(), sys.version, cells, tests, plan.confined)
