"""The lesson notebook: it runs, its arithmetic and pictures are right, and it knows the key."""

import base64
import io
import re
import sys

import nbformat
import numpy as np
import pytest
from courses import RELEASED, ROOT, text
from nbclient import NotebookClient
from PIL import Image, ImageChops, ImageSequence
from scipy.signal import correlate2d

from lesson.canvas import Canvas
from lesson.notebook import TAG, read, redraw, run
from lesson.pictures import PICTURES
from nbjudge.notebook import syntax

KEY = dict(enumerate("BCADBCABDC", start=1))
# The third and fourth spellings are Cyrillic.
SPELLINGS = {"A": "AaАа", "B": "BbВв", "C": "CcСс", "D": "Dd"}


@pytest.fixture(scope="module")
def cells():
    return {cell.id: cell for cell in read().cells}


@pytest.fixture(scope="module")
def lesson():
    return run(read())


@pytest.fixture
def shown(lesson, monkeypatch):
    bundles = []
    monkeypatch.setitem(lesson.check.__globals__, "display", lambda b, raw: bundles.append(b))
    return bundles


@pytest.fixture
def reply(lesson, shown):
    def ask(number, answer):
        lesson.check(number, answer)
        return shown[-1]["text/plain"]

    return ask


def frames(uri):
    image = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    return [frame.convert("RGB") for frame in ImageSequence.Iterator(image)]


def pictures(notebook):
    tags = (tag for cell in notebook.cells for tag in TAG.finditer(cell.source))
    return {tag["name"]: tag["uri"] for tag in tags}


def look_alike(one, other):
    """Another version of the font library may shade the edges of letters otherwise."""
    difference = ImageChops.difference(one.reduce(4), other.reduce(4))
    return one.size == other.size and np.max(difference) < 64


def test_every_cell_runs_clean_in_a_kernel_and_shows_something():
    for cell in NotebookClient(read(), timeout=60).execute().cells:
        if cell.cell_type == "code":
            assert not [o for o in cell.outputs if o.get("name") == "stderr"]
            drawn = "".join(o.data["text/html"] for o in cell.outputs if "data" in o)
            if cell.id.endswith("-answer"):
                assert "Ответа пока нет" in drawn
            elif cell.id == "setup":
                assert cell.outputs[0].text.startswith("Готово")
            else:
                assert "<table" in drawn or "<img" in drawn


def test_only_the_first_cell_is_folded_and_it_shows_a_plain_line(cells):
    [folded] = [cell for cell in cells.values() if "jupyter" in cell.metadata]
    assert folded.source.startswith("# Подготовка")


def test_the_worked_examples_on_small_images(lesson):
    image, vertical, horizontal = lesson.image, lesson.vertical, lesson.horizontal
    assert lesson.edges.tolist() == [[0, 2, 0]] * 3
    assert lesson.conv2d(lesson.shifted, vertical).tolist() == [[0, 0, 2]] * 3
    assert lesson.conv2d(lesson.inverted, vertical).tolist() == [[0, -2, 0]] * 3
    assert not lesson.conv2d(lesson.uniform, vertical).any()
    assert lesson.tiny.tolist() == [[7]]
    assert not lesson.conv2d(image, horizontal).any() and not lesson.conv2d(image.T, vertical).any()
    assert lesson.conv2d(image.T, horizontal).tolist() == [[0, 0, 0], [2, 2, 2], [0, 0, 0]]


@pytest.mark.parametrize(("p", "s", "side"), [(0, 1, 3), (1, 1, 5), (0, 2, 2)])
def test_the_formula_gives_the_maps_size(lesson, p, s, side):
    assert lesson.size(5, 3, p, s) == side
    assert lesson.maps[p, s].shape == (side, side)


def test_the_receptive_field_is_five_by_five(lesson):
    def corner(image):
        return lesson.conv2d(lesson.conv2d(image, lesson.box), lesson.box)[0, 0]

    assert (lesson.first.shape, lesson.second.shape) == ((5, 5), (3, 3))
    changes = [corner(lesson.numbers + one.reshape(7, 7)) for one in np.eye(49)]
    felt = np.reshape(changes, (7, 7)) != lesson.second[0, 0]
    assert np.array_equal(felt, np.pad(np.ones((5, 5)), (0, 2)))


def test_one_filter_misses_the_horizon_and_two_find_it(lesson):
    horizon, wall = np.s_[39, :10], np.s_[23:39, 11]
    assert lesson.sides[wall].min() > 0 and np.allclose(lesson.sides[horizon], 0)
    assert lesson.outline[wall].min() > 0.5 and lesson.outline[horizon].min() > 0.5


def test_the_network_finds_the_corner_alone_until_its_bias_is_raised(lesson):
    assert np.argwhere(lesson.corner).tolist() == [[1, 1]] and lesson.corner[1, 1] == 1
    assert np.count_nonzero(lesson.relu(lesson.total + 2)) == 3


def test_show_draws_a_large_table_as_a_picture(lesson, shown):
    lesson.show(lesson.house)
    [picture] = frames(re.search('src="(.*?)"', shown[0]["text/html"])[1])
    assert np.array_equal(np.asarray(picture)[::4, ::4, 0], np.uint8(lesson.house * 255))


def test_the_pictures_are_what_the_lesson_package_draws():
    stored, drawn = pictures(read()), pictures(redraw(read()))
    assert list(stored) == [picture.__name__ for picture in PICTURES]
    for name, uri in stored.items():
        assert uri.startswith(("data:image/png", "data:image/gif"))  # Colab drops SVG and styles
        pairs = zip(frames(uri), frames(drawn[name]), strict=True)
        assert uri == drawn[name] or all(look_alike(*pair) for pair in pairs), "python -m lesson"


