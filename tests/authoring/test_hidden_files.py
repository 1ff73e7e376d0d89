"""Which files students get, and which their code can read."""

import pytest
from authored import ANSWER, assignment, generate, hidden, nbgrader_generate, plan_of
from courses import Course, answered, cell, write

from nbjudge.course import source
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Cell, File, Role
from nbjudge.notebook.file_names import handed_to_answers, named_only_in_secret

FILES = {
    "key.csv": "",
    "data/train.csv": "",
    "data/test.csv": "",
    "checker.py": "open('truth.npy')",
    "truth.npy": "",
    "tools.py": "open('words.txt')",
    "words.txt": "",
}


def cells(secret, given="", reference="", prose=""):
    return [
        Cell("", "markdown", Role.OPEN, prose, prose),
        Cell("", "code", Role.LOCKED, given, given),
        Cell("", "code", Role.ANSWER, "", "", defines=("f", "model"), reference=reference),
        Cell("", "code", Role.TEST, secret, ""),
    ]


@pytest.mark.parametrize(
    ("secret", "others", "kept_back"),
    [
        ("read('./key.csv')", {}, "key.csv"),
        ("read('key.csv')", {"given": "read('key.csv')"}, ""),
        ("read('key.csv')", {"reference": "read('key.csv')"}, ""),
        ("read('key.csv')", {"given": "!head key.csv"}, ""),
        ("read('key.csv')", {"given": "%%bash\nwc key.csv"}, ""),
        ("read('key.csv')", {"given": "glob('*.csv')"}, ""),
        ("read('key.csv')", {"prose": "See [the table](key.csv)."}, ""),
        ("read('key.csv')", {"given": "# key.csv", "prose": "We hold `key.csv`."}, "key.csv"),
        ("read('key.csv')", {"given": "read('monkey.csv'); f'{a} {b}'"}, "key.csv"),
        ("read(D / 'test.csv')", {"given": "D = Path('data'); D / 'train.csv'"}, "data/test.csv"),
        ("read('data/test.csv')", {"given": "listdir('data')"}, ""),
        ("read('data/test.csv')", {"given": "read(f'data/{part}.csv')"}, ""),
        ("read(f'data/{part}.csv')", {"given": "read('data/train.csv')"}, "data/test.csv"),
        ("read(f'{here}/key.csv')", {}, "key.csv"),
        ("from checker import score", {}, "checker.py truth.npy"),
        ("import checker", {"given": "import checker"}, ""),
        ("read('words.txt')", {}, ""),
    ],
)
def test_a_file_is_kept_back_if_only_hidden_tests_name_it(secret, others, kept_back):
    files = [File(path, text.encode()) for path, text in FILES.items()]
    assert named_only_in_secret(cells(secret, **others), files) == set(kept_back.split())


@pytest.mark.parametrize(
    ("secret", "given", "kept_back"),
    [
        ("from net import layers", "from net.layers import f", ""),
        ("from net.checker import score", "from net import layers", "checker key"),
        ("import net.checker", "import net", "checker key"),
        ("import net.checker", "", "__init__ checker extra given key layers"),
    ],
)
def test_of_a_package_students_get_all_but_what_only_hidden_tests_import(secret, given, kept_back):
    package = {"layers": "from .given import N", "checker": "from . import key, given"}
    package |= {"__init__": "from . import layers", "given": "", "key": "", "extra": ""}
    files = [File(f"net/{name}.py", text.encode()) for name, text in package.items()]
    expected = {f"net/{name}.py" for name in kept_back.split()}
    assert named_only_in_secret(cells(secret, given), files) == expected


def test_a_checker_in_another_encoding_keeps_its_data_back():
    checker = File("checker.py", "# coding: cp1251\nopen('ключ.csv')".encode("cp1251"))
    found = named_only_in_secret(cells("import checker"), [checker, File("ключ.csv", b"")])
    assert found == {"checker.py", "ключ.csv"}


@pytest.mark.parametrize(
    ("test", "is_handed"),
    [
        ("assert f('key.csv') == 3", True),
        ("for name, n in [('key.csv', 3)]:\n    assert f(path=Path(name)) == n", True),
        ("reader = f()\nreader.load('key.csv')", True),
        ("def check(path):\n    f(path)\ncheck('key.csv')", True),
        ("[f(name) for name in glob('k*.csv')]", True),
        ("rows = read_csv('key.csv')\nmodel.predict(rows[['x']])", False),
        ("f(open('key.csv').read())", False),
        ("def score(m, path):\n    m.predict(load(path))\nscore(model, 'key.csv')", False),
    ],
)
def test_an_answer_may_read_a_file_whose_name_a_test_gives_it(test, is_handed):
    assert bool(handed_to_answers(cells(test), ["key.csv"])) == is_handed


