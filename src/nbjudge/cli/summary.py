"""What `grade` prints: progress, the marks, and last of all whatever needs a person."""

import contextlib
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Column, Table

from nbjudge.cli.terminal import plain, print_concerns, print_list
from nbjudge.course.grade import Batch
from nbjudge.gradebook.concerns import Titles, needs_a_person
from nbjudge.language import number
from nbjudge.model.assignment import Assignment, Plan, Task
from nbjudge.model.marks import Standing, Status
from nbjudge.model.results import Verdict

LARGE_CLASS = 40
MOST_REPAIRS = 30
LOG_WIDTH = 120  # a log or pipe has no width of its own


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    columns = ("Grading", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left")
    console = Console(stderr=True)
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


def show(plan: Plan, batch: Batch, standings: Sequence[Standing], concerns: list[str]) -> int:
    """Returns the exit code."""
    assignment, titles = plan.assignment, Titles(plan.assignment)
    handed_in = [s for s in standings if s.status is not Status.NOT_SUBMITTED]
    _print_marks(assignment, titles, handed_in)
    counts = Counter(standing.status for standing in standings)
    states = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    unchanged = sum(s.folder is not None and s.student.id not in batch.graded for s in handed_in)
    typer.echo(
        f"{assignment.name}: {states}. "
        f"This run: {len(batch.graded)} new or changed, {unchanged} unchanged."
    )
    if not plan.confined:
        typer.echo("Students' code ran unconfined.")
    if count := len(batch.pages_removed):
        again = f"run `nbjudge feedback {assignment.name}`"
        typer.echo(f"The feedback of {count} of them was out of date, and is removed: {again}.")
    if batch.reference:
        print_list("Unprotected tests", batch.reference.unprotected)
        faults = batch.reference.faults
        concerns = [f"The reference answers miss points: {fault}" for fault in faults] + concerns

    print_list("Changed scores", [line for s in handed_in for line in _change(batch, s)])
    earlier = (
        s
        for s in handed_in
        if s.place != s.history[-1].place and s.attempt < s.attempts
        if s.score is not None and s.student.id in batch.before
    )
    print_list(
        "An earlier attempt counts",
        [f"{s.student.id}: {s.attempt} of {s.attempts}" for s in earlier],
    )
    repairs = [(s, item) for s in handed_in for item in s.notes if not item.flag]
    lines = [f"{s.student.id}: {titles.say(item, s)}" for s, item in repairs[:MOST_REPAIRS]]
    if (more := len(repairs) - len(lines)) > 0:
        lines.append(f"and {more} more: see `nbjudge report {assignment.name}`")
    print_list("Repairs", lines)
    return print_concerns(concerns, needs_a_person(assignment, standings))


def _change(batch: Batch, standing: Standing) -> list[str]:
    """In the table's own terms: after the late penalty, with the bonus apart."""
    before = batch.before.get(standing.student.id)
    if not before or standing.score is None:
        return []
    (score, bonus), now = map(number, before), (number(standing.score), number(standing.bonus))
    line = f"{standing.student.id}: {score} -> {now[0]}"
    if bonus != now[1]:
        return [f"{line}, bonus {bonus} -> {now[1]}"]
    return [line] if score != now[0] else []


def _print_marks(assignment: Assignment, titles: Titles, standings: Sequence[Standing]) -> None:
    """Each student's points for each task, or where that is too wide, a table of each."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not (console.is_terminal or "COLUMNS" in os.environ):
        console.width = LOG_WIDTH
    names = {task: titles.task(task) for task in assignment.tasks}
    if len(standings) <= LARGE_CLASS:
        whole = _by_student(assignment, names, standings)
        unfolded = console.measure(whole, options=console.options.update_width(10**6))
        if unfolded.maximum <= console.width:
            console.print(whole)
            return
        console.print(_by_student(assignment, {}, standings), "")
    console.print(_by_task(assignment, names, standings))


def _table(first: str, *others: str) -> Table:
    titles = (title.replace(" /", "\n/") for title in others)  # the maximum goes below
    columns = (Column(title, justify="right", no_wrap=True) for title in titles)
    first_column = Column(first, overflow="fold")
    return Table(first_column, *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))


def _points(standing: Standing, task: Task) -> str:
    own = (m for m in standing.marks if (m.notebook, m.task) == (task.notebook, task.name))
    verdicts = [mark.outcome.verdict for mark in own if mark.outcome and not mark.by_hand]
    limits = (Verdict.OUT_OF_TIME, Verdict.OUT_OF_MEMORY)
    limit = next((f" ({verdict})" for verdict in limits if verdict in verdicts), "")
    return number(standing.tasks.get(task.label)) + limit


def _by_student(
    assignment: Assignment, tasks: dict[Task, str], standings: Sequence[Standing]
) -> Table:
    totals: dict[str, Callable[[Standing], float | None]] = {}
    if any(standing.penalty for standing in standings):
        totals["late"] = lambda standing: -standing.penalty or None
    totals[f"score /{assignment.maximum:g}"] = lambda standing: standing.score
    if assignment.bonus:
        totals["bonus"] = lambda standing: standing.bonus
    headings = (f"{name} /{task.maximum + task.bonus:g}" for task, name in tasks.items())
    table = _table("student", *headings, *totals, "status")
    for standing in standings:
        points = [_points(standing, task) for task in tasks]
        sums = [number(total(standing)) for total in totals.values()]
        table.add_row(plain(standing.student.id), *points, *sums, standing.status)
    return table


def _by_task(
    assignment: Assignment, tasks: dict[Task, str], standings: Sequence[Standing]
) -> Table:
    table = _table("task", "mean", "full marks", "some", "zero")

    def add(name: str, maximum: float, marks: list[float | None]) -> None:
        given = [mark for mark in marks if mark is not None]
        full = sum(mark >= maximum for mark in given)
        zero = sum(0 >= mark < maximum for mark in given)
        mean = number(statistics.fmean(given) if given else None)
        table.add_row(
            f"{name} /{maximum:g}", mean, *map(str, (full, len(given) - full - zero, zero))
        )

    for task, name in tasks.items():
        add(name, task.maximum + task.bonus, [s.tasks.get(task.label) for s in standings])
    add("score", assignment.maximum, [s.score for s in standings])
    return table
