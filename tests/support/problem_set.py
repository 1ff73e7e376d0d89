"""A small assignment, `ps`: 2 and 4 points for tests of `x`, and 4 for an essay."""

from courses import Course, answered, cell, notebook

ANSWER = cell("### BEGIN SOLUTION\nx = 6\n### END SOLUTION", "x", "answer")
EVEN = cell("assert x % 2 == 0", "x_even", "test", 2)
EXACT = cell("assert x == 6", "x_exact", "test", 4)
ESSAY = cell("Because.", "essay", "manual", 4, kind="markdown")
SOURCE = notebook(ANSWER, EVEN, EXACT, ESSAY)
UNWRITTEN = "YOUR ANSWER HERE"
DUE = 'c.NbJudge.due_dates = {"ps": "2027-03-01 18:00"}\nc.NbJudge.late_policy = "per_day"\n'


def problem_set(root, config=""):
    course = Course(root, "ps", config)
    course.author(SOURCE)
    return course


def work(x, essay=UNWRITTEN, number=0):
    """x = 6 earns 6, x = 4 earns 2, and x = 5 earns nothing. A `number` makes other work of it."""
    return answered(SOURCE, x=f"x = {x}" + f"  # {number}" * bool(number), essay=essay)
