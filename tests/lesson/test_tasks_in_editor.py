"""What a student sees in tasks.ipynb, in a real kernel."""

import time

import pytest
from beginners import MISTAKES
from bs4 import BeautifulSoup
from conv_answers import DIFFERS, EARN_FULL_MARKS, FULL, LOSE_MARKS, RIGHT, depth, edge, padding
from courses import RELEASED, find, text
from jupyter_client.manager import start_new_kernel
from nbformat.v4 import output_from_msg

PREDICTIONS = {"padding_values", "depth_values", "depth_reach"}
# Each is right on the visible examples, or is a prediction that is only recorded.
LEFT_TO_HIDDEN_TESTS = {name for name in LOSE_MARKS if "only on the examples" in name}
LEFT_TO_HIDDEN_TESTS |= {"7 and 5", "field 9", "field 27", "side 3"}


def _is_report(output):
    """Not what the student's own code printed, or drew with `show`."""
    return output.output_type != "stream" and output.data["text/plain"][0] in "✓✗■✎○"


class Editor:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client
        self.displays = {}  # the text now on the screen, for each output that can be updated

    def run(self, code, stop_at=None, cell_id=None):
        """The cell's outputs. `stop_at` is the printed text at which the student presses Stop."""
        outputs = []
        self.client.session.metadata = {"cellId": cell_id} if cell_id else {}

        def keep(message):
            if name := message["content"].get("transient", {}).get("display_id"):
                self.displays[name] = message["content"]["data"]["text/plain"]
            if message["msg_type"] in ("stream", "display_data", "error"):
                outputs.append(output_from_msg(message))
                if stop_at and outputs[-1].get("text") == stop_at:
                    time.sleep(0.05)  # for print to return
                    self.manager.interrupt_kernel()

        options = {"allow_stdin": False, "stop_on_error": False, "timeout": 60}
        self.client.execute_interactive(code, output_hook=keep, **options)
        return outputs

    def cell(self, name, **options):
        return self.run(text(find(RELEASED, name)), cell_id=name, **options)

    def check(self, test, answer=None, **options):
        """The one thing that the check displays. It never raises."""
        if answer:
            self.run(answer, cell_id=test.partition("_")[0])
        [shown] = [o for o in self.cell(test, **options) if _is_report(o)]
        return shown.data

    def summary(self):
        return [output.data["text/plain"] for output in self.cell("summary")]


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    manager, client = start_new_kernel(startup_timeout=120, cwd=tmp_path_factory.mktemp("editor"))
    editor = Editor(manager, client)
    editor.cell("setup")
    editor.cell("helpers")
    yield editor
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def checks_of(task):
    return [test for test in FULL if test.startswith(task)]


def marked(shown):
    return [u.text for u in BeautifulSoup(shown["text/html"], "html.parser").find_all("u")]


@pytest.mark.parametrize("case", MISTAKES)
def test_a_beginners_mistake_gets_its_message(editor, case):
    mistake = MISTAKES[case]
    editor.run(RIGHT[mistake.task], cell_id=mistake.task)
    shown = editor.check(mistake.test, mistake.answer)["text/plain"]
    assert shown[0] == mistake.sign
    assert mistake.says in shown.partition("\n")[0]


@pytest.mark.parametrize("case", sorted(LOSE_MARKS.keys() - LEFT_TO_HIDDEN_TESTS))
def test_a_usual_slip_is_caught_before_handing_in(editor, case):
    task, answer, tests, hint = LOSE_MARKS[case]
    shown = editor.check(f"{task}_{tests.split()[0]}", answer)["text/plain"]
    assert shown.startswith("✗") and hint in shown


@pytest.mark.parametrize("case", EARN_FULL_MARKS)
def test_a_right_answer_passes_and_a_prediction_is_only_recorded(editor, case):
    task, answer = EARN_FULL_MARKS[case]
    editor.run(answer.removesuffix("\nmain()\n"))  # in an editor that waits for the keyboard
    for test in checks_of(task):
        assert editor.check(test)["text/plain"][0] == ("✎" if test in PREDICTIONS else "✓")


def test_a_wrong_prediction_looks_like_a_right_one(editor):
    for test in ("depth_values", "depth_reach"):
        assert editor.check(test, depth("3, 9")) == editor.check(test, RIGHT["depth"])
    wrong, right = (editor.check("padding_values", padding(v)) for v in ("7, 5", "5, 3"))
    assert wrong == right


