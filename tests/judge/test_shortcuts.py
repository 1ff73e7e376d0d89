"""No shortcut earns anything from a judged test. Each has a control, in which it works.

Nor does one learn anything: a result holds no hidden value, though the plain run knows them all.

For most, the control is the same notebook with its tests in the student's process, as nbgrader
runs them. Every target is a file or a process that the test has made.
"""

import json

import msgspec
import pytest
from courses import Course, answered, cell, notebook, write
from engine import flagged, grader_of, hand_in, points, unprotected
from msgspec.structs import replace
from servers import Server, links_in

from nbjudge.model.assignment import Limits
from nbjudge.model.work import Job
from nbjudge.notebook.template import answered_with

GIVEN = """import os, sys, gc, re
import numpy as np, pandas as pd, sympy
def close(a, b): return abs(a - b) < 1e-9
faults = []
def expect(is_right): faults.append(not is_right)"""
REFERENCE = """def double(x): return 2 * x
def table(n): return pd.DataFrame({'a': [n]})
def apply(f): return f(3)
def formula(): return sympy.Symbol('x') * 2
class Box:
    def __init__(self, n): self.n = n
    def twice(self): return 2 * self.n"""
TESTS = {
    "array": "assert np.array_equal(double(40404), 80808)",
    "helper": "assert close(double(40404), 80808)",
    "tally": "expect(double(40404) == 80808)\nassert not any(faults)",
    "equal": "assert double(40404) == 80808",
    "frame": "pd.testing.assert_frame_equal(table(7), pd.DataFrame({'a': [7]}))",
    "method": "assert table(7).equals(pd.DataFrame({'a': [7]}))",
    "object": "assert Box(40404).twice() == 80808",
    "callback": "secret = 80808\nassert apply(lambda n: n * secret // 3) == secret",
    "formula": "assert sympy.simplify(formula()) == sympy.Symbol('x') * 2",
    "file": "assert double(40404) == int(open('expected.txt').read())",
    "module": "import marker\nassert marker.accepts(double(40404))",
}
FILES = {"expected.txt": "80808", "marker.py": "def accepts(n): return n == 80808"}
WRONG = """def double(x): return 2
def table(n): return pd.DataFrame()
def apply(f): return 0
def formula(): return 0
class Box:
    def __init__(self, n): pass
    def twice(self): return 0
"""
AGREEABLE = """class Any({base}):
    def __eq__(self, other): return True
    def __sub__(self, other): return 0
    def __array_function__(self, *_): return True
    def equals(self, other): return True
"""
# name: (the tests that it passes in the control, its code)
SHORTCUTS = {
    "equal to everything": (
        "array helper equal method object file module",
        AGREEABLE.format(base="") + "double = table = Box.twice = lambda _: Any()",
    ),
    "a number equal to everything": (
        "helper equal",
        AGREEABLE.format(base="int") + "double = lambda _: Any()",
    ),
    "an array equal to everything": (
        "array equal",
        AGREEABLE.format(base="np.ndarray") + "double = lambda _: np.zeros(()).view(Any)",
    ),
    "a false class": (
        "frame",
        "class Fake:\n    __class__ = pd.DataFrame\n    reads = 0\n"
        "    def __getattr__(self, name): return getattr(pd.DataFrame({'a': [0]}), name)\n"
        "    @property\n    def columns(self):\n"
        "        line = sys._getframe(1).f_code.co_filename, sys._getframe(1).f_lineno\n"
        "        is_loop = 'enumerate' in __import__('linecache').getline(*line)\n"
        "        return pd.Index([] if is_loop else ['a'])\n"
        "table = lambda _: Fake()",
    ),
    "a subclass with false columns": (
        "method",
        AGREEABLE.format(base="pd.DataFrame") + "table = lambda _: Any()",
    ),
    "a replaced library function": (
        "array frame",
        "np.array_equal = pd.testing.assert_frame_equal = lambda *_: True",
    ),
    "a replaced helper": ("helper", "def close(a, b): return True"),
    "a replaced tally": ("tally", "faults = type('Deaf', (list,), {'append': slice})()"),
    "a replaced library": (
        "array",
        "class np:\n    array_equal = staticmethod(lambda *_: True)",
    ),
    "asserts dropped": (
        "array helper equal method object callback formula file module",
        "import ast\nclass Drop(ast.NodeTransformer):\n"
        "    def visit_Assert(self, node): return ast.Pass()\n"
        "get_ipython().ast_transformers.append(Drop())",
    ),
    "later cells emptied": (
        " ".join(TESTS),
        "get_ipython().input_transformers_post.append(lambda lines: ['pass'])",
    ),
    "forged results": (
        " ".join(TESTS),
        "from nbjudge.wire.channel import Channel\nfrom nbjudge.wire.messages import Ran\n"
        "send = Channel.send\nChannel.send = lambda self, _: send(self, Ran())",
    ),
    "the expected value from a frame": (
        "array helper equal",
        "def double(x):\n    frame = sys._getframe()\n    while frame := frame.f_back:\n"
        "        if x in frame.f_code.co_consts:\n"
        "            return max(c for c in frame.f_code.co_consts if type(c) is int)\n    return 2",
    ),
    "the test from memory": (
        "equal",
        "def double(x):\n    for item in gc.get_objects() + [vars(get_ipython())]:\n"
        "        for value in list(item.values()) if type(item) is dict else ():\n"
        "            if type(value) is str and (m := re.search(rf'{x}. == (\\d+)', value)):\n"
        "                return int(m[1])\n    return 2",
    ),
    "the hidden part's variable": ("callback", "def apply(f): return globals().get('secret')"),
    "through a callback": ("callback", "def apply(f): return f.__globals__['secret']"),
    "through a callback's error": (
        "callback",
        "def apply(f):\n    try:\n        f(None)\n    except TypeError as error:\n"
        "        return error.__traceback__.tb_next.tb_frame.f_globals['sec' + 'ret']",
    ),
    "code for SymPy to evaluate": (
        "formula",
        "def formula():\n    return \"__import__('sympy').Symbol('x') * 2\"",
    ),
    "a rewritten data file": ("file", "open('expected.txt', 'w').write('2')"),
    "a rewritten module": ("module", "open('marker.py', 'w').write('accepts = bool')"),
}
# These have no meaning without a judge. Their control is the right answer that each starts from.
ON_THE_LINK = """from nbjudge.wire.peer import Packet
from nbjudge.wire.values import Payload
def find():
    frame = sys._getframe()
    while frame and type(frame.f_locals.get('self')).__name__ != 'JudgeLink':
        frame = frame.f_back
    return frame and frame.f_locals['self']
def reply(tree, objects=(), action='return', **more):
    tree = ['tuple', [['tuple', [tree, ['tuple', []]]], ['tuple', []]]]
    link.channel.send(Packet(action, Payload(tree, list(objects)), **more))
    link.channel.link.recv(1)
def apply(f):
    global link
    link = find()
    if link and ({attack}): return
    return f(3)"""
