"""Courses as instructors bring them: made with stock nbgrader, and with a class of 4 or 30.

The notebooks and the data are made up. They have the shape of public introductions to pandas and
to scikit-learn.
"""

import contextlib
import random
import shutil
from typing import NamedTuple
from unittest import mock

from courses import Course, answered, cell, notebook

from benchmarks import classes
from benchmarks.classes import Kind, answers_in, task
from benchmarks.timing import Line, timed
from nbjudge import settings
from nbjudge.course.assignment import load_plan
from nbjudge.engine.autograder import Autograder
from nbjudge.engine.plain_run import PlainRun
from nbjudge.submission.files import collect

SIZES, STOCK_SIZES = (4, 30), (4, 12)
COLUMNS = "distance", "minutes", "fare", "tip", "riders", "hour"


def _hidden(test):
    return f"### BEGIN HIDDEN TESTS\n{test}\n### END HIDDEN TESTS"


def _solution(code):
    return f"### BEGIN SOLUTION\n{code}\n### END SOLUTION"


def _about(column):
    """Two tasks with tests, an example figure, a figure that is marked by hand, and a comment."""
    mean, top = f"mean_{column}", f"top_{column}"
    return [
        cell(f"## The column {column}", kind="markdown"),
        cell(f"trips.{column}.plot.hist(bins=40)\ntrips.{column}.describe()"),
        *task(
            mean,
            _solution(f"{mean} = trips.groupby('zone').{column}.mean()"),
            f"assert len({mean}) == 12\n"
            + _hidden(
                f"assert np.allclose({mean}['z0'], trips.{column}[trips.zone == 'z0'].mean())"
            ),
        ),
        *task(
            top,
            _solution(f"{top} = trips.nlargest(10, '{column}')"),
            _hidden(f"assert {top}.{column}.max() == trips.{column}.max() and len({top}) == 10"),
        ),
        cell(
            _solution(
                "figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4))\n"
                f"trips.boxplot('{column}', by='zone', ax=left)\n"
                f"trips.plot.scatter('distance', '{column}', alpha=0.2, ax=right);"
            ),
            f"plot_{column}",
            "manual",
            2,
        ),
        cell("The zones differ little.", f"why_{column}", "manual", 1, "markdown"),
    ]


TRIPS = notebook(
    cell(
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nimport numpy as np\n"
        "import pandas as pd\ntrips = pd.read_csv('trips.csv')\ntrips.head()"
    ),
    cell("pd.plotting.scatter_matrix(trips.iloc[:1000, :4], figsize=(8, 8));"),
    *(each for column in COLUMNS for each in _about(column)),
    # The test was written for a pandas whose text had this type, so the reference misses it.
    *task(
        "kind",
        _solution("kind = trips.zone.astype('string').dtype"),
        _hidden("assert kind == object"),
    ),
)


def _author_trips(root):
    course, chance = Course(root, "trips"), random.Random(0)
    course.author(TRIPS)
    rows = ([f"{chance.lognormvariate(1, 0.5):.2f}" for _ in COLUMNS] for _ in range(20_000))
    lines = (",".join([*row, f"z{chance.randrange(12)}"]) for row in rows)
    course.author(",".join([*COLUMNS, "zone\n"]) + "\n".join(lines), "trips.csv")
    return course


def _written(source):
    answers = answers_in(source).items()
    return {k: "\n".join(n for n in v.split("\n") if "SOLUTION" not in n) for k, v in answers}


def _trips_submission(released, number):
    """Two in three take the median for one mean, and one in four leaves out a figure."""
    answers, column = _written(TRIPS), COLUMNS[number % len(COLUMNS)]
    answers = {k: v.replace("alpha=0.2", f"alpha={0.2 + number / 100}") for k, v in answers.items()}
    if number % 3:
        answers[f"mean_{column}"] = answers[f"mean_{column}"].replace(".mean()", ".median()")
    if number % 4 == 3:
        del answers[f"plot_{column}"]
    return answered(released, **answers)


DIGITS = notebook(
    cell(
        "import numpy as np\nfrom sklearn.datasets import load_digits\n"
        "from sklearn.ensemble import GradientBoostingClassifier\n"
        "from sklearn.model_selection import train_test_split\n"
        "X, y = load_digits(return_X_y=True)"
    ),
    *task(
        "split",
        _solution("X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)"),
        "assert len(X_train) == 1347",
    ),
    *task(
        "accuracy",
        _solution("def accuracy(guess, truth):\n    return np.mean(guess == truth)"),
        _hidden("assert accuracy(np.array([1, 2]), np.array([1, 3])) == 0.5"),
    ),
    *task(
        "model",
        _solution(
            "model = GradientBoostingClassifier(n_estimators=40, random_state=0)\n"
            "model.fit(X_train, y_train);"
        ),
        "assert hasattr(model, 'predict')\n" + _hidden("assert model.score(X_test, y_test) > 0.9"),
    ),
)


def _author_digits(root):
    course = Course(root, "digits")
    course.author(DIGITS)
    return course


def _digits_submission(released, number):
    """One in three sums for the mean."""
    answers = _written(DIGITS)
    answers["model"] = answers["model"].replace("state=0", f"state={number}")
    if number % 3 == 0:
        answers["accuracy"] = answers["accuracy"].replace("mean", "sum")
    return answered(released, **answers)


KINDS = {
    "trips": Kind("pandas, with plots marked by hand", 0, _author_trips, _trips_submission),
    "digits": Kind("A model that trains", 0, _author_digits, _digits_submission),
}


class Figures(NamedTuple):
    size: int
    stock: float
    first: float
    later: float  # for SIZES[0] more students, with nothing else changed
    runs: float  # of the notebook, for each submission


def compare(key, folder):
    kind = KINDS[key]
    made = classes.course_of(kind, folder / "made", stock=True)

    def graded(size, *command):
        root = shutil.copytree(made.root, folder / f"{command[0]}{size}")
        course = classes.hand_in(kind, Course(root, made.assignment), range(size))
        return course, timed(root, *command, made.assignment).seconds

    (_, few), (stock, more) = (graded(size, "nbgrader", "autograde") for size in STOCK_SIZES)
    line, runs = Line.through(STOCK_SIZES[0], few, STOCK_SIZES[1], more), None
    for size in SIZES:
        ours, first = graded(size, "nbjudge", "grade")
        wanted, found = stock.grades(), ours.grades()
        if len(found) != size or any(found[id] != wanted[id] for id in found.keys() & wanted):
            raise SystemExit(f"{kind.title}: the marks differ from nbgrader's.")
        runs = runs or _count_runs(ours, size)
        classes.hand_in(kind, ours, range(size, size + SIZES[0]))
        later = timed(ours.root, "nbjudge", "grade", made.assignment).seconds
        yield Figures(size, line.at(size), first, later, runs)


def _count_runs(course, size):
    with contextlib.chdir(course.root):
        plan = load_plan(settings.Course.here(), course.assignment)
    with contextlib.closing(Autograder(plan)) as grader:
        grader.surveys = grader.learn()
        with mock.patch.object(
            PlainRun, "_start", autospec=True, side_effect=PlainRun._start
        ) as start:
            for number in range(size):
                grader.grade(collect(course.path("submitted", f"s{number}").parent, plan, ()))
    return start.call_count / size
