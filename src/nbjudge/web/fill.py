"""`export --fill` as a page: it takes Moodle's or Canvas's file, and gives it back with marks."""

import base64
import re
import tempfile
from pathlib import Path

from starlette.datastructures import UploadFile
from starlette.responses import Response

from nbjudge.course.export import Exporter
from nbjudge.errors import CannotRun
from nbjudge.platforms.remarks import some
from nbjudge.web.staff import Visit

LONGEST_NAME = 60  # characters, which any file system takes


def show(visit: Visit, cause: str = "", done: object = None) -> Response:
    return visit.page("fill.html", 400 if cause else 200, cause=cause, done=done)


def filled(visit: Visit) -> Response:
    """The page holds the new file, so the grader reads the remarks first and nothing is stored."""
    upload = visit.form.get("file")
    if not (isinstance(upload, UploadFile) and upload.filename):
        return show(visit, "Choose the file that you downloaded from Moodle or Canvas.")
    name = re.sub(r"[^\w .()+-]", "_", upload.filename)[-LONGEST_NAME:].strip(". ") or "file"
    try:
        with upload.file, tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(upload.file.read())
            exporter = Exporter(visit.edition.course, visit.edition.plan)
            written = exporter.worksheet(path, visit.text("column"), bool(visit.text("scale")))
    except CannotRun as error:
        return show(visit, str(error))
    waiting = (f"{some(each.students)}: {each.text}" for each in exporter.concerns)
    done = {
        "holds": written.holds,
        "content": base64.b64encode(written.content).decode(),
        "notes": exporter.said.notes,
        "concerns": [*exporter.said.concerns, *waiting],
    }
    return show(visit, done=done)
