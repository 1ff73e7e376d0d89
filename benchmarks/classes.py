"""Made-up classes in which no two submissions are alike."""

import random
from collections.abc import Callable
from typing import NamedTuple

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


class Kind(NamedTuple):
    title: str
    size: int
    author: Callable  # writes the course's source, given its folder
    submission: Callable  # given the released notebook and a number


def course_of(kind, root, stock=False):
    """Released, with no submission yet. A `stock` course has none of our settings."""
    course = kind.author(root)
    if stock:
        (root / "nbgrader_config.py").write_text("c = get_config()\n")
        course.nbgrader("generate_assignment", course.assignment, "--force")
    else:
        course.nbjudge("release", course.assignment)
    return course


def hand_in(kind, course, numbers):
    released = course.read("release")
    for number in numbers:
        course.submit(f"s{number}", kind.submission(released, number))
    return course


def task(name, answer, test):
    return cell(answer, name, "answer"), cell(test, f"{name}_test", "test", 2)


def answers_in(document):
    stamped = ((c["metadata"].get("nbgrader", {}), c) for c in document["cells"])
    return {stamp["grade_id"]: text(c) for stamp, c in stamped if stamp.get("solution")}


SALES = cell(
    "%matplotlib inline\nimport matplotlib.pyplot as plt\nimport pandas as pd\n"
    "sales = pd.read_csv('sales.csv', parse_dates=['day'])\nsales.head()",
    "setup",
    "locked",
)
TOTALS = task(
    "totals",
    "totals = sales.groupby('shop')['amount'].sum()\ntotals",
    "assert len(totals) == 8 and totals.sum() == sales.amount.sum()",
)
BARS = task(
    "bars",
    "axes = totals.plot.bar(title='Sales')",
    "assert len(axes.patches) == 8 and axes.get_title()",
)
TREND = task(
    "trend",
    "monthly = sales.groupby(sales.day.dt.month)['amount'].mean()\n"
    "[line] = plt.plot(monthly.index, monthly)",
    "assert len(line.get_xdata()) == 12 and monthly.max() < 100",
)


def _on_sales(title, size, rows, source):
    def author(root):
        course = Course(root, "sales")
        course.author(source)
        lines = (
            f"2026-{n % 12 + 1:02}-{n % 28 + 1:02},shop {n % 8},{n * 37 % 100}" for n in range(rows)
        )
        course.author("day,shop,amount\n" + "\n".join(lines), "sales.csv")
        return course

    def submission(released, number):
        """One in three takes the mean for the sum, and one in ten leaves out the title."""
        answers = answers_in(source)
        answers["bars"] = answers["bars"].replace("Sales", f"Sales {number}")
        if number % 3 == 0:
            answers["totals"] = answers["totals"].replace("sum", "mean")
        if number % 10 == 1:
            answers["bars"] = answers["bars"].replace("title", "ylabel")
        return answered(released, **answers)

    return Kind(title, size, author, submission)


MODELS = notebook(
    cell(
        "import numpy as np\nimport pandas as pd\n"
        "from sklearn.ensemble import RandomForestClassifier\n"
        "from sklearn.linear_model import LogisticRegression\n"
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import StandardScaler\n"
        "train = pd.read_csv('train.csv')\nX, y = train.drop(columns='label'), train.label",
        "setup",
        "locked",
    ),
    *task(
        "linear",
        "linear = make_pipeline(StandardScaler(), LogisticRegression(C=1)).fit(X, y)",
        "assert linear.score(X, y) > 0.6",
    ),
    *task(
        "forest",
        "forest = RandomForestClassifier(20, max_depth=8, random_state=0).fit(X, y)",
        "assert isinstance(forest, RandomForestClassifier)\n### BEGIN HIDDEN TESTS\n"
        "test = pd.read_csv('hidden/test.csv')\n"
        "assert np.mean(forest.predict(test.drop(columns='label')) == test.label) > 0.8\n"
        "### END HIDDEN TESTS",
    ),
)


def _author_models(root):
    course, chance = Course(root, "models"), random.Random(0)
    course.author(MODELS)
    for name, count in (("train.csv", 2000), ("hidden/test.csv", 1000)):
        rows = ([round(chance.gauss(0, 1), 3) for _ in range(8)] for _ in range(count))
        lines = (",".join(map(str, [*row, int(row[0] + row[1] * row[2] > 0)])) for row in rows)
        course.author("a,b,c,d,e,f,g,h,label\n" + "\n".join(lines), name)
    return course


def _model_submission(released, number):
    """One in three grows trees that are too shallow."""
    answers = answers_in(MODELS)
    answers["linear"] = answers["linear"].replace("C=1", f"C={1 + number / 100}")
    answers["forest"] = answers["forest"].replace("state=0", f"state={number}")
    if number % 3 == 0:
        answers["forest"] = answers["forest"].replace("depth=8", "depth=1")
    return answered(released, **answers)


KINDS = {
    "data": _on_sales(
        "A million rows, a groupby, a plot", 200, 10**6, notebook(SALES, *TOTALS, *BARS)
    ),
    "plots": _on_sales("pandas and matplotlib", 300, 2000, notebook(SALES, *TOTALS, *BARS, *TREND)),
    "models": Kind("scikit-learn, a hidden test set", 200, _author_models, _model_submission),
    "conv": Kind("`conv`", 3000, Course.conv, lambda _, number: conv_submission(number)),
}
