"""Made-up classes in which no two submissions are alike."""

import random

from conv_answers import EARN_FULL_MARKS, LOSE_MARKS, RIGHT
from courses import RELEASED, Course, answered, cell, find, inserted, notebook, text

# nbgrader fails a right answer that warns, so the two graders' scores would differ on it.
RIGHT_ANSWERS = [case for name, case in EARN_FULL_MARKS.items() if "warnings" not in name]


def conv_submission(number):
    """One in ten is untouched. In the rest, each task is right (65%), wrong (25%) or skipped."""
    chance = random.Random(number)
    answers = {}
    for task in RIGHT:
        stub = text(find(RELEASED, task))
        right = [RIGHT[task], *(case[1] for case in RIGHT_ANSWERS if case[0] == task)]
        wrong = [case[1] for case in LOSE_MARKS.values() if case[0] == task]
        [kind] = chance.choices([right, wrong, [stub]], [65, 25, 10])
        answer = chance.choice(kind) if number % 10 else stub
        answers[task] = answer if answer == stub else f"attempt = {number}\n{answer}"
    own = [f"print(conv2d(np.eye(3) * {number}, [[1, -1]]))"] if number % 3 == 1 else []
    name = cell(f"Made-up student {number}", kind="markdown")
    return inserted(answered(RELEASED, **answers), "helpers", name, *own)


def conv(root, numbers, stock=False):
    if stock:
        course = Course.conv(root)
        (root / "nbgrader_config.py").write_text("c = get_config()\n")
        course.nbgrader("generate_assignment", "conv", "--force")
    else:
        course = Course.conv(root)
        course.nbjudge("release", "conv")
    for number in numbers:
        course.submit(f"s{number}", conv_submission(number))
    return course


TABLES = notebook(
    cell(
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nimport pandas as pd\n"
        "sales = pd.read_csv('sales.csv', parse_dates=['day'])\nsales.head()",
        "setup",
        "locked",
    ),
    cell("totals = sales.groupby('shop')['amount'].sum()\ntotals", "totals", "answer"),
    cell(
        "assert len(totals) == 8 and totals.sum() == sales.amount.sum()", "totals_test", "test", 2
    ),
    cell("axes = totals.plot.bar(title='Sales')", "bars", "answer"),
    cell("assert len(axes.patches) == 8 and axes.get_title()", "bars_test", "test", 2),
    cell(
        "monthly = sales.groupby(sales.day.dt.month)['amount'].mean()\n"
        "[line] = plt.plot(monthly.index, monthly)",
        "trend",
        "answer",
    ),
    cell("assert len(line.get_xdata()) == 12 and monthly.max() < 100", "trend_test", "test", 2),
)


def tables(root, numbers, stock=False):
    """An ordinary nbgrader course on pandas and matplotlib: a table and two figures a student."""
    course = Course(root, "tables")
    course.author(TABLES)
    rows = (
        f"2026-{n % 12 + 1:02}-{n % 28 + 1:02},shop {n % 8},{n * 37 % 100}" for n in range(2000)
    )
    course.author("day,shop,amount\n" + "\n".join(rows), "sales.csv")
    course.nbgrader("generate_assignment", "tables")
    released = course.read("release")
    for number in numbers:
        answers = {name: text(find(TABLES, name)) for name in ("totals", "bars", "trend")}
        answers["bars"] = answers["bars"].replace("Sales", f"Sales {number}")
        if number % 3 == 0:
            answers["totals"] = answers["totals"].replace("sum", "mean")
        course.submit(f"s{number}", answered(released, **answers))
    return course
