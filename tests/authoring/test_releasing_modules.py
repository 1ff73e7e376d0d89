"""What `release` and `audit` do with modules."""

import pytest
from authored import generate, hidden, nbgrader_generate, plan_of, released, settings_of
from courses import Course, cell, notebook
from nbgrader.converters import NbGraderException
from warm import warm_workers  # noqa: F401
from with_modules import LAYERS, LOSS, SECRET, layers

from nbjudge.authoring import lint
from nbjudge.course.assignment import unreleased_edits
from nbjudge.course.version import from_source
from nbjudge.errors import CannotRun

STUB = "def loss(a, b):\n    # Your code here\n    raise NotImplementedError()\n"


@pytest.fixture
def course(tmp_path):
    return layers(tmp_path)


def test_nbgraders_own_command_releases_stubs_through_the_hook(course):
    course.configure(
        'c.GenerateAssignment.exporter_class = "nbjudge.authoring.generate_hook.GenerateExporter"'
    )
    files = nbgrader_generate(course)
    assert files["ps/loss.py"].decode() == STUB
    assert files["ps/net/given.py"] == b"OFFSET = 10\n"
    assert unreleased_edits(settings_of(course), plan_of(course)) == []
    course.author(LOSS + hidden("assert loss(1, 1) == 0"), "loss.py")
    with pytest.raises(NbGraderException, match="Move it to a test cell"):
        nbgrader_generate(course)


def test_the_courses_own_markers_and_stub_are_used(tmp_path):
    course = Course(tmp_path, "ps", 'c.ClearSolutions.code_stub = {"python": "pass  # TODO"}')
    course.configure('c.ClearSolutions.begin_solution_delimeter = "<answer>"')
    course.configure('c.ClearSolutions.end_solution_delimeter = "</answer>"')
    course.author(notebook(cell("import m\nassert m.f()", "f", "test", 1)))
    course.author("def f():\n    # <answer>\n    return 1\n    # </answer>\n", "m.py")
    assert generate(course)["ps/m.py"] == b"def f():\n    pass  # TODO\n"


@pytest.mark.parametrize(
    ("head", "encoding"), [("", "utf-8-sig"), ("# coding: cp1251\n", "cp1251")]
)
def test_a_module_from_windows_gives_a_stub_that_can_be_imported(course, head, encoding):
    text = f"{head}word = 'слой'\n### BEGIN SOLUTION\nword = 1\n### END SOLUTION\n"
    course.author(text.replace("\n", "\r\n").encode(encoding), "loss.py")
    names = {}
    exec(generate(course)["ps/loss.py"], names)
    assert names["word"] == "слой"


def test_stray_copies_are_not_released_even_if_the_course_ignores_nothing(course):
    course.configure("c.CourseDirectory.ignore = []")
    strays = ["__pycache__/layers.cpython-311.pyc", ".ipynb_checkpoints/layers-checkpoint.py"]
    for path in (*strays, "layers.py~", ".layers.py.swp"):
        course.author(LAYERS, f"net/{path}")
    generate(course)
    paths = [file.path for file in plan_of(course).files]
    assert paths == ["loss.py", "net/__init__.py", "net/given.py", "net/layers.py"]


def test_a_copy_of_a_module_or_of_a_file_that_is_kept_back_is_known_by_its_name(tmp_path):
    course = layers(tmp_path, more=[cell(hidden("open('key.csv')"), "key", "test", 1)])
    copies = ["loss.py~", "#loss.py#", "loss.bak", "loss.py.txt", "loss-Copy1.py", "loss (1).py"]
    copies += ["net/layers.py.orig", ".key.csv.swp", "key.csv.bak", "key — копия (2).csv"]
    others = ["key.csv", "loss.csv", "loss2.py", "key", "net/given.py~", "net/key (1).csv"]
    for path in copies + others:
        course.author("", path)
    ours = settings_of(course)
    faults = lint.in_files(ours, "ps", from_source(ours, "ps"))
    assert {fault.partition(" looks like a copy")[0] for fault in faults} == set(copies)


def test_a_hidden_file_or_a_quoted_marker_makes_no_module(course):
    course.author(LOSS, "hidden/model.py")
    course.author("MARKERS = ['### BEGIN SOLUTION',\n'### END SOLUTION']", "strip.py")
    generate(course)
    assert plan_of(course).editable == ("loss.py", "net/layers.py")


