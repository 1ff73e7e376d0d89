"""Shows a grader the pictures that a student handed in, where our run could not draw them."""

import base64
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from msgspec.structs import replace

from nbjudge.model.assignment import MB, File
from nbjudge.reports.transcript import ShownCell, with_outputs_of

KINDS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".svg": "svg+xml"}
LARGEST = 8 * MB  # of the files that one cell shows; the rest are only downloads
# The address in ![a graph](graph.png) or <img src="graph.png">.
_LINKED = re.compile(
    r"""(!\[[^\]\n]{0,500}\]\( | <img\b[^<>]{0,500}?\bsrc=["'])
        (?!data:|attachment:) ([^"'\n]{1,500}?\.(?:png|jpe?g|gif|svg)) (?=["')\s])""",
    re.VERBOSE | re.IGNORECASE,
)


def with_handed_in(
    executed: Sequence[ShownCell], handed_in: Sequence[ShownCell], files: Sequence[File]
) -> list[ShownCell]:
    cells = []
    for run, saved in zip(executed, with_outputs_of(handed_in, executed), strict=True):
        lacks_picture = _has_picture(saved) and not _has_picture(run)
        if lacks_picture or (_has_error(run) and not _has_error(saved)):
            run = replace(run, saved=saved.outputs)
        is_their_text = run.type == "markdown" and run.is_students
        cells.append(_with_files(run, files) if is_their_text else run)
    return cells


def embedded(file: File) -> dict[str, str]:
    """As a notebook holds a picture: its content by its type. Empty if the file is not one."""
    kind = KINDS.get(PurePosixPath(file.path).suffix.lower())
    is_shown = kind and len(file.content) <= LARGEST
    return {f"image/{kind}": base64.b64encode(file.content).decode()} if is_shown else {}


def _with_files(cell: ShownCell, files: Sequence[File]) -> ShownCell:
    attachments, remarks, room = dict(cell.attachments), [], LARGEST

    def attach(link: re.Match[str]) -> str:
        nonlocal room
        path = unquote(link[2]).replace("\\", "/").removeprefix("./")
        name = path.rpartition("/")[2]
        alike = (file for file in files if PurePosixPath(file.path).name.lower() == name.lower())
        if not (file := max(alike, key=lambda file: file.path == path, default=None)):
            remarks.append(f"The picture {path} is not among the files that they handed in.")
            return link[0]
        if (room := room - len(file.content)) < 0:
            remarks.append(f"Their file {file.path} is too large to show here. Download it.")
            return link[0]
        remarks.append(f"The picture is the file {file.path}, as they handed it in.")
        attachments[key := f"handed-in-{len(attachments)}"] = embedded(file)
        return f"{link[1]}attachment:{key}"

    source = _LINKED.sub(attach, cell.source)
    return replace(cell, source=source, attachments=attachments, remarks=(*dict.fromkeys(remarks),))


def _has_picture(cell: ShownCell) -> bool:
    bundles = (output.get("data") for output in cell.outputs if isinstance(output, dict))
    return any(
        mime.startswith("image/") for data in bundles if isinstance(data, dict) for mime in data
    )


def _has_error(cell: ShownCell) -> bool:
    return any(isinstance(o, dict) and o.get("output_type") == "error" for o in cell.outputs)