def test_one_changed_digit_would_be_noticed():
    eight, nine = Canvas(80, 80), Canvas(80, 80)
    eight.table(20, 30, [[8]], cell=22)
    nine.table(20, 30, [[9]], cell=22)
    assert not look_alike(eight.image, nine.image)


def test_the_window_moves_and_the_still_frame_shows_the_whole_map():
    still, first, second, *_, last = frames(pictures(read())["sliding"])
    assert not look_alike(first, second)
    lowest_left_cell = (838, 256, 886, 304)
    assert look_alike(still.crop(lowest_left_cell), last.crop(lowest_left_cell))
    assert not look_alike(still.crop(lowest_left_cell), first.crop(lowest_left_cell))


def test_lesson_is_stored_unrun_and_has_no_graded_cell():
    notebook = read()
    nbformat.validate(notebook)
    assert notebook.metadata.nbjudge == {"language": "ru"}
    for cell in notebook.cells:
        assert "nbgrader" not in cell.metadata
        assert not cell.get("outputs")
        assert cell.get("execution_count") is None


@pytest.mark.parametrize("name", ["lesson", "tasks"])
def test_a_student_needs_numpy_alone(name):
    notebook = nbformat.read(ROOT / f"release/conv/{name}.ipynb", as_version=4)
    code = (cell.source for cell in notebook.cells if cell.cell_type == "code")
    imported = {module.partition(".")[0] for source in code for module in syntax.imports(source)}
    assert imported - sys.stdlib_module_names == {"numpy", "IPython"}


def test_the_way_leads_to_the_tasks_before_their_kernel_is_shown_and_back(cells):
    order = list(cells)
    assert "(tasks.ipynb)" in cells["go-to-tasks"].source
    assert order.index("go-to-tasks") < order.index("two-picture") < order.index("two-example")
    [back] = [text(cell) for cell in RELEASED["cells"] if cell["id"] == "back-to-lesson"]
    assert "(lesson.ipynb)" in back and "части 5" in back


@pytest.mark.parametrize("seed", range(10))
def test_conv2d_agrees_with_scipy(lesson, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, size=2)
    image = rng.normal(size=shape)
    kernel = rng.normal(size=rng.integers(1, shape + 1))
    bias = rng.normal()
    expected = correlate2d(image, kernel, mode="valid") + bias
    np.testing.assert_allclose(
        lesson.conv2d(image, kernel, bias), expected, atol=1e-12, strict=True
    )


def test_conv2d_returns_floats_for_lists_of_integers(lesson):
    np.testing.assert_array_equal(
        lesson.conv2d([[2]], [[3]], bias=1), np.array([[7.0]]), strict=True
    )


@pytest.mark.parametrize(
    ("image", "kernel"),
    [
        pytest.param((4,), (1, 1), id="1-D image"),
        pytest.param((4, 4, 3), (2, 2), id="3-D image"),
        pytest.param((4, 4), (2,), id="1-D kernel"),
        pytest.param((4, 4), (2, 2, 1), id="3-D kernel"),
        pytest.param((4, 4), (1, 0), id="empty kernel"),
        pytest.param((1, 1), (2, 2), id="kernel too large"),
        pytest.param((2, 4), (3, 1), id="kernel too tall"),
        pytest.param((4, 2), (1, 3), id="kernel too wide"),
    ],
)
def test_conv2d_refuses_bad_shapes(lesson, image, kernel):
    with pytest.raises(ValueError, match="[Фф]ильтр долж"):
        lesson.conv2d(np.ones(image), np.ones(kernel))


@pytest.mark.parametrize("spelling", "BbВв")
def test_self_check_takes_a_letter_without_quotes(lesson, reply, spelling):
    assert reply(1, getattr(lesson, spelling)).startswith("✓")


def test_right_and_wrong_differ_in_colour(lesson, shown):
    lesson.check(1, "B")
    lesson.check(1, "A")
    right, wrong = (set(re.findall("#[0-9a-f]{6}", bundle["text/html"])) for bundle in shown)
    assert right and wrong and right.isdisjoint(wrong)


@pytest.mark.parametrize("number", KEY)
def test_self_check_accepts_exactly_the_key_in_every_spelling(reply, number):
    for letter, spellings in SPELLINGS.items():
        for answer in [*spellings, f" {letter} "]:
            assert reply(number, answer)[0] == ("✓" if letter == KEY[number] else "✗"), answer


@pytest.mark.parametrize("answer", ["E", "Б", "AB", "ABCD", 2, None])
def test_self_check_asks_again_when_the_answer_is_not_an_option(reply, answer):
    assert reply(1, answer).startswith("○ Нужна одна буква")


@pytest.mark.parametrize("number", [0, 11, "B", 1.5, [1]])
def test_self_check_explains_a_bad_question_number(reply, number):
    assert "от 1 до 10" in reply(number, "A")


@pytest.mark.parametrize("number", KEY)
def test_question_has_four_options_and_keeps_its_help_folded(cells, number):
    assert re.findall(r"^- \*\*(.)\.\*\*", cells[f"q{number}"].source, re.M) == list("ABCD")
    assert cells[f"q{number}-answer"].source == f'check({number}, "")'
    # A double click shows a cell's whole text, so the hint shares no cell with the explanation.
    for part, title in (("hint", "Подсказка"), ("why", "Объяснение")):
        source = cells[f"q{number}-{part}"].source
        assert re.subn(r"(?s)<details>.*?</details>", "", source.strip()) == ("", 1)
        assert f"<summary><b>{title}</b>" in source