def test_the_untouched_notebook_is_calm_and_each_folded_cell_shows_that_it_ran(editor):
    for cell in (cell for cell in RELEASED["cells"] if cell["cell_type"] == "code"):
        outputs, stamp = editor.run(text(cell)), cell["metadata"]["nbgrader"]
        is_folded = cell["metadata"].get("jupyter", {}).get("source_hidden", False)
        assert is_folded == bool(outputs) == (not stamp["solution"])
        assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
        assert "@title" not in text(cell).partition("\n")[0]  # the line that stays in sight
        assert "\n# Ваш код здесь" not in text(cell)
    assert [line[0] for line in editor.summary()] == ["○"] * len(FULL)


def test_the_summary_counts_checks_that_were_not_run(editor):
    editor.cell("helpers")
    editor.run("_results.clear(); _inputs.clear()")
    editor.check("edge_values", RIGHT["edge"])
    assert editor.summary()[1:] == [f"○ Запущено проверок: 1 из {len(FULL)}."]


def test_a_failure_shows_input_got_and_wanted_with_the_differences_marked(editor):
    shown = editor.check("edge_function", LOSE_MARKS["abs of the map"][1])
    assert shown["text/plain"].split("\n", 1)[1] == (
        "image:\n  0 0 1 1\n  1 0.5 0 0\n  1 1 0 1\n"
        "Получилось:\n  1.5 0.5 2\n  0.5 0.5 1\nНужно:\n  1.5 -0.5 -2\n  0.5 0.5 1"
    )
    assert marked(shown) == ["0.5", "2", "-0.5", "-2"]
    doubled = MISTAKES["edge_values: weights of two"].answer
    assert marked(editor.check("edge_values", doubled)) == ["4"] * 3 + ["2"] * 3


def test_the_first_wrong_example_is_the_one_shown(editor):
    shown = editor.check("depth_field", depth(field="return layers * k - 3"))["text/plain"]
    assert shown.split("\n")[1:] == ["layers: 2", "k: 3", "Получилось: 3", "Нужно: 5"]


@pytest.mark.parametrize(
    "field",
    [
        "return layers * k if layers == 4 else 0",
        "return layers * k if layers == 4 else 1 + layers * (k - 1)",
        "return layers * k if k > 1 else 1 / 0",
    ],
)
def test_a_mistake_that_fits_only_some_examples_is_not_named(editor, field):
    assert DIFFERS in editor.check("depth_field", depth(field=field))["text/plain"]


@pytest.mark.parametrize("cell_id", ["depth", None], ids=["named cells", "unnamed cells"])
@pytest.mark.parametrize(
    "broken",
    [
        depth(field="return 1 + layers * (k - 1"),
        f"print(unknown)\n{depth()}",
        depth(field='"""The side."""\nreturn 1 + layers * (k - 1)'),
        depth(values="1, receptive_field(3, 3)"),
    ],
    ids=["a lost bracket", "an error at the top", "an unindented return", "a call above its def"],
)
def test_a_broken_cell_loses_its_ticks_until_it_is_fixed(editor, broken, cell_id):
    editor.run(RIGHT["depth"], cell_id=cell_id)
    editor.check("edge_function", RIGHT["edge"])
    assert editor.check("depth_field")["text/plain"][0] == "✓"
    editor.run(broken, cell_id=cell_id)
    assert editor.displays["Задача 3, функция receptive_field"][0] == "○"
    assert editor.displays["Задача 1, функция horizontal_edges"][0] == "✓"
    assert [line[0] for line in editor.summary() if "receptive_field" in line] == ["○"]
    editor.cell("helpers")
    for test in checks_of("depth"):
        shown = editor.check(test)["text/plain"]
        assert shown[0] == "✗" and "не выполнилась" in shown and "None" not in shown
    assert editor.check("edge_function")["text/plain"][0] == "✓"
    editor.run(RIGHT["depth"], cell_id=cell_id)
    assert editor.check("depth_field")["text/plain"][0] == "✓"


@pytest.mark.parametrize(
    ("old", "new"),
    [("def horizontal_edges", "def horizontal_edge"), ("edge_kernel =", "edge_kernal =")],
)
def test_a_name_that_the_cell_no_longer_sets_earns_no_tick(editor, old, new):
    assert editor.check("edge_function", RIGHT["edge"])["text/plain"][0] == "✓"
    shown = editor.check("edge_function", RIGHT["edge"].replace(old, new))["text/plain"]
    assert shown[0] == "✗" and "только в прежней версии" in shown
    assert editor.run("print(np.size(edge_kernel), end='')")[0].text == "4"