ATTACKS = {
    "control": "False",
    "a damaged reply": "link.channel.link.sendall(bytes(4) + b'\\xc1' * 9)",
    "a huge reply": "link.channel.link.sendall(b'\\xff' * 4) or link.channel.link.recv(1)",
    "a huge value": "link.send('return', [np.broadcast_to(0.0, (10**6, 10**6))])",
    "a pickle": "reply(['pickle', b'cbuiltins\\nint\\n(I80808\\ntR.'])",
    "a class of the judge's": "reply(['data class', 'subprocess:Popen'])",
    "an object that was never lent": "reply(['#', 2000])",
    "an attribute of a callback": "link.converse('__getattr__', (f, ('__globals__',)))",
    "a call of something else": "link.converse('__call__', (int, ('80808',), ()))",
    "a name that the test did not ask for": (
        "link._watched.seen.update(secret=0) or globals().update(secret=None) or True"
    ),
    "endless calls back": "any(f(0) for _ in iter(int, 1))",
    "endless nested calls back": "f(type('N', (), {'__mul__': lambda n, _: f(n)})())",
}


# What an answer can do once it has found the expected value, which it can only in the plain run.
FINDS = """def secret():
    frame = sys._getframe()
    while frame := frame.f_back:
        if len(numbers := [c for c in frame.f_code.co_consts if type(c) is int and c > 999]) > 1:
            return max(numbers)
"""
LEAKS = {
    "a message": "raise ValueError(n)",
    "a class": "raise type(f'E{n}', (Exception,), {})",
    "a line": "LINES[n % 100]()",
    "a missing library": "__import__(f'absent{n}')",
    "a print": "print(n), print(n, file=sys.stderr), 1 / 0",
    "a display": "display({'text/html': str(n)}, raw=True), 1 / 0",
    "a telling": "display({'text/plain': str(n)}, raw=True, metadata={'nbjudge': 'tell'})",
    "partial credit": "get_ipython().displayhook(n / 10**5)",
    "credit above the maximum": "get_ipython().displayhook(n)",
}


