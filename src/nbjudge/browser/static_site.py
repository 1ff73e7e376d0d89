"""Writes a desk as plain files, which any web host can serve."""

import shutil
from pathlib import Path

from nbjudge.browser.desk import Desk
from nbjudge.browser.lite import PAGE, Lite
from nbjudge.errors import CannotRun

MARK = "isolate.js"  # every site of ours has this file


def write(desk: Desk, lite: Lite, folder: Path) -> None:
    """An earlier site in the folder is replaced. Other files there, such as .git, stay."""
    is_ours = (folder / MARK).is_file()
    if not is_ours and any(not path.name.startswith(".") for path in folder.glob("*")):
        raise CannotRun(f"{folder} holds other files. Name an empty folder, or a new one.")
    lite_url, files_url = f"lite/{lite.version}", f"files/{desk.version}"
    files: dict[str, Path | bytes] = {
        MARK: PAGE / MARK,
        **{f"{lite_url}/{path}": content for path, content in lite.files.items()},
        **{f"{files_url}/{path}": content for path, content in desk.files.items()},
        ".nojekyll": b"",  # without it, GitHub Pages drops files whose names begin with _
        "index.html": desk.page(lite, lite_url, files_url).encode(),
    }
    for old in ("lite", "files"):
        shutil.rmtree(folder / old, ignore_errors=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
