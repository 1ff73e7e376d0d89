"""A page that makes the files for Moodle or Canvas: its own with marks, and the zip of feedback."""

import asyncio
import base64
import re
import tempfile
from functools import partial
from pathlib import Path

from starlette.datastructures import UploadFile
from starlette.responses import Response

from nbjudge.course.export import Exporter, feedback_for
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Plan
from nbjudge.platforms.remarks import some
from nbjudge.settings import Course
from nbjudge.web import replies
from nbjudge.web.apart import in_another_process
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
    address = f"data:text/csv;base64,{base64.b64encode(written.content).decode()}"
    return show(visit, done=_done(exporter, written.holds, address, "upload.csv"))


def feedback(visit: Visit) -> Response:
    """Only the remarks, and a link: the zip may be too large to lie in the page."""
    try:
        exporter = Exporter(visit.edition.course, visit.edition.plan)
        holds = feedback_for(exporter.recipients())
    except CannotRun as error:
        return show(visit, str(error))
    return show(visit, done=_done(exporter, holds, visit.address("feedback.zip")))


async def feedback_zip(visit: Visit) -> Response:
    """In another process, since it draws the whole class's pages."""
    try:
        cause, content = await in_another_process(partial(_packed, visit.edition.plan))
    except EOFError:
        cause, content = "The zip could not be made. Try again.", b""
    if cause:
        return await asyncio.to_thread(show, visit, cause)
    return replies.download(f"{visit.edition.name}-feedback.zip", content)


def _packed(plan: Plan) -> tuple[str, bytes]:
    try:
        return "", Exporter(Course.here(), plan).feedback_zip(on_disk=False).content
    except CannotRun as error:
        return str(error), b""


def _done(exporter: Exporter, holds: str, address: str, name: str = "") -> object:
    """`name` is for a file that lies in its address."""
    waiting = (f"{some(each.students)}: {each.text}" for each in exporter.concerns)
    return {
        "name": name,
        "holds": holds,
        "address": address,
        "notes": exporter.said.notes,
        "concerns": [*exporter.said.concerns, *waiting],
    }
