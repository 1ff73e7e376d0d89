from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain


def extend(
    assignment: AssignmentName,
    students: Annotated[
        list[str],
        typer.Argument(
            metavar="STUDENT... [UNTIL]",
            help='Ids or addresses, and then perhaps a time such as "2027-03-01 18:00".',
        ),
    ],
    days: Annotated[
        float | None,
        typer.Option(min=0, max=3650, help="Days past the due date instead; 0 takes it back."),
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(min=0, max=10_000, help="Attempts beyond the limit; 0 takes them back."),
    ] = None,
) -> None:
    """Give students a later deadline or more attempts, before or after they hand in."""
    from nbjudge.course import decisions
    from nbjudge.course.assignment import load_plan
    from nbjudge.course.enrolment import find_students
    from nbjudge.course.writing import writing
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook import calendar
    from nbjudge.settings import Course

    is_alone = days is None and attempts is None
    has_time = len(students) > 1 and (is_alone or calendar.DATE.match(students[-1]))
    if (is_alone and not has_time) or (has_time and days is not None):
        raise CannotRun("Give either the new deadline or --days, or else --attempts.")
    course = Course.here()
    plan = load_plan(course, assignment)
    until = calendar.parse(students.pop(), course) if has_time else None
    ids = find_students(course, students)
    with writing(course, plan, ids) as book:
        for id in ids:
            if until or days is not None:
                decisions.extend(book, id, until, days, decisions.COMMAND_LINE)
            if attempts is not None:
                decisions.allow_attempts(book, id, attempts, decisions.COMMAND_LINE)
    for id in ids:
        standing, said = book.standings[book.owner(id)], []
        if standing.due and (until or days is not None):
            said.append(f"{assignment} is due from {id} by {standing.due:%Y-%m-%d %H:%M %Z}.")
        if standing.closes and (until or days is not None):
            said.append(f"It closes for {id} at {standing.closes:%Y-%m-%d %H:%M %Z}.")
        if attempts is not None:
            said.append(f"Attempts left for {id}: {standing.attempts_left}.")
        if standing.score is not None:
            said.append(f"Their score is now {standing.score:g}.")
        if id not in book.enrolled and not standing.history:
            said.append(f"The gradebook has no student {id!r} yet. Check the spelling.")
        typer.echo(plain(" ".join(said)))
