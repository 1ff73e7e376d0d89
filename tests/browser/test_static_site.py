"""`nbjudge site`, and the desk that it writes, on a plain web host."""

import contextlib
import functools
import http.server
import json
import re
import threading
import zipfile

import pytest
import warm
from browsers import chromium
from courses import Course, cell, find, notebook, text, write
from desks import Desk, computer, expect
from with_modules import RIGHT_LAYERS, SECRET, layers

from nbjudge.browser.build import PYODIDE
from nbjudge.browser.libraries import LOCK, Libraries
from nbjudge.browser.lite import PAGE, Lite
from nbjudge.errors import CannotRun
from nbjudge.language import catalogue

ANSWER = "### BEGIN SOLUTION\nanswer = 42\n### END SOLUTION"


def wheel(folder, name, tag="py3-none-any"):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-1.0-{tag}.whl", "w") as archive:
        archive.writestr(f"{name}.py", "GREETING = 'made up'")
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")


@contextlib.contextmanager
def hosted(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    more = [cell(ANSWER, "answer", "answer"), cell("assert answer", "answer_test", "test", 1)]
    course = layers(tmp_path_factory.mktemp("course"), more=more)
    course.author("Пётр,5\n", "data/marks.csv")
    course.author(bytes(range(256)), "data/raw.bin")
    course.author("kept back", "hidden/answers.txt")
    warm.release(course)
    wheel(course.root / "pyodide", "madeup")
    course.nbjudge("site", "ps")
    return course


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_a_site_holds_only_what_was_released(course):
    [files] = (course.root / "site/ps/files").iterdir()
    found = {str(p.relative_to(files)): p.read_bytes() for p in files.rglob("*") if p.is_file()}
    assert set(found) == {
        *("tasks.ipynb", "loss.py", "data/marks.csv", "data/raw.bin"),
        *("net/__init__.py", "net/given.py", "net/layers.py"),
    }
    assert not any(SECRET.encode() in content for content in found.values())


@pytest.mark.slow
def test_a_student_works_on_a_static_site(course, browser):
    with hosted(course.root / "site") as url, computer(browser) as context:
        desk = Desk.at(context, f"{url}/ps/")
        page = desk.page
        reading = "print(open('data/marks.csv').read(), open('data/raw.bin', 'rb').read()[255])"
        expect(desk.run("answer", reading)).to_contain_text("Пётр,5\n 255")
        output = desk.run("answer", "import madeup; kept = input('Name?'); madeup.GREETING")
        output.locator("input").fill("Ann")
        page.keyboard.press("Enter")
        expect(output).to_contain_text("'made up'")

        # A module's change is seen with no restart.
        expect(desk.run("answer", "import net.layers; 'in' * 2")).to_contain_text("inin")
        desk.open("net/layers.py")
        desk.type(None, RIGHT_LAYERS)
        desk.wait_until("saved")
        desk.open("tasks.ipynb")
        expect(desk.run("answer", "net.layers.double(21)")).to_contain_text("42")

        desk.run("answer", f"%%writefile net/layers.py\n{RIGHT_LAYERS}# written by a cell")
        expect(output).to_contain_text("Overwriting")

        # A loop that prints is stopped, and its variables stay.
        expect(desk.run("answer", "while True: print('x' * 999)")).to_contain_text("too long")
        # The button is offered after 3 s, and the loop would use the CPU all that time.
        page.evaluate("const { now } = Date; Date.now = () => now() + 3000; null")
        page.click("#stop")
        expect(output).to_contain_text("KeyboardInterrupt")
        expect(desk.run("answer", "kept * 2")).to_contain_text("AnnAnn")

        # One that ignores the interrupt needs a new kernel, and the text stays.
        stubborn = "import signal; signal.signal(2, signal.SIG_IGN); print(6 * 7)\nwhile 1: pass"
        expect(desk.run("answer", stubborn)).to_contain_text("42")
        desk.start_no_more_kernels()
        desk.set_patience(interrupt=0)
        desk.interrupt()
        expect(page.locator("#notice")).to_contain_text("Python was started again")
        desk.reload()
        assert desk.sources()["answer"] == stubborn

        with zipfile.ZipFile(desk.download().path()) as archive:
            assert sorted(archive.namelist()) == ["loss.py", "net/layers.py", "tasks.ipynb"]
            assert archive.read("net/layers.py").decode() == f"{RIGHT_LAYERS}# written by a cell\n"
            saved = json.loads(archive.read("tasks.ipynb"))
        assert text(find(saved, "answer")) == stubborn
        assert saved["metadata"]["kernelspec"]["name"] == "python3"

        desk.menu("erase")
        with page.expect_navigation():
            page.click("#erasing .main")
        desk.wait()
        assert "NotImplementedError" in desk.sources()["answer"]


def test_a_student_is_told_when_the_notebook_does_not_load(course, browser):
    with hosted(course.root / "site") as url, computer(browser) as context:
        context.add_init_script("delete Navigator.prototype.serviceWorker")
        context.route("**/first.js", lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{url}/ps/")
        expect(page.locator("#loading")).to_contain_text("could not be loaded")


def test_the_instructor_is_told_what_the_browser_lacks(tmp_path):
    course = Course(tmp_path, "ps")
    lesson = notebook(cell("import numpy, json, helper, turtle\nfrom pandas import read_csv"))
    course.author(lesson)
    assert "nbjudge release ps" in course.nbjudge("site", "ps", expect=2).text
    write(course.path("release"), lesson)
    write(course.path("release", name="helper.py"), "import scipy.stats")
    assert "holds other files" in course.nbjudge("site", "ps", "-o", "source", expect=2).text
    told = course.nbjudge("site", "ps", expect=1).text
    assert ": pandas (in tasks.ipynb), scipy (in helper.py), turtle (in tasks.ipynb).\n" in told
    assert f"pyodide-{PYODIDE}.tar.bz2" in told


def test_a_full_distribution_adds_its_libraries(tmp_path):
    """The distribution here is made up: Pyodide's real list, and one wheel."""
    ours = Lite(tmp_path, print).files["pyodide/pyodide.mjs"].parent
    lock = json.loads((ours / LOCK).read_bytes())
    write(tmp_path / LOCK, lock)
    write(tmp_path / lock["packages"]["pandas"]["file_name"], "made up")
    libraries = Libraries(ours, tmp_path)
    assert libraries.providing(["pandas", "numpy", "scipy"]) == ["numpy", "pandas"]
    assert libraries.warning("ps", {"pandas": "tasks.ipynb"}) is None

    wheel(tmp_path, "native", "cp311-cp311-manylinux2014_x86_64")
    with pytest.raises(CannotRun, match="another platform"):
        Libraries(ours, tmp_path)
    write(tmp_path / LOCK, lock | {"info": {"abi_version": "2024_0"}})
    with pytest.raises(CannotRun, match=f"does not hold Pyodide {PYODIDE}"):
        Libraries(ours, tmp_path)


def test_every_text_of_the_desk_is_in_russian_too():
    page = (PAGE / "desk.html").read_text("utf-8")
    texts = set(re.findall(r'\b(?:t|naming)\("(.*?)"[,)]', page))
    assert len(texts) > 20 and texts - catalogue("ru").keys() == set()
