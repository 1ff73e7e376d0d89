"""Otter on the same submissions and the same tests, one `otter run` per core at a time."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from courses import ROOT, text, write

from benchmarks.classes import conv_submission
from benchmarks.timing import CORES

TEST = """from otter.test_files import test_case
OK_FORMAT = False
name = {name!r}

@test_case(points={points})
def test(env):
    exec({code!r}, env)
"""


def is_test(cell):
    return cell["metadata"].get("nbgrader", {}).get("grade")


def grade(program, folder, size):
    """Returns the seconds taken, and each student's total."""
    program = Path(program).absolute()
    for cell in filter(
        is_test, json.loads((ROOT / "source/conv/tasks.ipynb").read_bytes())["cells"]
    ):
        stamp = cell["metadata"]["nbgrader"]
        test = TEST.format(name=stamp["grade_id"], points=stamp["points"], code=text(cell))
        write(folder / f"tests/{stamp['grade_id']}.py", test)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    options = {
        "env": os.environ | {"PATH": path, "NBGRADER_EXECUTION": "1"},
        "capture_output": True,
    }
    subprocess.run([program, "generate"], cwd=folder, check=True, **options)
    for number in range(size):
        work = conv_submission(number)
        work["cells"] = [cell for cell in work["cells"] if not is_test(cell)]
        write(folder / f"s{number}/tasks.ipynb", work)

    def run(number):
        command = [program, "run", "-a", folder / "autograder.zip", "--no-logo", "tasks.ipynb"]
        subprocess.run(command, cwd=folder / f"s{number}", check=True, **options)
        tests = json.loads((folder / f"s{number}/results.json").read_bytes())["tests"]
        return f"s{number}", sum(test.get("score", 0) for test in tests)

    started = time.perf_counter()
    with ThreadPoolExecutor(CORES) as threads:
        totals = dict(threads.map(run, range(size)))
    return time.perf_counter() - started, totals
