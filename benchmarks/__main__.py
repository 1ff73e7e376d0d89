"""Prints every figure of docs/performance.md: `make benchmark`."""

import argparse
import compileall
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests/support"))  # the benchmark builds courses as the tests do

from benchmarks import browser, classes, commands, server, similar, small_classes  # noqa: E402
from benchmarks.grading import Comparison  # noqa: E402
from benchmarks.timing import CORES, timed  # noqa: E402

SMALL = 300


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def span(values, form="{:.1f}"):
    values = list(values)
    return "–".join(dict.fromkeys(form.format(value) for value in (min(values), max(values))))


def grading(folder, keys):
    """Returns the comparisons by key."""
    columns = "Course", "Students", "nbgrader, s", "nbjudge, s", "Ratio"
    table("Large classes, beside one process of nbgrader for each core", *columns)
    comparisons, costs = {}, []
    for key in keys:
        each = comparisons[key] = Comparison(key, folder / key)
        ours, lines = each.round()
        stock = [line.at(each.size) for line in lines]
        ratio = span(seconds / ours.seconds for seconds in stock) + "×"
        row(each.kind.title, each.size, span(stock, "{:.0f}"), f"{ours.seconds:.1f}", ratio)
        costs.append(
            (
                each.kind.title,
                span((1000 * CORES * line.each for line in lines), "{:.0f}"),
                f"{1000 * CORES * ours.seconds / each.size:.0f}",
                f"{1000 * each.floor():.0f}",
                f"{1000 * ours.cpu / each.size:.1f}",
                f"{ours.megabytes:.0f}",
                f"{each.stored_megabytes():.0f}",
            )
        )
    columns = "nbgrader", "nbjudge", "Floor", "The parent alone", "Parent, MB", "`autograded/`, MB"
    table("Core-ms a submission", "Course", *columns)
    for cells in costs:
        row(*cells)
    return comparisons


def real_courses(folder, keys):
    columns = "Course", "Students", "nbgrader, s", "nbjudge, s", "Ratio", "4 more, s", "Runs each"
    table("The very first `grade`, beside one process of nbgrader", *columns)
    for key in keys:
        for each in small_classes.compare(key, folder / key):
            times = (f"{seconds:.1f}" for seconds in (each.stock, each.first))
            ratio, title = f"{each.stock / each.first:.1f}×", small_classes.KINDS[key].title
            row(title, each.size, *times, ratio, f"{each.later:.1f}", f"{each.runs:.1f}")


def authoring(comparisons):
    table("Authoring, in seconds", "Course", "`release`", "`audit`")
    for each in comparisons.values():
        root, name = each.course.root, each.course.assignment
        row(
            each.kind.title,
            *(f"{timed(root, 'nbjudge', c, name).seconds:.1f}" for c in ("release", "audit")),
        )


def others(folder, large):
    conv = classes.KINDS["conv"]
    small = classes.hand_in(conv, classes.course_of(conv, folder / "small/course"), range(SMALL))
    first = timed(small.root, "nbjudge", "grade", "conv")
    sizes = {SMALL: small, large.size: large.course}
    taken = [commands.on_a_class(course, size) for size, course in sizes.items()]
    table(
        "Other commands on `conv`: seconds (MB)", "Command", *(f"{size} students" for size in sizes)
    )
    row("`grade`", f"{first.seconds:.1f} ({first.megabytes:.0f})", "above")
    for title in taken[0]:
        row(title, *(f"{t[title].seconds:.1f} ({t[title].megabytes:.0f})" for t in taken))
    table("Beside nbgrader", "Job", "nbgrader, s", "nbjudge, s", "Ratio")
    pairs = commands.beside_nbgrader(folder / "beside", SMALL, taken[0]["`feedback`"].seconds)
    for title, (theirs, ours) in pairs.items():
        row(title, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}×")


def serving(folder, large):
    table("The server", "What", "Seconds")
    conv = classes.course_of(classes.KINDS["conv"], folder / "served")
    for title, seconds in server.hand_ins(conv).items():
        row(f"`conv`: {title}", f"{seconds:.2f}")
    for name, course in (
        ("`conv`", large.course),
        ("essays", server.essays(folder / "essays", large.size)),
    ):
        for title, seconds in server.graders_pages(course).items():
            row(f"{large.size} students, {name}: {title}", f"{seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*classes.KINDS, *small_classes.KINDS]
    parser.add_argument(
        "courses", nargs="*", metavar="COURSE", help=f"only grade these: {', '.join(known)}"
    )
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "src", quiet=1)
    lines = Path("/proc/cpuinfo").read_text().split("\n")
    processor = next(line for line in lines if "model name" in line).partition(":")[2]
    python, nbgrader = platform.python_version(), version("nbgrader")
    print(f"{CORES} cores of{processor}, Python {python}, nbgrader {nbgrader}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        chosen = arguments.courses or known
        real_courses(folder, [key for key in chosen if key in small_classes.KINDS])
        comparisons = grading(folder, [k for k in chosen if k in classes.KINDS])
        if not arguments.courses:
            others(folder, comparisons["conv"])
            serving(folder, comparisons["conv"])
            authoring(comparisons)
            print("\n### The lesson in the browser\n")
            browser.main()
            print("\n### Similar work\n")
            similar.main()


if __name__ == "__main__":
    main()
