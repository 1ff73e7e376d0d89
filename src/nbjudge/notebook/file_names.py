"""Which of an assignment's files its cells name, found without running them."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

from nbjudge.model.assignment import Cell, File, Role
from nbjudge.notebook import syntax
from nbjudge.notebook.read import python_text

COMPUTED = "…"  # in a text from `syntax`, a part that only a run would tell
LONGEST_PATH = 300
_LINK = re.compile(r"""(?:\]\(\s*<?|(?:src|href)=["']|\]:[ \t]+)([^)>"'\n]+)""")
_MAGIC_LINE = re.compile(r"^[ \t]*(?:\w+[ \t]*=[ \t]*)?[%!].*", re.M)
# Calls that make a path out of their arguments. Any other call is taken to read the file itself.
_PATH_MAKERS = {
    *("Path", "PurePath", "join", "joinpath", "abspath", "resolve", "str", "fspath", "format"),
    *("glob", "iglob", "rglob", "listdir", "iterdir"),
    *("sorted", "list", "tuple", "dict", "zip", "enumerate", "items", "keys", "values"),
}


def links(markdown: str) -> set[str]:
    """The targets of its links and pictures."""
    return {unquote(target.strip()) for target in _LINK.findall(markdown)}


def named_only_in_secret(cells: Sequence[Cell], files: Sequence[File]) -> set[str]:
    """The files that hidden tests name, or a written solution links to, and that no other code
    does. The instructor's modules count with the code that imports them."""
    paths = [file.path for file in files]
    modules = {
        f.path: _in_code(python_text(f.content), f.path) for f in files if f.path.endswith(".py")
    }
    secret: set[str] = set()
    public: set[str] = set()
    for cell in cells:
        if cell.type == "code":
            released = _in_code(cell.released, cell.name)
            public |= released | _in_code(cell.reference, cell.name)
            secret |= _in_code(cell.source, cell.name) - released
        else:
            public |= links(cell.released)
            secret |= links(cell.source) | links(cell.reference)

    def packages(texts: set[str], widely: bool) -> set[str]:
        found = _with_modules(texts, paths, modules, widely)
        return {posixpath.dirname(path) for path in found if path in modules} - {""}

    # A package that only hidden tests use is secret as a whole.
    secret |= {f"{package}/*.py" for package in packages(secret, True) - packages(public, False)}
    candidates = _with_modules(secret, paths, modules, widely=True)
    public.update(*(texts for path, texts in modules.items() if path not in candidates))
    return candidates - _with_modules(public, paths, modules, widely=False)


def handed_to_answers(cells: Sequence[Cell], paths: Collection[str]) -> set[str]:
    """The files whose names a test passes to a student's code, which then has to open them."""
    theirs = {name for cell in cells for name in cell.defines}
    code = [cell.source for cell in cells if cell.type == "code" and cell.role is not Role.ANSWER]
    nodes = [node for source in code for s in syntax.statements(source) for node in ast.walk(s)]
    values: dict[str, list[ast.expr]] = defaultdict(list)
    for target, value in _bindings(nodes):
        values[target].append(value)
        if _root(value) in theirs:
            theirs.add(target)
    pending = [
        argument
        for node in nodes
        if isinstance(node, ast.Call) and _root(node) in theirs
        for argument in (*node.args, *(keyword.value for keyword in node.keywords))
    ]
    texts = set()
    while pending:
        node = pending.pop()
        texts.add(syntax.literal_text(node))
        if isinstance(node, ast.Name):
            pending += values.pop(node.id, [])
        elif not isinstance(node, ast.Call) or _called(node) in _PATH_MAKERS:
            pending += _expressions_in(node)
    return _named(texts, paths, widely=False)


def _bindings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    """Each variable or parameter, with each expression that it takes its value from."""
    functions = {node.name: node.args for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Assign([target, *_], value) | ast.For(target, value):
                yield from ((name, value) for name in syntax.bound_by(target))
            case ast.comprehension(target, value):
                yield from ((name, value) for name in syntax.bound_by(target))
            case ast.Call(ast.Name(function), arguments, keywords) if function in functions:
                parameters = (parameter.arg for parameter in functions[function].args)
                yield from zip(parameters, arguments, strict=False)
                yield from ((keyword.arg or "", keyword.value) for keyword in keywords)


def _expressions_in(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.expr) else _expressions_in(child)


def _root(node: ast.expr) -> str:
    """`a` in `a(1).b[2].c()`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")


def _in_code(source: str, path: str) -> set[str]:
    """Its strings, the words of its magics, and the paths of the modules that it imports.
    `path` is that of its file, or the name of its cell."""
    tree = syntax.parse(source)
    nodes = ast.walk(tree) if tree else ()
    texts = {syntax.literal_text(node) for node in nodes if isinstance(node, ast.expr)}
    is_python = tree and not source.lstrip().startswith("%%")
    for line in _MAGIC_LINE.findall(source) if is_python else [source]:
        texts.update(re.split(r"""[\s"'(),;<>|]+""", line))
    imported = [module.split(".") for module in syntax.imports(source)]
    if "/" in path:  # code in a package needs that package
        own = path.removesuffix(".py").split("/")
        imported += [own, *(_relative_imports(tree, own) if tree else ())]
    for parts in imported:
        texts.add(f"{'/'.join(parts)}.py")
        texts.update(f"{'/'.join(parts[:end])}/__init__.py" for end in range(1, len(parts) + 1))
    return texts


def _relative_imports(tree: ast.AST, own: list[str]) -> Iterator[list[str]]:
    """In net/layers.py, `from .a import b` gives net.a, and net.a.b, which may be no module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = own[: -node.level] + (node.module.split(".") if node.module else [])
            yield from (module, *([*module, alias.name] for alias in node.names))


def _with_modules(
    texts: set[str], paths: Collection[str], modules: Mapping[str, set[str]], widely: bool
) -> set[str]:
    while True:
        found = _named(texts, paths, widely)
        more = texts.union(*(modules.get(path, ()) for path in found))
        if more == texts:
            return found
        texts = more


def _named(texts: Iterable[str], paths: Collection[str], widely: bool) -> set[str]:
    """A text names a file by its path, the end of its path, or a glob.

    A folder or a computed name stands for all the files that fit it. Unless `widely`, it does not
    if one of them is also named outright, as in `Path("data") / "train.csv"`.
    """
    by_ending, by_folder = defaultdict(set), defaultdict(set)
    for path in paths:
        parts = path.split("/")
        for start in range(len(parts)):
            by_ending["/".join(parts[start:])].add(path)
            for end in range(start + 1, len(parts)):
                by_folder["/".join(parts[start:end])].add(path)
    outright: set[str] = set()
    globbed: set[str] = set()
    groups = []
    for text in texts:
        if len(text) > LONGEST_PATH or not re.search(r"\w", text):
            continue
        text = posixpath.normpath(text.strip().replace("\\", "/"))
        text = text.removeprefix("sqlite:/").removeprefix(f"{COMPUTED}/").replace("**/", "")
        outright |= by_ending.get(text, set())
        groups.append(by_folder.get(text, set()))
        is_pattern = "*" in text or COMPUTED in text
        if is_pattern and re.search(r"\w/|\.\w+$", text):
            glob = text.replace(COMPUTED, "*")
            fitting = set().union(*(v for k, v in by_ending.items() if fnmatchcase(k, glob)))
            groups.append(fitting)
            globbed |= fitting if "*" in text else set()
    return outright.union(globbed, *(g for g in groups if widely or g.isdisjoint(outright)))