@pytest.fixture
def course(tmp_path):
    course = Course(tmp_path / "course", "hw")
    test = hidden("open('heldout.csv'); double('input.txt')")
    drawn = cell("![](figure.png)", "why", "manual", 1, "markdown")
    course.author(assignment(ANSWER, test, [drawn]))
    for name in ("heldout.csv", "in/hidden/b.txt", "input.txt", "figure.png", "train.csv"):
        course.author(name, name)
    return course


def test_files_that_are_kept_back_are_in_the_plan_and_not_in_the_release(course):
    assert generate(course).keys() == {"hw.zip", "hw/tasks.ipynb", "hw/train.csv"}
    assert b"heldout" not in (course.root / "release/hw.zip").read_bytes()
    plan = plan_of(course)
    assert plan.hidden == ("figure.png", "heldout.csv", "in/hidden/b.txt")
    assert set(plan.unreleased) == {*plan.hidden, "input.txt"}
    assert [file.content.decode() for file in plan.files] == [file.path for file in plan.files]
    assert len(plan.files) == 5


def test_a_course_that_was_never_released_hides_them_too(course):
    assert "heldout.csv" in plan_of(course).hidden


def test_tests_that_run_in_the_students_process_keep_the_files_that_they_name(course):
    document = course.read("source")
    document["metadata"]["nbjudge"] = {"isolated": False}
    course.author(document)
    assert "hw/heldout.csv" not in generate(course)
    assert plan_of(course).hidden == ("in/hidden/b.txt",)


def test_a_file_that_students_already_have_is_not_hidden(course):
    assert "hw/heldout.csv" in nbgrader_generate(course)
    assert plan_of(course).unreleased == ()
    course.author("other rows", "in/hidden/b.txt")
    assert "hw/heldout.csv" in generate(course)
    assert plan_of(course).unreleased == ("in/hidden/b.txt",)


def test_a_linked_folder_is_read_and_a_link_into_a_data_folder_is_kept(course, tmp_path):
    shared = write(tmp_path / "shared/a.txt", "a").parent
    (shared / "loop").symlink_to(shared)
    large = write(tmp_path / "large/b.txt", "b").parent
    course.path("source", name="shared").symlink_to(shared)
    course.path("source", name="large").symlink_to(large)
    course.configure(f"c.NbJudge.data_folders = [{str(large)!r}]")
    assert generate(course).keys() == {
        f"hw{n}" for n in (".zip", "/tasks.ipynb", "/train.csv", "/shared/a.txt")
    }
    plan = plan_of(course)
    assert File("shared/a.txt", b"a") in plan.files
    assert plan.data_folders["large"] == str(large)


def test_a_link_to_the_course_and_too_much_data_are_refused(course, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 10)
    with pytest.raises(CannotRun, match="data_folders"):
        generate(course)
    course.path("source", name="up").symlink_to(course.root)
    with pytest.raises(CannotRun, match="holds solutions or marks"):
        generate(course)


def test_in_grading_an_answer_reads_only_the_files_that_a_test_names_to_it(tmp_path):
    course = Course(tmp_path, "hw")
    test = hidden("from checker import wanted\nassert double('input.txt') == wanted")
    course.author(assignment("def double(path):\n    return 2 * open(path).read()", test))
    course.author("wanted = open('key.txt').read()", "checker.py")
    course.author("ab", "input.txt")
    course.author("abab", "key.txt")
    assert generate(course).keys() == {"hw.zip", "hw/tasks.ipynb"}
    answers = {
        "honest": "def double(path):\n    return open(path).read() * 2",
        "reads": "def double(path):\n    return open('key.txt').read()",
        "imports": "def double(path):\n    return __import__('checker').wanted",
    }
    for student, answer in answers.items():
        course.submit(student, answered(course.read("release"), double=answer))
    course.author("changed", "key.txt")
    assert "key.txt" in course.grade("-j", 1, expect=1).text
    assert course.grades() == {s: {"double_test": int(s == "honest")} for s in answers}
    assert not list((tmp_path / "autograded").rglob("*.txt"))
