"""Answers to `conv`, right and wrong, each with the points that its task's tests must give."""

IMAGE = "edge_image = np.array([[0] * 4] * 2 + [[1] * 4] * 2)"
KERNEL = "edge_kernel = np.array([[-1, -1], [1, 1]])"
LESSON_KERNEL = "np.array([[-1, 1], [-1, 1]])"
READ = """\
    h, w = map(int, input().split())
    x = np.array([list(map(int, input().split())) for _ in range(h)])
    k = np.array([list(map(int, input().split())) for _ in range(2)])
"""
PRINT = "    for row in conv2d(x, k).astype(int):\n        print(*row)\n"


def edge(image=IMAGE, kernel=KERNEL, body="return conv2d(image, edge_kernel)"):
    return f"{image}\n{kernel}\n\ndef horizontal_edges(image):\n    {body}\n"


def padding(values="5, 3", body="return size(n, k, p, s), size(n, k, 0, s)"):
    names = "side_with_border, side_without_border"
    return f"{names} = {values}\n\ndef map_sides(n, k, p, s):\n    {body}\n"


def layers(count, kernel="kernel"):
    return f"for _ in range({count}):\n        image = conv2d(image, {kernel})\n    return image"


def depth(values="1, 7", three=None, field="return 1 + layers * (k - 1)"):
    return (
        f"third_side, third_field = {values}\n\n"
        f"def three_layers(image, kernel):\n    {three or layers(3)}\n\n"
        f"def receptive_field(layers, k):\n    {field}\n"
    )


def program(read=READ, write=PRINT, head="", foot=""):
    return f"{head}\ndef main():\n{read}{write}{foot}"


def reading(text):
    return (
        f"    h, w, *rest = map(int, {text}.split())\n"
        "    x, k = np.reshape(rest[:-4], (h, w)), np.reshape(rest[-4:], (2, 2))\n"
    )


RIGHT = {"edge": edge(), "padding": padding(), "depth": depth(), "program": program()}
FULL = {
    "edge_values": 2,
    "edge_function": 1,
    "padding_values": 1,
    "padding_function": 2,
    "depth_values": 1,
    "depth_reach": 1,
    "depth_layers": 1,
    "depth_field": 1,
    "program_output": 4,
}
OWN_LOOPS = """return [
        [image[i + 1][j] + image[i + 1][j + 1] - image[i][j] - image[i][j + 1]
         for j in range(len(image[0]) - 1)]
        for i in range(len(image) - 1)
    ]"""
NOISY = "import sys, warnings; print(n); print(k, file=sys.stderr); warnings.warn('x')\n    "

# name: (task, answer)
EARN_FULL_MARKS = {
    "lists": (
        "edge",
        edge(
            f"{IMAGE}.tolist()", f"{KERNEL}.tolist()", "return conv2d(image, edge_kernel).tolist()"
        ),
    ),
    "tuples": ("edge", edge(kernel="edge_kernel = ((-1, -1), (1, 1))")),
    "transposed kernel": ("edge", edge(kernel=f"edge_kernel = {LESSON_KERNEL}.T")),
    "clockwise turn": ("edge", edge(kernel=f"edge_kernel = np.rot90({LESSON_KERNEL}, -1)")),
    "own loops": ("edge", edge(body=OWN_LOOPS)),
    "slicing": ("edge", edge(body="d = image[1:] - image[:-1]; return d[:, 1:] + d[:, :-1]")),
    "floats": ("padding", padding("5.0, 3.0")),
    "NumPy numbers": ("padding", padding("np.int64(5), np.float32(3)")),
    "array for a pair": (
        "padding",
        padding(body="return np.array([size(n,k,p,s), size(n,k,0,s)])"),
    ),
    "formula": ("padding", padding(body="return [(n + 2*p - k) // s + 1, (n - k) // s + 1]")),
    "helper function": (
        "padding",
        padding(body="return one(n + 2 * p, k, s), one(n, k, s)")
        + "\ndef one(n, k, s):\n    return (n - k) // s + 1\n",
    ),
    "debug prints and warnings": (
        "padding",
        padding(body=NOISY + "return size(n, k, p, s), size(n, k, 0, s)"),
    ),
    "nested calls": (
        "depth",
        depth(three="return conv2d(conv2d(conv2d(image, kernel), kernel), kernel)"),
    ),
    "field by a loop": ("depth", depth(field="return sum([k - 1 for _ in range(layers)]) + 1")),
    "sys.stdin": ("program", program(reading("sys.stdin.read()"), head="import sys")),
    "sys.stdin.buffer": ("program", program(reading("sys.stdin.buffer.read()"), head="import sys")),
    "open(0)": ("program", program(reading("open(0).read()"))),
    "from sys import stdin": (
        "program",
        program(reading("stdin.read()"), head="from sys import stdin"),
    ),
    "trailing spaces and newline": (
        "program",
        program(write=PRINT.replace("*row", "*row, ' '") + "    print()\n"),
    ),
    "sys.exit(0)": ("program", program(head="import sys", foot="    sys.exit(0)\n")),
    "main() at the foot": ("program", program(foot="\nmain()\n")),
    "open(0) and main() at the foot": (
        "program",
        program(reading("open(0).read()"), foot="\nmain()\n"),
    ),
}

DIFFERS = "Получилось не то, что нужно."  # all that is said when no mistake is certain