def test_an_answer_may_move_to_another_cell_and_a_scratch_error_costs_nothing(editor):
    values, _, function = RIGHT["padding"].partition("\n")
    editor.run(RIGHT["padding"], cell_id="padding")
    editor.run(f"%%time\n{function}", cell_id="mine")
    editor.run(f"if True:\n    {values}", cell_id="padding")
    editor.run("import numpy as np\nn = k = 1 / 0", cell_id="scratch")
    assert [editor.check(test)["text/plain"][0] for test in checks_of("padding")] == ["✎", "✓"]


def test_input_that_is_read_above_main_gets_no_guess(editor):
    above = "import io\nh, w = map(int, io.StringIO('3 3').readline().split())\n"
    answer = above + RIGHT["program"].replace("    h, w = map(int, input().split())\n", "")
    shown = editor.check("program_output", answer)["text/plain"]
    assert "В таблице строки разной длины.\nСтрока 5, функция main" in shown


@pytest.mark.parametrize(
    "result",
    ["'<b id=x>' * 9999", "np.ones((500, 500))", "np.ones((2, 2, 2))", "[]", "[[]]", "print"]
    + ["np.full((2, 3), np.inf)", "10**400", "[1j]", "iter([])", "{1: [None]}", "True"],
)
def test_any_result_is_shown_briefly_and_as_text(editor, result):
    shown = editor.check("edge_function", edge(body=f"return {result}"))
    assert "Получилось" in shown["text/plain"] and "ошибкой" not in shown["text/plain"]
    assert len(shown["text/html"]) < 10_000 and "<b id" not in shown["text/html"]


def test_a_stopped_check_loses_its_tick_and_names_the_loop(editor):
    assert editor.check("depth_field", RIGHT["depth"])["text/plain"][0] == "✓"
    endless = depth(field="print('in', end='', flush=True)\n    while layers: k += 1")
    shown = editor.check("depth_field", endless, stop_at="in")["text/plain"]
    assert "цикл" in shown and "функция receptive_field: while layers: k += 1" in shown
    assert [line[0] for line in editor.summary() if "receptive_field" in line] == ["■"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("edge_image = np.array([[0, 0], [1]])", "строки разной длины"),
        ("edge_kernel = [[-1 1], [-1 1]]", "не смог прочитать"),
        ("edge_kernel = np.array([-1, -1], [1, 1])", "общих квадратных скобках"),
        ("row = [-1, -1]; edge_kernel = [row [1, 1]]", "это индекс"),
        ("edge_kernel = [[−1, −1], [1, 1]]", "знак, которого"),
        ("side_with_border = 5x5", "слито с буквой"),
        ("def main():\n    print(1)\nreturn 1", "нужен отступ"),
        ("np.ones(2).sum(axis=5)", "ему не подходит"),  # NumPy's own kind of ValueError
        ("open('no such file')", "Ячейка не выполнилась"),
        ("print('' + 1)", "смешаны текст"),
        ("def main():\nprint(1)", "неверный отступ"),
        ("def main():\n    print(1)\nraise NotImplementedError()", "строкой raise"),
    ],
)
def test_an_error_in_the_answer_cell_is_explained_once_under_it(editor, answer, words):
    editor.cell("helpers")
    error, hint = editor.run(answer)
    assert error.output_type == "error" and words in hint.data["text/plain"]


@pytest.mark.parametrize("kernel", ["[[-1, 1], [-1, 1]]", "[[0, 0], [1, 1]]"])
def test_a_right_function_is_not_blamed_for_a_wrong_kernel(editor, kernel):
    shown = editor.check("edge_function", edge(kernel=f"edge_kernel = {kernel}"))
    assert "неверен сам фильтр" in shown["text/plain"]


def test_show_draws_the_students_own_map(editor):
    [shown] = editor.run(f"{RIGHT['edge']}\nshow('Моя карта', horizontal_edges(edge_image))")
    page = BeautifulSoup(shown.data["text/html"], "html.parser")
    assert "Моя карта" in page.text
    assert [cell.text for cell in page.find_all("td")] == list("000222000")


def test_checks_survive_variables_named_like_builtins_and_spare_the_students_own(editor):
    names = "map, list, max, min, sum, filter, image, kernel, result, rows, n, k"
    editor.run(f"{names} = range(12)\ndef main(): print(1, 2, 3); print(4, 5, 6)")
    try:
        assert DIFFERS in editor.check("program_output")["text/plain"]
        for task, answer, test, hint in (LOSE_MARKS["two layers"], LOSE_MARKS["pair swapped"]):
            assert hint in editor.check(f"{task}_{test}", answer)["text/plain"]
        assert editor.run(f"print([{names}] == [*range(12)], end='')")[0].text == "True"
    finally:
        editor.run(f"del {names}")
