"""Handing in modules on the server, as made-up students."""

import io
import re
import zipfile

import pytest
from courses import cell, write
from servers import Server, exported, links_in, multipart
from with_modules import LAYERS, LOSS, RIGHT_LAYERS, RIGHT_LOSS, WRONG_LAYERS, layers

ROSTER = "student\nann\nbob\ncid\ndan\neva\nfay\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("modules")
    style = cell("Write clear code.", "style", "task", 1, "markdown")
    course = layers(root, "c.NbJudge.open = True\nc.NbJudge.attempts = 3", [style])
    course.nbjudge("release", "ps")
    course.nbjudge("invite", "--roster", write(root / "roster.csv", ROSTER))
    course.links = links_in(root / "links.csv")
    write(course.path("release", name="net/layers.py"), LAYERS)  # as stock nbgrader leaves it
    write(course.path("release", name="net/layers.py~"), LAYERS)
    with Server(course) as server:
        yield server


def upload(server, student, files):
    body, headers = multipart(files)
    headers["Accept"] = "application/json"
    reply = server.request("POST", server.address(student), body, headers)
    return server.marks(student) if reply.status == 202 else reply


def work(server, layers=RIGHT_LAYERS):
    notebook = server.course.path("release").read_bytes()
    return {"tasks.ipynb": notebook, "layers.py": layers.encode(), "loss.py": RIGHT_LOSS.encode()}


def test_a_missing_module_is_named_and_uses_no_attempt(server):
    assert "together with loss.py, net/layers.py" in server.get(server.address("ann")).text
    files = work(server)
    del files["layers.py"]
    reply = upload(server, "ann", files)
    assert reply.status == 422
    assert "lacks net/layers.py." in reply.json["error"]
    assert server.marks("ann").json["attempts_left"] == 3


def test_a_changed_module_with_the_same_notebook_is_a_new_attempt(server):
    first = upload(server, "bob", work(server, WRONG_LAYERS)).json
    second = upload(server, "bob", work(server)).json
    assert [(each["attempt"], each["score"]) for each in (first, second)] == [(1, 2), (2, 4)]
    assert "x * x" in server.get(server.address("bob", "/1")).text


def test_a_zip_is_accepted_and_graders_see_the_modules_in_it(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in work(server).items():
            archive.writestr(f"ps/{name}", content)
    assert upload(server, "cid", {"ps.zip": packed.getvalue()}).json["score"] == 4
    for page in ("notebook?id=cid", "student?id=cid", "mark?notebook=tasks&cell=style"):
        text = re.sub("<[^>]*>", "", server.get(f"{server.instructor}/ps/{page}").text)
        assert "return max(a, b) - min(a, b)" in text


def test_a_file_of_their_own_at_the_top_of_a_zip_lies_beside_the_notebook(server):
    """A desk packs its files so."""
    files, packed = work(server) | {"loss.py": "from own import loss"}, io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in (files | {"own.py": RIGHT_LOSS}).items():
            archive.writestr(name, content)
    assert upload(server, "dan", {"ps.zip": packed.getvalue()}).json["score"] == 4


def test_a_name_as_macos_writes_it_is_found_by_the_code(server):
    reading = "exec(open('caf\u00e9.txt').read())".encode()
    files = work(server) | {"loss.py": reading, "cafe\u0301.txt": RIGHT_LOSS.encode()}
    assert upload(server, "fay", files).json["score"] == 4


def test_a_damaged_zip_is_named_as_the_cause_of_a_missing_module(server):
    reply = upload(server, "fay", {"ps.zip": b"PK\x03\x04 and no more"})
    assert reply.status == 422 and "ps.zip cannot be read" in reply.json["error"]


def test_the_untouched_download_is_no_attempt_even_after_a_second_release(server, tmp_path):
    with zipfile.ZipFile(io.BytesIO(server.get(server.address("eva", "/release")).content)) as got:
        paths = "tasks.ipynb", "net/layers.py", "loss.py"
        blank = {path.rpartition("/")[2]: got.read(f"ps/{path}") for path in paths}
    upload(server, "eva", work(server))
    assert upload(server, "eva", blank).status == 422
    course = server.course.copy(tmp_path / "course")
    course.author(f'"""Losses."""\n{LOSS}', "loss.py")
    course.nbjudge("release", "ps", expect=None)
    course.grade(expect=None)
    assert exported(course)["eva"]["score"] == 4


def test_the_download_has_the_stub_even_if_release_has_the_solution(server):
    with zipfile.ZipFile(io.BytesIO(server.get(server.address("ann", "/release")).content)) as got:
        stub = got.read("ps/net/layers.py").decode()
        assert "ps/net/layers.py~" not in got.namelist()
    assert "raise NotImplementedError()" in stub
    assert "SOLUTION" not in stub
