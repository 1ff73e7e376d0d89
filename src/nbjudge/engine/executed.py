"""The executed notebook, in the form that nbgrader's formgrader reads."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from nbjudge.engine.kernel import Execution
from nbjudge.model.assignment import MB, Notebook, Plan
from nbjudge.model.notes import Note
from nbjudge.model.results import REPAIRS_CELL
from nbjudge.model.work import Entry, Work
from nbjudge.notebook import markup
from nbjudge.notebook.outputs import TRUNCATED, safe_data
from nbjudge.wire.messages import Output

_MAY_BE_ACTIVE = re.compile(r"<[A-Za-z!/?]|\]\s*[(:]")


def write(
    notebook: Notebook,
    work: Work,
    executions: Mapping[int, Execution],
    notes: Sequence[Note],
    plan: Plan,
) -> bytes:
    """`executions` is keyed by the entry's index."""
    cells = []
    if notes:
        text = "".join(f"<li>{html.escape(str(item))}</li>" for item in notes)
        source = f"<b>Notes from nbjudge</b><ul>{text}</ul>"
        cells.append(
            {"id": REPAIRS_CELL, "cell_type": "markdown", "metadata": {}, "source": source}
        )
    room = plan.limits.notebook_mb * MB
    count = 0
    for index, entry in enumerate(work.entries):
        cell = _cell(notebook, entry, index)
        if entry.type == "code":
            execution = executions.get(index)
            count += execution is not None
            cell["execution_count"] = count if execution else None
            cell["outputs"] = (
                list(_outputs(execution, count, room, plan.max_lines)) if execution else []
            )
            room -= sum(map(_size, execution.ran.outputs)) if execution else 0
        cells.append(cell)
    document = {"cells": cells, "metadata": notebook.metadata, "nbformat": 4, "nbformat_minor": 5}
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def _cell(notebook: Notebook, entry: Entry, index: int) -> dict[str, Any]:
    own = entry.slot is None
    base = notebook.cells[entry.slot] if entry.slot is not None else None
    source = entry.source if entry.source is not None or not base else base.source
    attachments = (base.attachments if base else {}) | entry.attachments
    cell = {
        "id": base.id if base else f"own-cell-{index + 1}",
        "cell_type": entry.type,
        "metadata": base.metadata if base else {},
        "source": source,
    }
    # The formgrader shows markdown and raw cells unfiltered. A script there could set marks.
    if entry.type != "code" and entry.source and (own or base and entry.source != base.source):
        if entry.type == "raw":
            cell |= {"cell_type": "markdown", "source": f"<pre>{html.escape(entry.source)}</pre>"}
        elif _MAY_BE_ACTIVE.search(entry.source):
            cell["source"] = _inert(markup.render_markdown(entry.source, attachments, linked=True))
    if attachments and entry.type != "code":
        cell["attachments"] = attachments
    return cell


def _inert(clean: str) -> str:
    """Make one block of HTML with no empty line, so that it is not read as markdown again."""
    return "<div>" + clean.replace("\r", "").replace("\n", "&#10;") + "</div>"


def _size(output: Output) -> int:
    return len(output.text) + sum(map(len, output.data.values())) + 100


def _outputs(execution: Execution, count: int, room: int, lines: int) -> Iterator[dict[str, Any]]:
    for output in execution.ran.outputs:
        room -= _size(output)
        if room < 0:
            yield {"output_type": "stream", "name": "stdout", "text": TRUNCATED}
            break
        if output.kind in ("stdout", "stderr"):
            text = output.text
            if lines == 0:
                continue
            if 0 < lines <= text.count("\n"):
                text, lines = "\n".join([*text.split("\n", lines)[: lines - 1], TRUNCATED]), 0
            elif lines > 0:
                lines -= text.count("\n")
            yield {"output_type": "stream", "name": output.kind, "text": text}
        elif output.kind != "error":
            shown = {
                "output_type": output.kind,
                "data": safe_data(output.data),
                "metadata": output.sizes,
            }
            yield shown | {"execution_count": count} if output.kind == "execute_result" else shown
        elif not execution.halt:
            yield _error(output.data.get("ename", ""), output.data.get("evalue", ""), output.text)
    if execution.halt:
        name = execution.halt.error
        yield _error(name, str(execution.halt.cause), f"{name}: {execution.halt.cause}")


def _error(name: str, value: str, traceback: str) -> dict[str, Any]:
    return {"output_type": "error", "ename": name, "evalue": value, "traceback": [traceback]}
