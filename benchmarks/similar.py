"""Times `nbjudge similar` and its page: `python -m benchmarks.similar [SIZE...]`.

The class is made up. Its answers to `conv` are random programs, and five are disguised copies.
"""

import json
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

from conv_answers import RIGHT
from copied_work import copy_of
from courses import RELEASED, Course, answered
from servers import Server

from benchmarks.timing import timed

COPIES = 5
NAMES = ["out", "row", "total", "size", "i", "j"]
FORMS = "{} + {}|{} * {}|{} - {}|({}) // {}|({})[{}]|max({}, {})|np.dot({}, {})|np.sum({}) / {}"
LINES = ["{0} = {1}", "{0} += {1}", "if {1} > {0}:\n        {0} = 0", "{0}.append({1})"]


def expression(chance, depth):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice([*NAMES, "1", "2", "len(row)", "out.shape[0]"])
    return chance.choice(FORMS.split("|")).format(*(expression(chance, depth - 1) for _ in "ab"))


def answers(number):
    """Ten statements for each task."""
    chance = random.Random(number)

    def line():
        return chance.choice(LINES).format(chance.choice(NAMES), expression(chance, 2))

    return {t: "\n    ".join([f"def {t}(x):", *(line() for _ in range(10))]) for t in RIGHT}


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(root, size):
    # The server would grade the whole class if the assignment were open.
    course = Course.conv(root, "c.NbJudge.assignments = {'conv': {'open': False}}")
    course.nbjudge("release", "conv")
    for number in range(size - COPIES):
        course.submit(f"s{number}", answered(RELEASED, **answers(number)))
    for number in range(COPIES):
        course.submit(f"copy{number}", answered(RELEASED, **copy_of(answers(number))))

    before = children_cpu()
    seconds = timed(root, "nbjudge", "similar", "conv", "-o", "pairs.json").seconds
    cpu, pairs = children_cpu() - before, json.loads((root / "pairs.json").read_bytes())
    first = [pair["students"] for pair in pairs[:COPIES]]
    found = sum([f"copy{number}", f"s{number}"] in first for number in range(COPIES))
    print(f"{size} students: {seconds:.1f} s, {cpu:.1f} s of CPU")
    print(f"  Pairs listed: {len(pairs)}. Copies among the first {COPIES}: {found}.")

    with Server(course) as server:
        address, started = f"{server.instructor}/conv/similar", time.perf_counter()
        while "being compared" in server.get(address).text:
            time.sleep(1)
        print(f"  The page is ready after {time.perf_counter() - started:.1f} s.")
        views = []
        for _ in range(9):
            started = time.perf_counter()
            server.get(address)
            views.append(time.perf_counter() - started)
        print(f"  A later view: {statistics.median(views):.3f} s, at most {max(views):.3f} s.")


def main(*sizes):
    for size in sizes or (1000, 3000):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), size)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
