"""Answers that compute nothing: they give back what the reference gave the visible tests."""

import ast
import inspect
import json
import textwrap
from collections.abc import Container
from contextlib import closing

from msgspec.structs import replace

from nbjudge.authoring import tape
from nbjudge.authoring.tape import Take
from nbjudge.course.reference import own_pool
from nbjudge.engine.jobs import reference_job
from nbjudge.model.assignment import Cell, File, Plan
from nbjudge.model.work import Entry
from nbjudge.notebook import syntax
from nbjudge.notebook.read import python_bytes, text_of
from nbjudge.notebook.template import module_cells

# The tape is kept in `sys`, so that cells and modules share it.
TAPE = "vars(__import__('sys')).setdefault('_tape', {})"
LOAD = f"if not (_tape := {TAPE}): exec({inspect.getsource(tape)!r}, _tape)"
DUMP = f"import json; print(json.dumps({TAPE}.get('TAKES', {{}})))"
MOST_SHOWN = 5
Takes = dict[str, list[Take]]  # by "cell function"


def functions(tested: Container[str], source: str, lines: Container[int]) -> list[ast.FunctionDef]:
    """Those of an answer that students write, and whose names are among the `tested`."""
    return [
        node
        for node in syntax.statements(source)
        if isinstance(node, ast.FunctionDef) and node.name in tested
        if any(line in lines for line in range(node.lineno, (node.end_lineno or 0) + 1))
    ]


def record(plan: Plan) -> dict[str, Takes]:
    """By notebook. The tests run in the answers' process, where a last cell lists the calls."""
    notebooks = tuple(
        replace(notebook, isolated=False, cells=tuple(map(_recording, notebook.cells)))
        for notebook in plan.assignment.notebooks
    )
    modules = tuple(
        File(module.name, python_bytes(_recording(module).reference))
        for module in module_cells(plan.files, plan.modules)
    )
    plan = replace(plan, assignment=replace(plan.assignment, notebooks=notebooks), modules=modules)
    job = reference_job(plan)
    works = (replace(w, entries=(*w.entries, Entry(None, "code", DUMP))) for w in job.works)
    with closing(own_pool(plan)) as pool:
        graded = pool.grade(replace(job, works=tuple(works)))
    return {name: _takes(content) for name, content in graded.executed.items()}


def _recording(cell: Cell) -> Cell:
    """As students got it, with each function of its reference answer wrapped."""
    wrapped = cell.reference
    for node in syntax.statements(cell.reference):
        if isinstance(node, ast.FunctionDef):
            wrapper = f"_tape['recording']('{cell.name} {node.name}', {node.name})"
            wrapped += f"\n{LOAD}\n{node.name} = {wrapper}"
    return replace(cell, source=cell.released, reference=wrapped)


def _takes(executed: bytes) -> Takes:
    outputs = json.loads(executed)["cells"][-1]["outputs"]
    try:
        return dict(json.loads("".join(text_of(output.get("text")) for output in outputs)))
    except ValueError:  # the recording is over the limit on output
        return {}


def code(source: str, function: ast.FunctionDef, takes: list[Take]) -> str:
    return f"{source}\n{LOAD}\n{function.name} = _tape['playing']({takes!r})"


def sketch(source: str, function: ast.FunctionDef, takes: list[Take]) -> str:
    """The same answer as a person would read it."""
    examples = dict.fromkeys(f"{function.name}({given}) -> {result}" for given, result, _ in takes)
    body = ["# Computes nothing, and only repeats the visible examples:"]
    body += [f"# {textwrap.shorten(example, 90)}" for example in list(examples)[:MOST_SHOWN]]
    lines = source.split("\n")
    start = max(function.body[0].lineno - 1, function.lineno)
    lines[start : function.end_lineno] = [f"    {line}" for line in body]
    return "\n".join(lines)
