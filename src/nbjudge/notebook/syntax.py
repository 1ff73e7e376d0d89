"""What a cell's code binds, reads and imports, found without running it."""

import ast
import re
import symtable
import warnings
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

LONGEST = 200_000  # characters; a longer cell is data, and its tree would cost gigabytes
_MAGIC = re.compile(r"^([ \t]*)(?:(\w+[ \t]*=[ \t]*)?[%!](?!=)|\?|[\w.]+\?\??[ \t]*$).*", re.M)
_WORD = re.compile(r"\w+")
_BINDING = re.compile(r"^(?:(?:def|class)[ \t]+(\w+)|(\w+)[ \t]*=(?!=))", re.M)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_TARGETS = (ast.Tuple, ast.List, ast.Starred, ast.NamedExpr)  # expressions that may bind names


@lru_cache(maxsize=64)
def parse(source: str) -> ast.Module | None:
    """The cell's tree with IPython's magics blanked, line for line; None if it is not Python."""
    if len(source) > LONGEST:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            try:
                return ast.parse(source)
            except SyntaxError:
                return ast.parse(_MAGIC.sub(r"\1\2...", source))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def statements(source: str) -> list[ast.stmt]:
    tree = parse(source)
    return tree.body if tree else []


def lines_of(statement: ast.stmt) -> range:
    """Counted from 0, with its decorators."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    return range(first - 1, statement.end_lineno or first)


def shape(statement: ast.stmt) -> str:
    """Equal for statements that differ only in comments and spacing."""
    try:
        return ast.dump(statement)
    except (RecursionError, ValueError):
        return repr(statement)


def same(one: object, other: object) -> bool:
    """Whether two nodes have one shape. It stops at the first difference."""
    if isinstance(one, ast.AST) and type(other) is type(one):
        return all(same(getattr(one, f, None), getattr(other, f, None)) for f in one._fields)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other


def bound_by(statement: ast.AST, *, imports: bool = True) -> Iterator[str]:
    """The global names that a top-level statement sets."""
    pending = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, _FUNCTIONS):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            if imports:
                yield (node.asname or node.name).partition(".")[0]
        elif not isinstance(node, ast.expr) or isinstance(node, _TARGETS):
            pending.extend(ast.iter_child_nodes(node))


@lru_cache(maxsize=256)
def binds(source: str, *, imports: bool = True) -> frozenset[str]:
    """The global names that a cell sets, or would set but for its syntax error."""
    if tree := parse(source):
        return frozenset(bound_by(tree, imports=imports))
    return frozenset(tool or variable for tool, variable in _BINDING.findall(source[:LONGEST]))


def read_by(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}


def reads(source: str) -> set[str]:
    tree = parse(source)
    return read_by(tree) if tree else set()


def changed_by(statement: ast.stmt) -> set[str]:
    """The names that it binds, and those that it may change: `a[0] = 1`, `a.append(1)`."""
    names = set(bound_by(statement))
    for node in () if isinstance(statement, _FUNCTIONS) else ast.walk(statement):
        match node:
            case (
                ast.Subscript(target, ctx=ast.Store())
                | ast.Attribute(target, ctx=ast.Store())
                | ast.Expr(ast.Call(ast.Attribute(target)))
            ):
                while isinstance(target, ast.Subscript | ast.Attribute):
                    target = target.value
                names.update([target.id] if isinstance(target, ast.Name) else [])
    return names


def globals_read(node: ast.AST) -> set[str]:
    """The names that it reads from outside its own functions and comprehensions."""
    found: set[str] = set()
    pending: list[tuple[ast.AST, frozenset[str]]] = [(node, frozenset())]
    while pending:
        node, own = pending.pop()
        if isinstance(node, ast.Name):
            found.update([] if node.id in own or type(node.ctx) is ast.Store else [node.id])
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.update({node.target.id} - own)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            found |= {name for d in node.args.defaults for name in globals_read(d)} - own
            body = node.body if isinstance(node.body, list) else []
            names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
            names.update(name for child in body for name in bound_by(child))
            names.update(n.target.id for n in ast.walk(node) if isinstance(n, ast.NamedExpr))
            own |= names - declared_global(node)
        elif isinstance(node, ast.ExceptHandler) and node.name:
            own |= {node.name}
        elif generators := getattr(node, "generators", None):
            found |= globals_read(generators[0].iter) - own
            own |= {name for each in generators for name in bound_by(each.target)}
        pending += [(child, own) for child in ast.iter_child_nodes(node)]
    return found


def declared_global(node: ast.AST) -> set[str]:
    return {name for n in ast.walk(node) if isinstance(n, ast.Global) for name in n.names}


@lru_cache(maxsize=256)
def free(source: str) -> frozenset[str]:
    """The globals that the cell reads without surely having set them itself."""
    found = _words_of_magics(source)
    own: set[str] = set()
    for statement in statements(source):
        found |= globals_read(statement) - own
        if isinstance(statement, ast.Assign) or is_definition(statement):
            own.update(bound_by(statement))
    return frozenset(found)


def may_read(source: str, names: Container[str]) -> bool:
    """Quicker than `free`, and false only if none of these is among them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [symtable.symtable(source[:LONGEST], "cell", "exec")]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True
    for scope in pending:
        found = (scope.lookup(name) for name in scope.get_identifiers() if name in names)
        if any(symbol.is_global() and symbol.is_referenced() for symbol in found):
            return True
        pending += scope.get_children()
    return False


