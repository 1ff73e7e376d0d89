"""A small assignment whose answers are all in two modules, one of them in a package."""

from courses import Course, cell, notebook

SECRET = "x << 1"  # a piece of the solution
LAYERS = f'''"""Layers."""
from net.given import OFFSET


def double(x):
    ### BEGIN SOLUTION
    return {SECRET}
    ### END SOLUTION


def shifted(x):
    ### BEGIN SOLUTION
    return x + OFFSET
    ### END SOLUTION
'''
LOSS = "def loss(a, b):\n    ### BEGIN SOLUTION\n    return abs(a - b)\n    ### END SOLUTION\n"
RIGHT_LAYERS = "from net.given import OFFSET\ndef double(x):\n    return 2 * x\n"
RIGHT_LAYERS += "def shifted(x):\n    return OFFSET + x\n"
WRONG_LAYERS = RIGHT_LAYERS.replace("2 * x", "x * x")  # passes the visible test alone
RIGHT_LOSS = "def loss(a, b):\n    return max(a, b) - min(a, b)\n"
SETUP = "%load_ext autoreload\n%autoreload 2\nfrom net.layers import *\nimport loss"
HIDDEN = "### BEGIN HIDDEN TESTS\nassert double(7) == 14\n### END HIDDEN TESTS"


def layers(root, config="", more=()):
    """Written, but not released. It is worth 4 points, and those of `more`."""
    course = Course(root, "ps", config)
    course.author(
        notebook(
            cell(SETUP, "setup", "locked"),
            cell("## Layers", kind="markdown"),
            cell(f"assert double(2) == 4\n{HIDDEN}", "double", "test", 2),
            cell("assert shifted(1) == 11", "shifted", "test", 1),
            cell("## Loss", kind="markdown"),
            cell("assert loss.loss(1, 3) == 2", "loss", "test", 1),
            *more,
        )
    )
    files = {"net/__init__.py": "", "net/given.py": "OFFSET = 10\n"}
    for path, text in (files | {"net/layers.py": LAYERS, "loss.py": LOSS}).items():
        course.author(text, path)
    return course


def hand_in(course, student, files):
    """With the released notebook, in which there is nothing to write."""
    course.submit(student, course.read("release"))
    for path, content in files.items():
        course.submit(student, content, path)
