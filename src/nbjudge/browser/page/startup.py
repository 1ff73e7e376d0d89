"""Runs in the browser's Python when a kernel starts."""


def _prepare() -> None:
    import os
    from collections.abc import Callable
    from importlib import import_module
    from typing import Any

    shell = import_module("IPython").get_ipython()
    shell.Completer.use_jedi = False
    if os.environ.pop("NBJUDGE_RELOADS"):  # a change to a module then needs no restart
        shell.run_line_magic("load_ext", "autoreload")
        shell.run_line_magic("autoreload", "2")

    # An endless loop that prints would freeze the page, and its Stop button too.
    most_characters, most_writes, most_displays = 200_000, 10_000, 500
    too_much = os.environ.pop("NBJUDGE_TOO_MUCH")
    used = 0.0  # the share of its allowance that the running cell has used

    def start_again(*_: object, **__: object) -> None:
        nonlocal used
        used = 0.0

    def limited(send: Callable[..., None], cost: Callable[..., float]) -> Callable[..., None]:
        def send_within_limit(*args: Any, **options: Any) -> None:
            nonlocal used
            if used < 1:
                send(*args, **options)
                used += cost(*args)
                if used >= 1:
                    write(kernel.stderr_stream, f"\n{too_much}\n")

        return send_within_limit

    kernel = import_module("pyodide_kernel")
    stream = kernel.LiteStream
    write, publisher = stream.write, shell.display_pub
    stream.write = limited(
        lambda self, text: write(self, text[:most_characters]),
        lambda self, text: max(len(text) / most_characters, 1 / most_writes),
    )
    publisher.publish = limited(publisher.publish, lambda *_: 1 / most_displays)
    clear = publisher.clear_output

    def clear_output(wait: bool = False) -> None:  # an animation may draw any number of frames
        start_again()
        clear(wait)

    publisher.clear_output = clear_output
    shell.events.register("pre_run_cell", start_again)


_prepare()
del _prepare
