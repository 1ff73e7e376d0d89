"""Safe stand-ins for what honest code needs and confinement takes away.

Most replace /dev/shm, which stays closed because all the user's programs share it.
"""

import ctypes
import errno
import functools
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

from nbjudge.sandbox.host import Features

ENVIRONMENT = {
    # Git fails if it cannot read its settings in /etc. They stay closed, as they may hold a token.
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    # joblib's workers are spawned, so they cannot share our locks. This runs its jobs one by one.
    "JOBLIB_MULTIPROCESSING": "0",
}


def install(features: Features) -> None:
    """Call this in the launcher, before it loads the notebooks' libraries."""
    os.environ.update(ENVIRONMENT)
    _keep_locks_in_memory()
    _keep_shared_memory_in_scratch()
    os.register_at_fork(after_in_child=_send_batches_by_value)
    # A worker uses one core, so PyTorch warns. Text on stderr would fail a test.
    warnings.filterwarnings("ignore", "This DataLoader will create")
    vars(os).update(truncate=_truncate, utime=_utime)
    if not features.moves:
        vars(os).update(rename=_moving(os.rename), replace=_moving(os.replace))


def _keep_locks_in_memory() -> None:
    """`multiprocessing` uses named semaphores, which live in /dev/shm. Unnamed ones work too, as
    long as the processes are forked."""
    import _multiprocessing
    import multiprocessing.synchronize

    native: Any = _multiprocessing.SemLock
    libc = ctypes.CDLL(None)
    pages = []

    class SemLock:
        SEM_VALUE_MAX = native.SEM_VALUE_MAX

        def __new__(cls, kind: int, value: int, maximum: int, name: str, unlink: bool) -> Any:
            pages.append(mmap.mmap(-1, mmap.PAGESIZE))
            address = ctypes.addressof(ctypes.c_char.from_buffer(pages[-1]))
            libc.sem_init(ctypes.c_void_p(address), 1, value)
            return native._rebuild(address, kind, maximum, None)

    vars(_multiprocessing)["SemLock"] = SemLock
    # Only a forked process can see functions that a notebook defines.
    vars(multiprocessing.context._default_context)["_default_context"] = (
        multiprocessing.get_context("fork")
    )


def _keep_shared_memory_in_scratch() -> None:
    """Use files in the scratch folder as shared memory. They count towards the limit on disk."""
    import _posixshmem
    import multiprocessing.heap

    def path(name: str) -> str:
        return os.path.join(tempfile.gettempdir(), f".shm-{name.lstrip('/')}")

    vars(_posixshmem).update(
        shm_open=lambda name, flags, mode=0o777: os.open(path(name), flags, mode),
        shm_unlink=lambda name: os.unlink(path(name)),
    )
    type.__setattr__(multiprocessing.heap.Arena, "_dir_candidates", [])


def _send_batches_by_value() -> None:
    """A worker of PyTorch's DataLoader would build each batch in /dev/shm, and hand it over
    through a local socket. It pickles the batch instead, as it does any other value."""
    if not (data := sys.modules.get("torch.utils.data")):
        return
    from multiprocessing.reduction import ForkingPickler

    def reduce(share: Callable[[Any], Any], value: Any) -> Any:
        in_worker = data.get_worker_info() is not None
        return value.__reduce_ex__(pickle.DEFAULT_PROTOCOL) if in_worker else share(value)

    storage = sys.modules["torch"].UntypedStorage
    storage._new_shared = storage
    reducers = vars(ForkingPickler)["_extra_reducers"]
    for kind, share in reducers.items():
        if kind.__module__.partition(".")[0] == "torch":
            reducers[kind] = functools.partial(reduce, share)


def _truncate(path: Any, length: int) -> None:
    """Truncate through an open file, which every version of Landlock checks."""
    if isinstance(path, int):
        return os.ftruncate(path, length)
    with open(path, "r+b") as file:
        return os.ftruncate(file.fileno(), length)


def _utime(path: Any, times: Any = None, *, ns: Any = None, **options: Any) -> None:
    """Confinement makes the real call succeed for any path, and change nothing. `Path.touch`
    would then take a missing file for an existing one, and not create it."""
    os.stat(path, **options)


def _moving(rename: Callable[..., None]) -> Callable[..., None]:
    """Landlock's first version (Ubuntu 22.04) refuses a move between folders, so use `mv`."""

    @functools.wraps(rename)
    def move(src: Any, dst: Any, **folders: int | None) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            if subprocess.call(["mv", "-fT", "--", src, dst], stderr=subprocess.DEVNULL):
                raise

    return move