def test_a_module_and_its_files_are_released_though_only_hidden_tests_name_them(tmp_path):
    course = Course(tmp_path, "ps")
    test = hidden("import m\nassert m.read('words.txt') != open('key.txt').read()")
    course.author(notebook(cell(test, "m", "test", 1)))
    course.author("import tools\n### BEGIN SOLUTION\nopen('a.csv')\n### END SOLUTION", "m.py")
    for path in ("tools.py", "a.csv", "words.txt", "key.txt"):
        course.author("", path)
    generate(course)
    plan = plan_of(course)
    assert (plan.unreleased, plan.hidden) == (("key.txt", "words.txt"), ("key.txt",))


def test_a_modules_package_is_released_though_only_hidden_tests_import_it(tmp_path):
    course = Course(tmp_path, "ps")
    course.author(notebook(cell(hidden("from net import layers"), "m", "test", 1)))
    course.author(LAYERS.replace("net.given", ".given"), "net/layers.py")
    for path in ("net/__init__.py", "net/given.py", "net/extra.py"):
        course.author("", path)
    generate(course)
    assert plan_of(course).unreleased == ()


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("loss.py", LOSS.replace("### BEGIN SOLUTION", ""), "loss.py: each `BEGIN SOLUTION` needs"),
        ("loss.py", LOSS.replace("SOLUTION", "SOLUTON"), "loss.py: `### BEGIN SOLUTON` looks like"),
        ("loss.py", LOSS + hidden("assert loss(1, 1) == 0"), "does not work in a module"),
        ("loss.py", LOSS + hidden("").replace("DD", "D"), "misspelt `BEGIN HIDDEN TESTS`"),
        ("loss.py~", "def loss(a, b): return abs(a - b)", "looks like a copy of loss.py"),
        ("old.py", f"def double(x):\n    return {SECRET}", "holds the answer to net/layers.py"),
        ("loss_solution.py", LOSS, "is named like a solutions file"),
        ("loss.py", LOSS.replace("abs", ""), "cell loss: the reference answer earns 0"),
        ("loss.py", LOSS + "loss = lambda a, b: 2", "cell loss: the test cannot fail"),
    ],
)
def test_a_fault_in_a_module_stops_the_release(course, path, text, fault):
    course.author(text, path)
    with pytest.raises(CannotRun, match=fault):
        released(course)


def test_a_hidden_checker_does_not_become_a_module_unless_the_notebook_names_it(tmp_path):
    course = Course(tmp_path, "ps")
    test = cell(hidden("import checker\nassert checker.loss(3, 1) == n"), "t", "test", 1)
    course.author(notebook(cell("n = 2", "n", "answer"), test))
    course.author("def loss(a, b): return a - b", "checker.py")
    generate(course)
    course.author(LOSS, "checker.py")
    with pytest.raises(CannotRun, match="checker.py was kept back until now"):
        released(course)
    course.author(notebook(cell("Write `checker.py`.", kind="markdown"), cell("n = 2"), test))
    assert released(course)["ps/checker.py"].decode() == STUB


def test_a_test_of_a_module_does_not_join_the_answer_cell_above_it(tmp_path):
    more = [
        cell("n = 1", "count", "answer"),
        cell("assert n == 1", "first", "test", 1),
        cell("n = double(1)\nassert n == 2", "second", "test", 1),
    ]
    course = layers(tmp_path, more=more)
    generate(course)
    tasks = {task.name: task.maximum for task in plan_of(course).assignment.tasks}
    assert tasks == {"double": 2, "shifted": 1, "loss": 1, "count": 1, "second": 1}


def test_audit_changes_and_replays_a_module_even_one_called_solution(tmp_path):
    course = Course(tmp_path, "ps")
    course.author(
        notebook(cell("import solution\nassert solution.loss(3, 1) == 2", "t", "test", 1))
    )
    course.author(LOSS, "solution.py")
    assert released(course)["ps/solution.py"].decode() == STUB
    told = course.nbjudge("audit", "ps", expect=1).text
    assert "ps/solution.py:" in told
    assert "+    return a - b" in told
    assert "# loss(3, 1) -> 2" in told
    assert "a + b" not in told