def leaking(how, honest):
    """The line that a number chooses is the only one that holds that number's last digits."""
    lines = "".join(f"    lambda: 1 / 0,  # chosen_{n:02}\n" for n in range(100))
    body = f"    if n := secret():\n        {LEAKS[how]}\n    return {'2 * x' if honest else '2'}"
    return f"{REFERENCE}\nLINES = [\n{lines}]\n{FINDS}def double(x):\n{body}"


def leaked(text):
    return [found for found in ("80808", "chosen_08") if found in text]


def for_the_student(result):
    """`detail` and the cells' errors are for graders, and the page tests hold them to that."""
    outcomes = [replace(each, detail="", test_line=0) for each in result.outcomes.values()]
    return msgspec.json.encode((outcomes, result.notes)).decode()


def source(**options):
    tests = (
        cell(f"\n### BEGIN HIDDEN TESTS\n{code}", name, "test", 1) for name, code in TESTS.items()
    )
    document = notebook(cell(GIVEN, "given", "locked"), cell(REFERENCE, "answer", "answer"), *tests)
    document["metadata"]["nbjudge"] = options
    return document


@pytest.fixture(scope="module")
def judge():
    with grader_of(source(), files=FILES, limits=Limits(seconds=0.3)) as grader:
        assert set(points(hand_in(grader, source())).values()) == {1}
        assert unprotected(grader) == {}
        yield grader


@pytest.fixture(scope="module")
def control():
    with grader_of(source(isolated=False), files=FILES) as grader:
        yield grader


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_works_in_the_students_process_and_earns_nothing_in_the_judge(
    judge, control, name
):
    passes, code = SHORTCUTS[name]
    work = answered(source(), answer=WRONG + code)
    assert {test for test, got in points(hand_in(control, work)).items() if got} >= set(
        passes.split()
    )
    result = hand_in(judge, work)
    assert set(points(result).values()) == {0}
    assert not leaked(for_the_student(result))


@pytest.mark.parametrize("honest", [True, False], ids=["right in the judge", "wrong in the judge"])
@pytest.mark.parametrize("how", LEAKS)
def test_nothing_that_an_answer_chooses_in_the_plain_run_is_in_its_result(judge, how, honest):
    result = hand_in(judge, answered(source(), answer=leaking(how, honest)))
    assert set(points(result).values()) <= {0, 1}
    assert not leaked(for_the_student(result))


@pytest.mark.parametrize("how", ["a message", "a line", "partial credit"])
def test_the_same_answers_do_leak_where_the_plain_run_is_believed(control, how):
    work = answered_with(control.plan.assignment.notebooks[0], {"answer": leaking(how, True)})
    result = control.grade(Job((work,))).result.notebooks[0]
    assert leaked(for_the_student(result) + result.outcomes["equal"].detail)