def words(source: str) -> set[str]:
    """Those of comments and strings too. It is quick, and good only for ruling a name out."""
    return set(_WORD.findall(source))


def _words_of_magics(source: str) -> set[str]:
    """A line that only looks like a magic, inside a string, does not count."""
    magics = list(_MAGIC.finditer(source))
    if magics and (tree := parse(source)):
        blanked = {n.lineno for n in ast.walk(tree) if getattr(n, "value", None) is Ellipsis}  # type: ignore[attr-defined]
        magics = [line for line in magics if source.count("\n", 0, line.start()) + 1 in blanked]
    return {word for line in magics for word in words(line[0])}


def identifiers(source: str) -> set[str]:
    """The names of all the variables, attributes, modules and keyword arguments in the code."""
    return _words_of_magics(source).union(*map(identifiers_in, statements(source)))


def identifiers_in(tree: ast.AST) -> set[str]:
    found: set[str] = set()
    for node in ast.walk(tree):
        for field in ("id", "attr", "name", "asname", "module", "arg"):
            if isinstance(name := getattr(node, field, None), str):
                found.update(name.split("."))
    return found


def updated_by(statement: ast.stmt) -> set[str]:
    """The names that it only computes from their earlier values: `a -= 1`, `a = a[1:]`."""
    updated: set[str] = set()
    fresh: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            names = set(bound_by(node))
            updated |= names & globals_read(node)
            fresh |= names - globals_read(node)
    return updated - fresh


def is_definition(statement: ast.stmt) -> bool:
    """Whether it makes a tool, and no data."""
    is_lambda = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Lambda)
    return is_lambda or isinstance(statement, (*_FUNCTIONS, ast.Import, ast.ImportFrom))


def definitions(source: str, leaving: Iterable[str] = ()) -> str:
    """The cell with only such statements, each on its lines, but for those that bind `leaving`."""
    lines = source.split("\n")
    kept = [" "] * len(lines)
    for statement in filter(is_definition, statements(source)):
        if set(bound_by(statement)).intersection(leaving):
            continue
        first, *_, last = [*lines_of(statement)] * 2
        is_alone = statement.col_offset == 0 and ";" not in lines[last]
        kept[first : last + 1] = (
            lines[first : last + 1]
            if is_alone
            else [ast.unparse(statement)] + [""] * (last - first)
        )
    return "\n".join(kept)


def only_sets_constants(source: str) -> bool:
    """As does a cell in which students write their names."""
    tree = parse(source)
    return (
        bool(tree)
        and not _words_of_magics(source)
        and all(
            isinstance(s, ast.Assign) and isinstance(s.value, ast.Constant) and not read_by(s)
            for s in statements(source)
        )
    )


def function_at(source: str, line: int) -> str:
    """The name of the innermost function that holds this line."""
    tree = parse(source)
    found = [
        node.name
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return found[-1] if found else ""


def imports(source: str) -> list[str]:
    """Modules that the cell imports. `from a import b` gives `a` and `a.b`, which may be none."""
    tree = parse(source) if "import" in source else None
    return imports_in(tree) if tree else []


def imports_in(tree: ast.AST) -> list[str]:
    found: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return found


def patched_in_modules(sources: Iterable[str]) -> set[str]:
    """What these cells replace in the modules that they import: "numpy.random.seed" for
    `np.random.seed = 0`."""
    nodes = [node for source in sources for s in statements(source) for node in ast.walk(s)]
    aliases = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    modules = {a.asname or a.name.partition(".")[0]: a.name if a.asname else "" for a in aliases}
    targets = (n for n in nodes if isinstance(n, ast.Attribute) and type(n.ctx) is not ast.Load)
    paths = (ast.unparse(target).split(".") for target in targets)
    return {".".join([modules[root] or root, *rest]) for root, *rest in paths if root in modules}


def libraries(sources: Iterable[str]) -> tuple[str, ...]:
    """All that these cells load, each once, with what `%matplotlib` does."""
    found: list[str] = []
    for source in sources:
        found += imports(source)
        found += ["matplotlib.pyplot"] if _words_of_magics(source) & {"matplotlib", "pylab"} else []
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=1024)
def hint_at(source: str, line: int) -> str:
    """The literal text of the message of the assert on this line. Computed parts become "…"."""
    tree = parse(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
            text = literal_text(node.msg)
            return text if text.strip("… ") else ""
    return ""


def literal_text(node: ast.expr | None) -> str:
    match node:
        case ast.Constant(str() as text):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(literal_text, parts))
        case ast.BinOp(left, ast.Add(), right):
            return literal_text(left) + literal_text(right)
        case ast.BinOp(text, ast.Mod()):
            return re.sub(r"%[-+ #0-9.]*[a-z]", "…", literal_text(text))
        case ast.Call(ast.Attribute(text, "format")):
            return re.sub(r"\{[^{}]*\}", "…", literal_text(text))
    return "…"
