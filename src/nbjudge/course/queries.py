"""A student asks about a task's mark, and a grader replies."""

from nbjudge.course.writing import OpenBook
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar
from nbjudge.model.assignment import Task
from nbjudge.model.records import Decision, Query, Reply


def ask(book: OpenBook, student: str, task: Task, place: int, text: str) -> bool:
    """False if the task has another open query. To a student, it is open until they see a reply."""
    for query in book.seen_by(student).open_queries:
        if (query.notebook, query.task) == (task.notebook, task.name):
            return query.text == text  # the same form has come twice
    book.decide(book.owner(student), Query(task.notebook, task.name, place, text, calendar.now()))
    return True


def reply(book: OpenBook, owner: str, number: int, text: str, grader: str) -> None:
    """To the query with that number among the owner's. Enter any new mark first: a reply may
    speak of the task's manual marks, so if there are some, it is released with them."""
    records = book.dossier(owner).records
    conversations = records.conversations()
    if not 0 <= number < len(conversations):
        raise CannotRun("There is no such query.")
    query, earlier = conversations[number].query, conversations[number].reply
    if earlier and earlier.text == text:
        return
    if earlier:
        raise CannotRun(f"That query has just had a reply from {earlier.grader}.")
    cells = {
        (notebook.name, cell.name)
        for notebook in book.assignment.notebooks
        for cell in notebook.cells
        if (notebook.name, cell.task) == (query.notebook, query.task)
    }
    with_marks = any(
        isinstance(each, Decision) and (each.notebook, each.cell) in cells
        for each in records.decisions
    )
    book.decide(owner, Reply(query.notebook, query.task, text, grader, calendar.now(), with_marks))