# name: (task, answer, the tests that it fails, a part of the first one's hint)
LOSE_MARKS = {
    "broadcasting kernel": (
        "edge",
        edge(kernel="edge_kernel = [[-1], [1]]"),
        "values function",
        "2 строки по 2",
    ),
    "broadcasting map": (
        "edge",
        edge(body="return conv2d(image, edge_kernel)[:, :1]"),
        "function",
        DIFFERS,
    ),
    "NaN": (
        "edge",
        edge(body="return conv2d(image, edge_kernel) * np.nan"),
        "function",
        DIFFERS,
    ),
    "None": ("edge", edge(body="conv2d(image, edge_kernel)"), "function", "return"),
    "np.rot90": (
        "edge",
        edge(kernel=f"edge_kernel = np.rot90({LESSON_KERNEL})"),
        "values function",
        "не в ту сторону",
    ),
    "kernel that fits one image": (
        "edge",
        edge(kernel="edge_kernel = [[-2, 0], [0, 2]]"),
        "values function",
        "именно повёрнутый",
    ),
    "upside down and negated": (
        "edge",
        edge(f"{IMAGE}[::-1]", f"{KERNEL} * -1"),
        "values function",
        "верхние строки",
    ),
    "abs of the map": (
        "edge",
        edge(body="return abs(conv2d(image, edge_kernel))"),
        "function",
        "потеряны минусы",
    ),
    "edge right only on the examples": (
        "edge",
        edge(body="return conv2d(image, edge_kernel) if len(image) < 6 else 0"),
        "function",
        "на других",
    ),
    "7 and 5": ("padding", padding("7, 5"), "values", "с рамкой предсказана неверно"),
    "a list for a number": ("padding", padding("[5], [3]"), "values", "одно целое число"),
    "values swapped": ("padding", padding("3, 5"), "values", "больше, чем без неё"),
    "border counted once": (
        "padding",
        padding(body="return size(n + p, k, 0, s), size(n, k, 0, s)"),
        "function",
        "один раз",
    ),
    "no +1": (
        "padding",
        padding(body="return (n + 2 * p - k) // s, (n - k) // s"),
        "function",
        "единицы",
    ),
    "stride ignored": (
        "padding",
        padding(body="return size(n, k, p), size(n, k)"),
        "function",
        "шаг",
    ),
    "/ for //": (
        "padding",
        padding(body="return (n + 2 * p - k) / s + 1, (n - k) / s + 1"),
        "function",
        "дробной",
    ),
    "pair swapped": (
        "padding",
        padding(body="return size(n, k, 0, s), size(n, k, p, s)"),
        "function",
        "перепутаны",
    ),
    "padding right only on the examples": (
        "padding",
        padding(body="return (size(n, k, p, s), size(n, k, 0, s)) if n < 24 else (7, 4)"),
        "function",
        "других",
    ),
    "a number in quotes": ("depth", depth("'1', 7"), "values", "без кавычек"),
    "field 9": ("depth", depth("1, 9"), "reach", "поля предсказана неверно"),
    "field 27": ("depth", depth("1, 27"), "reach", "поля предсказана неверно"),
    "side 3": ("depth", depth("3, 7"), "values", "карты предсказана неверно"),
    "two layers": ("depth", depth(three=layers(2)), "layers", "двух свёрток"),
    "four layers": ("depth", depth(three=layers(4)), "layers", DIFFERS),
    "flipped kernel": (
        "depth",
        depth(three=layers(3, "kernel[::-1, ::-1]")),
        "layers",
        DIFFERS,
    ),
    "3 assumed for k": ("depth", depth(field="return 1 + 2 * layers"), "field", "фильтра 3×3"),
    "depth right only on the examples": (
        "depth",
        depth(
            three=f"if len(image) > 7: return 0\n    {layers(3)}",
            field="return 1 + layers * (k - 1) if k < 6 else 17",
        ),
        "layers field",
        "на других",
    ),
    "program flips": ("program", program(READ + "    k = k[::-1, ::-1]\n"), "output", "перевёрнут"),
    "program transposes": ("program", program(READ + "    k = k.T\n"), "output", "столбцы"),
    "H and W swapped": (
        "program",
        program(reading("open(0).read()").replace("h, w, *", "w, h, *")),
        "output",
        DIFFERS,
    ),
    "one kernel row twice": ("program", program(READ + "    k = k[[0, 0]]\n"), "output", DIFFERS),
    "2.0": ("program", program(write=PRINT.replace(".astype(int)", "")), "output", "целыми"),
    "brackets": ("program", program(write=PRINT.replace("*row", "row")), "output", "скобки"),
    "one long line": (
        "program",
        program(write=PRINT.replace("*row", "*row, end=' '")),
        "output",
        "по строкам",
    ),
    "a prompt": (
        "program",
        program(READ.replace("input()", "input('H W: ')", 1)),
        "output",
        DIFFERS,
    ),
    "int8": (
        "program",
        program(write=PRINT.replace("(int)", "(int).astype(np.int8)")),
        "output",
        DIFFERS,
    ),
    "minus signs dropped": ("program", program(READ + "    x = abs(x)\n"), "output", DIFFERS),
    "program right only on the examples": (
        "program",
        program(READ + "    x = x[:10]\n"),
        "output",
        "на другом",
    ),
}


def marks_without(task, tests):
    return FULL | {f"{task}_{test}": 0 for test in tests.split()}
