"""What the instructor's code says about names, worked out once for the whole class."""

import ast
from collections.abc import Iterable, Mapping

from msgspec import Struct

from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.notebook import syntax
from nbjudge.wire.messages import BOUNDARY

NAMESPACES = ("globals", "locals", "dir", "vars")
READS_SOURCE = {"getsource", "getsourcelines", "findsource", "linecache"}
CLASS_MAKERS = {"namedtuple", "NamedTuple", "Enum", "IntEnum", "StrEnum", "make_dataclass"}


class Code(Struct, frozen=True):
    """One of the instructor's code cells."""

    slot: int
    label: str  # its file name in tracebacks
    cell: Cell
    classes: tuple[str, ...]  # the classes that it defines, except in a hidden part


class Test(Struct, frozen=True):
    """What a test's code does with names. "Tools" are imports, functions and classes."""

    judged: str  # its source, with a call of BOUNDARY where the hidden part starts
    reads: frozenset[str]  # the globals that it reads, itself or through the instructor's functions
    sets: frozenset[str]  # the globals that it sets, deletes or patches
    deletes: frozenset[str]  # the globals that it deletes or patches
    quoted: frozenset[str]  # names in strings, if it uses `globals()` or the like
    lists_names: bool  # it goes through the whole namespace
    definitions: str  # the source of the tools of its visible part
    defined: frozenset[str]  # the names of those tools
    shown: frozenset[str]  # the other names that the visible part sets
    reads_source: bool
    # All names in its code, and in the instructor's functions that it uses.
    identifiers: frozenset[str]


def closure(names: Iterable[str], links: Mapping[str, Iterable[str]]) -> set[str]:
    """These names, and all that can be reached from them through `links`."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += links.get(name, ())
    return found


def tools_of(source: str) -> dict[str, ast.stmt]:
    """The cell's functions, classes and imports, by name."""
    found = filter(syntax.is_definition, syntax.statements(source))
    return {name: statement for statement in found for name in syntax.bound_by(statement)}


class Script:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.code: dict[int, Code] = {}
        self.tests: dict[int, Test] = {}
        self.given: list[Code] = []  # the cells that are neither answers nor tests
        self.answer_names = {name for cell in notebook.cells for name in cell.defines}
        self.tools: dict[str, ast.stmt] = {}
        self.names: set[str] = set()  # all that the instructor's cells set
        self.given_reads: set[str] = set()
        for slot, cell in enumerate(notebook.cells):
            is_skipped = "skip-execution" in cell.metadata.get("tags", ())
            if cell.type != "code" or (is_skipped and cell.role is not Role.TEST):
                continue
            label = f"<{notebook.name}: {cell.name or f'cell {slot + 1}'}>"
            self.code[slot] = Code(slot, label, cell, _classes(cell))
            if cell.role is Role.ANSWER:
                continue
            self.tools |= tools_of(cell.source)
            self.names |= syntax.binds(cell.source)
            if cell.role is Role.TEST:
                self.tests[slot] = self._analyse(cell)
            else:
                self.given.append(self.code[slot])
                self.given_reads |= syntax.free(cell.source)
        # Whether a given cell, which runs in the student's process too, has a hidden part.
        self.given_has_hidden_part = any(
            code.cell.source != code.cell.released for code in self.given
        )

    def _analyse(self, cell: Cell) -> Test:
        links = {name: syntax.globals_read(tool) for name, tool in self.tools.items()}
        # An instance of the instructor's class may arrive without the test naming that class.
        classes = [name for name, tool in self.tools.items() if isinstance(tool, ast.ClassDef)]
        reads = closure([*syntax.free(cell.source), *classes, *tools_of(cell.source)], links)
        reads -= tools_of(cell.source).keys() - syntax.free(cell.source)
        parts = [*syntax.statements(cell.source), *(self.tools[n] for n in reads & links.keys())]
        nodes = [node for part in parts for node in ast.walk(part)]
        texts = {n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str}
        patched = {text.removeprefix("__main__.") for text in texts if text.startswith("__main__.")}
        deletes = {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Del}
        lookups = sum(map(_is_namespace, nodes)) - sum(map(_only_identifies, nodes))
        quoted = frozenset(filter(str.isidentifier, texts) if lookups else ())
        deletes |= patched | (quoted if any(map(_changes_namespace, nodes)) else set())
        declared = {name for part in parts for name in syntax.declared_global(part)}
        words = syntax.identifiers(cell.source).union(*map(syntax.identifiers_in, parts))
        defined = frozenset(tools_of(cell.released).keys() - self.answer_names)
        return Test(
            judged=_with_boundary(cell),
            reads=frozenset(reads | patched),
            sets=frozenset(syntax.binds(cell.source) | deletes | declared),
            deletes=frozenset(deletes),
            quoted=quoted,
            lists_names=lookups > sum(map(_looks_up_one_name, nodes)),
            definitions=syntax.definitions(cell.released, leaving=self.answer_names),
            defined=defined,
            shown=frozenset(syntax.binds(cell.released) - tools_of(cell.released).keys()),
            reads_source=not READS_SOURCE.isdisjoint(words),
            identifiers=frozenset(words),
        )


def visible_lines(cell: Cell) -> int:
    """The number of visible lines. All from the first line that students did not get is hidden."""
    whole, released = cell.source.split("\n"), cell.released.split("\n")
    pairs = enumerate(zip(whole, released, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(whole), len(released)))


def _with_boundary(cell: Cell) -> str:
    """Put a call of BOUNDARY in place of the comment that opens the hidden part."""
    lines, first = cell.source.split("\n"), visible_lines(cell)
    if first == len(lines):
        return cell.source
    line = lines[first]
    for indent in (line[: len(line) - len(line.lstrip())], ""):
        marked = "\n".join([*lines[:first], f"{indent}{BOUNDARY}()", *lines[first + 1 :]])
        if line.strip()[:1] in ("", "#") and syntax.parse(marked):
            return marked
    return cell.source


def _classes(cell: Cell) -> tuple[str, ...]:
    """A class may also come from a call, such as `namedtuple`."""
    if cell.role is Role.ANSWER:
        return ()
    text = cell.released if cell.role is Role.TEST else cell.source
    return tuple(
        name
        for statement in syntax.statements(text)
        if isinstance(statement, ast.ClassDef) or CLASS_MAKERS & syntax.identifiers_in(statement)
        for name in syntax.bound_by(statement, imports=False)
    )


def _is_namespace(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name), []):
            return name in NAMESPACES
    return False


def _only_identifies(node: ast.AST) -> bool:
    match node:
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [space]):
            return _is_namespace(space)
    return False


def _looks_up_one_name(node: ast.AST) -> bool:
    match node:
        case (
            ast.Compare(ast.Constant(), _, [space])
            | ast.Subscript(space, ast.Constant())
            | ast.Call(ast.Attribute(space), [ast.Constant(), *_])
        ):
            return _is_namespace(space)
    return False


def _changes_namespace(node: ast.AST) -> bool:
    match node:
        case (
            ast.Subscript(space, ctx=ast.Store() | ast.Del())
            | ast.Attribute(space, "pop" | "update")
            | ast.Call(ast.Attribute(attr="dict"), [space, *_])  # mock.patch.dict
        ):
            return _is_namespace(space)
    return False
