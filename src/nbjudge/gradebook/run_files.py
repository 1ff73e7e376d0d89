"""What a run leaves besides its result: a file beside the attempt's folder, such as `2.run`."""

import zlib
from pathlib import Path

import msgspec

from nbjudge.disk import Layout, write_atomically
from nbjudge.model.results import Graded

_GRADED = msgspec.msgpack.Decoder(Graded)


def path_of(layout: Layout, assignment: str, owner: str, place: int) -> Path:
    return layout.folder(layout.attempts, assignment, owner) / f"{place}.run"


def save(path: Path, graded: Graded) -> None:
    write_atomically(path, zlib.compress(msgspec.msgpack.encode(graded), 1))


def load(path: Path) -> Graded | None:
    """None for work that nbgrader or an earlier format graded, or that is archived."""
    try:
        return _GRADED.decode(zlib.decompress(path.read_bytes()))
    except (FileNotFoundError, zlib.error):  # a power cut may leave it empty
        return None
