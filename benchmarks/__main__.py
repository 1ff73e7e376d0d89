"""Prints every figure of docs/performance.md from one run: `make benchmark`."""

import argparse
import compileall
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))  # the benchmark builds courses as the tests do

from courses import solved, write  # noqa: E402

from benchmarks import classes, otter  # noqa: E402
from benchmarks.timing import CORES, Line, median, timed, together  # noqa: E402

STOCK_SIZE = 20 * CORES
COMMANDS = {
    "grade, nothing changed": ("grade", "conv"),
    "feedback": ("feedback", "conv"),
    "report": ("report", "conv"),
    "export to CSV": ("export", "conv", "-o", "marks.csv"),
    "export to XLSX": ("export", "conv", "-o", "marks.xlsx"),
    "release": ("release", "conv"),
    "extend": ("extend", "conv", "s1", "--days", "1"),
    "forget": ("forget", "s2", "--yes"),
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def stock_grading(folder, build):
    """One `nbgrader autograde` per core, each with its own share of the class and gradebook."""
    seconds = []
    for size in (CORES, STOCK_SIZE):
        shares = [
            build(folder / f"{size}-{core}", range(core, size, CORES), stock=True)
            for core in range(CORES)
        ]
        commands = [(share.root, "nbgrader", "autograde", share.assignment) for share in shares]
        seconds.append(together(*commands).seconds)
    marks = {student: m for share in shares for student, m in share.grades().items()}
    return Line.through(CORES, seconds[0], STOCK_SIZE, seconds[1]), marks, shares[0]


def our_grading(title, course, size, stock, marks):
    ours = timed(course.root, "nbjudge", "grade", course.assignment)
    found = course.grades()
    if len(found) != size or any(found[student] != marks[student] for student in marks):
        raise SystemExit(f"{title}: the two graders' scores differ")
    ratio = stock.at(size) / ours.seconds
    each = f"{1000 * CORES * ours.seconds / size:.1f}"
    row(
        title,
        size,
        f"{stock.at(size):.0f}",
        f"{ours.seconds:.1f}",
        f"{ratio:.1f}×",
        each,
        f"{ours.megabytes:.0f}",
    )
    return ours.seconds


def floor(size):
    """Core-milliseconds a submission, with every core busy."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
    options = {
        "env": environment,
        "cwd": ROOT,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
    }
    shares = [
        subprocess.Popen(
            [sys.executable, "-m", "benchmarks.floor", *map(str, (size, n, CORES))], **options
        )
        for n in range(CORES)
    ]
    return 1000 * sum(float(share.communicate()[0]) for share in shares) / size


def main(folder, sizes, otter_program):
    compileall.compile_dir(ROOT / "src", quiet=1)
    cpu = next(
        line for line in Path("/proc/cpuinfo").read_text().split("\n") if "model name" in line
    )
    print(
        f"{CORES} cores of{cpu.partition(':')[2]}, "
        f"Python {platform.python_version()}, nbgrader {version('nbgrader')}"
    )
    print(f"Stock is measured on {CORES} and {STOCK_SIZE} submissions, and extended linearly.")

    stock, marks, stock_course = stock_grading(folder / "stock", classes.conv)
    table(
        "Grading",
        "Course",
        "Submissions",
        "nbgrader, s",
        "nbjudge, s",
        "Ratio",
        "Core-ms each",
        "Parent, MB",
    )
    courses = {size: classes.conv(folder / f"conv{size}", range(size)) for size in sizes}
    seconds = {
        size: our_grading("conv", course, size, stock, marks) for size, course in courses.items()
    }
    small = sizes[0]
    course = classes.tables(folder / "tables", range(small))
    our_grading(
        "pandas and matplotlib", course, small, *stock_grading(folder / "plots", classes.tables)[:2]
    )

    table("One more conv submission", "Grader", "Core-ms")
    if otter_program:
        taken, totals = otter.grade(otter_program, folder / "otter", STOCK_SIZE // 2)
        same = sum(total == sum(marks[student].values()) for student, total in totals.items())
        row(
            f"Otter, `otter run` ({same} of {len(totals)} scores agree)",
            f"{1000 * CORES * taken / len(totals):.0f}",
        )
    row("nbgrader", f"{1000 * CORES * stock.each:.0f}")
    if len(sizes) > 1:
        ours = Line.through(small, seconds[small], sizes[-1], seconds[sizes[-1]])
        row("nbjudge", f"{1000 * CORES * ours.each:.1f}")
    row("Floor: fork and plain `exec`", f"{floor(small):.1f}")

    table(
        "Other commands: seconds, and the parent's MB", "Command", *(f"{s} students" for s in sizes)
    )
    taken = {}
    for title, command in COMMANDS.items():
        for course in courses.values() if title == "extend" else ():
            course.configure("c.NbJudge.due_dates = {'conv': '2027-03-01'}")
        taken[title] = [timed(course.root, "nbjudge", *command) for course in courses.values()]
        row(title, *(f"{t.seconds:.1f} ({t.megabytes:.0f})" for t in taken[title]))

    table("Beside nbgrader", "Job", "nbgrader, s", "nbjudge, s", "Ratio")

    def compare(title, theirs, ours):
        row(title, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}×")

    one, other = (classes.conv(folder / f"one{s}", [1], stock=s) for s in (False, True))
    compare(
        "grade one submission",
        median(other.root, "nbgrader", "autograde", "conv", "--force"),
        median(one.root, "nbjudge", "grade", "conv", "--force"),
    )
    pages = [
        timed(c.root, "nbgrader", "generate_feedback", "conv").seconds
        for c in (other, stock_course)
    ]
    line = Line.through(1, pages[0], STOCK_SIZE // CORES, pages[1])
    compare(f"feedback for {small}", line.at(small), taken["feedback"][0].seconds)
    alone = write(folder / "student/tasks.ipynb", solved()).parent
    compare(
        "`check`, beside `validate`",
        median(alone, "nbgrader", "validate", "tasks.ipynb"),
        median(alone, "nbjudge", "check", "tasks.ipynb"),
    )
    compare("`--help`", median(alone, "nbgrader", "--help"), median(alone, "nbjudge", "--help"))
    row("`audit conv`", "", f"{timed(one.root, 'nbjudge', 'audit', 'conv').seconds:.2f}", "")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sizes", type=int, nargs="+", default=[300, 3000, 10000])
parser.add_argument(
    "--otter", default=shutil.which("otter"), help="the otter program, to time it too"
)
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary), sorted(arguments.sizes), arguments.otter)