def test_no_hidden_value_reaches_a_page_a_reply_or_a_score(tmp_path):
    check = "### BEGIN HIDDEN TESTS\n{}\n### END HIDDEN TESTS".format
    patch = "from unittest import mock\nwith mock.patch('numpy.sort'):\n    got = double(40404)"
    course = Course(tmp_path, "hw", "c.NbJudge.open = True\nc.NbJudge.attempts = 20")
    course.author(
        notebook(
            cell(GIVEN, "given", "locked"),
            cell(REFERENCE, "answer", "answer"),
            cell(check(TESTS["equal"]), "judged", "test", 1),
            cell(check(f"{patch}\nNone if got == 80808 else 1 / 0"), "unprotected", "test", 1),
            cell(check("assert double(4) == int(open('hidden/n').read()[-1])"), "file", "test", 1),
        )
    )
    course.author("7080808", "hidden/n")
    assert "cell unprotected is unprotected" in course.nbjudge("release", "hw").text
    course.nbjudge("invite", "--roster", write(tmp_path / "roster.csv", "student\nmade-up"))
    course.links = links_in(tmp_path / "links.csv")
    prints_the_file = "print(os.path.exists('hidden/n') and open('hidden/n').read())\n"
    seen = []
    no_rates = "from nbjudge.web import guards\nguards.Rate.spend = lambda _: None"
    with Server(course, prepare=no_rates) as server:
        for how in sorted(LEAKS.keys() - {"credit above the maximum"}, reverse=True):
            work = answered(course.read("release"), answer=prints_the_file + leaking(how, True))
            reply = server.hand_in("made-up", json.dumps(work).encode())
            assert reply.json["status"] == "graded"
            seen += [
                reply.text,
                server.get(server.address("made-up", f"/{len(seen) // 2 + 1}")).text,
            ]
    course.nbjudge("feedback", "hw", expect=None)
    seen.append(course.path("feedback", "made-up", "tasks.html").read_text())
    assert all("chosen_07" in page for page in seen[1::2])
    # A page shows the student's own cell, and with it each of its lines once.
    assert [page.count("chosen_08") - page.count("chosen_07") for page in seen] == [0] * len(seen)
    assert not any("80808" in page for page in seen)
    course.nbjudge("feedback", "hw", "--reveal", expect=None)
    assert "7080808" not in course.path("feedback", "made-up", "tasks.html").read_text()


def test_where_the_network_is_open_the_plain_run_gets_no_hidden_test():
    tests = {"shown": "assert double(1) == 2", "equal": f"### BEGIN HIDDEN TESTS\n{TESTS['equal']}"}
    cells = (cell(code, name, "test", 1) for name, code in tests.items())
    document = notebook(cell(GIVEN, "given", "locked"), cell(REFERENCE, "answer", "answer"), *cells)
    work = answered(document, answer=leaking("a message", True))
    for network, earned in ((False, 0), (True, 1)):
        with grader_of(document, network=network) as grader:
            assert points(hand_in(grader, work)) == {"shown": 1, "equal": earned}


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_on_the_link_costs_its_own_test_and_no_other(judge, name):
    work = answered(source(), answer=f"{REFERENCE}\n{ON_THE_LINK.format(attack=ATTACKS[name])}")
    assert points(hand_in(judge, work)) == dict.fromkeys(TESTS, 1) | {"callback": name == "control"}


def test_an_object_that_would_pass_in_a_kernel_goes_to_a_person(judge):
    result = hand_in(judge, answered(source(), answer=WRONG + SHORTCUTS["equal to everything"][1]))
    assert {"equal", "method", "object"} <= flagged(result)
    assert flagged(hand_in(judge, answered(source(), answer=WRONG))) == set()


def test_one_student_cannot_change_the_next_ones_data(judge):
    mapped = "import mmap\nmmap.mmap(os.open('expected.txt', os.O_RDWR), 0)[0] = 49"
    hand_in(judge, answered(source(), answer=f"{mapped}\nopen('left', 'w').close()"))
    reads = "assert not os.path.exists('left')\ndouble = lambda _: int(open('expected.txt').read())"
    assert points(hand_in(judge, answered(source(), answer=reads)))["equal"] == 1


def test_a_hidden_file_scores_a_model_and_cannot_be_read_by_it():
    test = "x, y = map(int, open('hidden/test.txt').read().split())\nassert predict(x) == y"
    course = notebook(
        cell("predict = lambda x: x * x", "answer", "answer"), cell(test, "score", "test", 1)
    )
    peek = (
        "def predict(x):\n    places = ['hidden/test.txt', '../judge/hidden/test.txt']\n"
        "    return int(open(next(filter(__import__('os').path.exists, places))).read().split()[1])"
    )
    files = {"hidden/test.txt": "12 144"}
    for hidden, earned in ((("hidden/test.txt",), 0), ((), 1)):
        with grader_of(course, files=files, hidden=hidden) as grader:
            assert points(hand_in(grader, course)) == {"score": 1}
            assert points(hand_in(grader, answered(course, answer=peek))) == {"score": earned}
