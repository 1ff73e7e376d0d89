"""Receives a form's files within limits of size and time. Nothing here looks inside them."""

import asyncio
import contextlib
import re
import unicodedata
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from nbjudge.model.assignment import MB
from nbjudge.model.notes import note
from nbjudge.web.replies import Refusal

MOST_FILES = 20
LONGEST_NAME = 240  # bytes
FRAMING = 1 << 15  # bytes that the form's own headings may add
SILENCE, LONGEST = 30, 600  # seconds


@contextlib.asynccontextmanager
async def receive(request: Request, limit_mb: int) -> AsyncIterator[dict[str, UploadFile]]:
    """By name. Large files wait in temporary files, which are gone afterwards."""
    form = await _form(request, limit_mb)
    try:
        files = [f for _, f in form.multi_items() if isinstance(f, UploadFile) and f.filename]
        if not files:
            raise _no_file()
        named = {_name(file): file for file in files}
        if len(named) < len(files) or not all(map(_is_usable, named)):
            raise Refusal(400, note("A file's name is too long, odd or repeated. Rename the file."))
        yield named
    finally:
        await form.close()


async def whole_body(request: Request, limit_mb: int, too_large: Refusal) -> bytes:
    try:
        async with asyncio.timeout(LONGEST):
            return b"".join([chunk async for chunk in _body(request, limit_mb, too_large)])
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, note("The upload broke off. Try again.")) from None


def _name(file: UploadFile) -> str:
    """macOS writes й as two characters, and code that opens the file has it as one."""
    return unicodedata.normalize("NFC", re.split(r"[/\\]", str(file.filename))[-1])


def _is_usable(name: str) -> bool:
    return bool(name.strip(". ")) and "\0" not in name and len(name.encode()) <= LONGEST_NAME


async def _form(request: Request, limit_mb: int) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise _no_file()
    too_large = note(
        "The upload is past the limit of {limit} MB. Remove large files, or clear the notebook's "
        "outputs and save it again.",
        limit=limit_mb,
    )
    body = _body(request, limit_mb, Refusal(413, too_large))
    try:
        async with asyncio.timeout(LONGEST):
            parser = MultiPartParser(request.headers, body, max_files=MOST_FILES, max_fields=5)
            form = await parser.parse()
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, note("The upload broke off. Try again.")) from None
    except (MultiPartException, ValueError):
        cause = note("The upload is damaged, or has more than {limit} files.", limit=MOST_FILES)
        raise Refusal(400, cause) from None
    return form


async def _body(request: Request, limit_mb: int, too_large: Refusal) -> AsyncGenerator[bytes, None]:
    room = limit_mb * MB + FRAMING
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large
    chunks = request.stream()
    while chunk := await asyncio.wait_for(anext(chunks), SILENCE):
        if (room := room - len(chunk)) < 0:
            raise too_large
        yield chunk


def _no_file() -> Refusal:
    return Refusal(400, note("No file came with the request. Choose your notebook and try again."))
