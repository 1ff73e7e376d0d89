"""Loads libraries once, before the fork, so that no student's process has to."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence

from nbjudge.runner.shell import ZMQInteractiveShell

# These start threads or hold locks as they load, and would hang in a forked child.
NOT_FORKABLE = {"grpc", "jax", "keras", "polars", "pyspark", "ray", "tensorflow"}


def preload(modules: Sequence[str], font_cache: str) -> None:
    os.environ["MPLCONFIGDIR"] = font_cache  # listing the fonts takes seconds, so it is kept
    gc.disable()  # libraries make many lasting objects, which it would walk again and again
    with _silenced_stderr():
        if any(module.startswith("tqdm") for module in modules):
            # tqdm then detects a notebook, and keeps its bar off stderr, where it would fail a
            # test.
            modules = ["ipykernel.zmqshell", *modules]
        for module in modules:
            package, _, name = module.rpartition(".")
            # Loading a submodule would replace a function of the same name in its package.
            is_there = name in getattr(sys.modules.get(package), "__dict__", ())
            if not is_there and module.partition(".")[0] not in NOT_FORKABLE:
                # If the import fails, the cell that needs the module will report the error.
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(module)
        _draw()
    gc.freeze()
    gc.enable()
    del os.environ["MPLCONFIGDIR"]


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Silence stderr by its descriptor, because a library may keep `sys.stderr` for its log."""
    kept = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)


def _draw() -> None:
    """Draw one figure and one table, which loads their renderers, fonts and formatters."""
    shell = ZMQInteractiveShell.instance()
    assert shell.display_formatter
    shell.display_formatter.format([0.0])
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        figure, axes = pyplot.subplots()
        axes.plot([0, 1])
        shell.display_formatter.format(figure)
        pyplot.close(figure)
    if pandas := sys.modules.get("pandas"):
        shell.display_formatter.format(pandas.DataFrame({"a": [0.5], "b": ["x"]}))
        if pyplot:
            importlib.import_module("pandas.plotting._matplotlib")
