"""An IPython shell that runs a cell as ipykernel does, and returns what it showed."""

import contextlib
import linecache
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.history import HistoryManager
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from traitlets.config import Config

from nbjudge.runner.event_loop import EventLoop
from nbjudge.runner.outputs import LONGEST_MESSAGE, Outputs, credit, describe, valid
from nbjudge.wire.bytecode import Compiled, compile_cell, from_bytes
from nbjudge.wire.messages import Credit, Failure, Ran


class _Compiler(CachingCompiler):
    label = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        label, self.label = self.label, ""  # code that the cell itself runs gets another name
        return label or super().get_code_name(raw_code, transformed_code, number)


class _Hook(DisplayHook):
    shell: Any

    def quiet(self) -> bool:
        return ";" in self.shell.source and bool(super().quiet())

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.outputs.show("execute_result", format_dict, md_dict or {})

    def compute_format_data(self, result: Any) -> Any:
        bundle, metadata = super().compute_format_data(result)
        self.shell.values.append(credit(result, bundle.get("text/plain", "")))
        return bundle, metadata

    def finish_displayhook(self) -> None:
        self._is_active = False


class _Publisher(DisplayPublisher):
    shell: Any

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        if (metadata or {}).get("nbjudge") == "tell":
            self.shell.told.append(valid(str(data.get("text/plain", "")))[:LONGEST_MESSAGE])
        display_id = (options.get("transient") or {}).get("display_id")
        update = options.get("update", False)
        self.shell.outputs.show("display_data", data, metadata or {}, display_id, update)

    def clear_output(self, wait: bool = False) -> None:
        self.shell.outputs.clear()


class _History(HistoryManager):
    _i00 = _i = _ii = _iii = ""  # as traits, setting these takes longer than running most cells


class ZMQInteractiveShell(InteractiveShell):
    """Keep this name and `kernel`: libraries and courses use them to detect a notebook."""

    kernel = None
    execution_count = 1  # not a trait, which is slow to set
    outputs: Outputs
    loop: EventLoop
    _usual_flags: int
    source = ""
    _draws = True
    student_files: dict[str, str] = {}  # the paths as handed in, by their absolute paths

    @classmethod
    def start(cls) -> "ZMQInteractiveShell":
        config = Config()
        config.HistoryManager.enabled = False  # its thread would not survive a fork
        config.IPKernelApp.name = "nbjudge"  # tqdm looks for this section
        shell = cls.instance(
            config=config,
            colors="nocolor",
            compiler_class=_Compiler,
            displayhook_class=_Hook,
            display_pub_class=_Publisher,
        )
        shell.user_ns["exit"] = shell.user_ns["quit"] = sys.exit
        shell.builtin_trap.__enter__()
        shell.db = {}  # `%cd` and `%store` would write to a profile, which a notebook cannot reach
        shell.loop = shell.loop_runner = EventLoop()
        shell._usual_flags = shell.compile.flags
        return shell

    def prepare(self, cap: int, ignored_stderr: str) -> None:
        self.outputs = Outputs(cap, self._note_stderr)
        self.authors: dict[str, bool] = {}  # by label: whether the student wrote the cell
        self.values: list[Credit | None] = []
        self.told: list[str] = []
        self._ignored = re.compile(ignored_stderr) if ignored_stderr else None
        self._instructor_stderr = ""
        self._failure: Failure | None = None

    def run(self, label: str, source: str, student: bool, bytecode: bytes) -> Ran:
        if not source.strip():
            return Ran()
        self.authors[label] = student
        self.source, self.values, self._instructor_stderr, self._failure = source, [], "", None
        self.told = []
        self.outputs.begin()
        self.loop.enter()
        # pyplot would draw each figure after the cell, and then again to show it.
        after = self.events.callbacks["post_execute"]
        after[:] = [c for c in after if getattr(c, "__name__", "") != "_draw_all_if_interactive"]
        threads = threading.active_count()
        compiled = from_bytes(bytecode) if bytecode else compile_cell(label, source)
        if compiled and self._is_plain():
            self._run_plain(label, source, compiled)
        else:
            assert isinstance(self.compile, _Compiler)
            self.compile.label = label
            result = self.run_cell(source, store_history=True)
            if error := result.error_before_exec or result.error_in_exec:
                self._fail(error)
        self.loop.leave()
        self.outputs.drain()
        if self._ignored and self._ignored.search(self._instructor_stderr):
            self._instructor_stderr = ""
        value = self.values[0] if self.values else None
        shown, instructor_stderr = tuple(self.outputs.items), valid(self._instructor_stderr)
        left_thread = threading.active_count() > threads
        raw_stderr, told = self.outputs.raw_stderr, tuple(self.told)
        return Ran(shown, self._failure, value, instructor_stderr, raw_stderr, left_thread, told)

    def draw_pictures(self, wanted: bool) -> None:
        if wanted != self._draws:
            assert self.display_formatter
            kinds, self._draws = self.display_formatter.format_types, wanted
            self.display_formatter.active_types = [k for k in kinds if wanted or "text/" in k]

    def _is_plain(self) -> bool:
        return not (
            self.ast_transformers
            or self.input_transformers_post
            or self.ast_node_interactivity != "last_expr"
            or self.compile.flags != self._usual_flags
        )

    def _run_plain(self, label: str, source: str, compiled: Compiled) -> None:
        """Do what `run_cell` does for plain Python, but without tokenising the cell five times."""
        remember(label, source)
        assert self.history_manager
        self.history_manager.store_inputs(self.execution_count, source)
        self.execution_count += 1
        result = ExecutionResult(ExecutionInfo(source, True, False, True, None))
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", result.info)
        try:
            exec(compiled[0], self.user_ns)
            if compiled[1] and (value := eval(compiled[1], self.user_ns)) is not None:
                self.displayhook(value)
        except BaseException as error:
            result.error_in_exec = error
            self._fail(error)
        self.events.trigger("post_execute")
        self.events.trigger("post_run_cell", result)

    def _fail(self, error: BaseException) -> None:
        if self._failure is None:
            self._failure = self.explain(error)
            self.outputs.fail(error, self._failure)

    def explain(self, error: BaseException) -> Failure:
        return describe(error, {label: label for label in self.authors} | self.student_files)

    def is_students(self, file: str) -> bool:
        """Whether the student wrote the cell or the module that has this name in a frame."""
        return self.authors.get(file) or file in self.student_files

    def _note_stderr(self, text: str) -> None:
        """Record text that the instructor's code writes to stderr, unless a student's code is on
        the stack."""
        frame: FrameType | None = sys._getframe()
        instructor = False
        while frame and len(self._instructor_stderr) < LONGEST_MESSAGE:
            name = frame.f_code.co_filename
            if self.is_students(name):
                return
            instructor |= name in self.authors
            frame = frame.f_back
        if instructor:
            self._instructor_stderr += text[:LONGEST_MESSAGE]

    # IPython's own extension points

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        # An Output widget, as in `interact`, shows the error itself, and the cell goes on.
        is_in_widget = sys._getframe(1).f_globals.get("__name__", "").endswith(".widget_output")
        if (error := (exc_tuple or sys.exc_info())[1]) and not is_in_widget:
            self._fail(error)

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def _format_exception_for_storage(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    @contextlib.contextmanager
    def _tee(self, channel: str) -> Iterator[None]:
        yield  # IPython would keep a second copy of all output, without a limit

    def transform_cell(self, raw_cell: str) -> str:
        # IPython drops leading empty lines, and we would then quote the wrong line to the student.
        blank = raw_cell[: len(raw_cell) - len(raw_cell.lstrip())].count("\n")
        return "\n" * blank + str(super().transform_cell(raw_cell))

    def enable_gui(self, gui: str | None = None) -> None:
        pass  # `%matplotlib inline` asks for it, and figures need no event loop

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        return super().enable_matplotlib("inline")  # the interactive kinds need a browser

    def ask_exit(self) -> None:
        raise SystemExit

    def system(self, cmd: str) -> None:
        """`!command`. ipykernel gives it a terminal, so its stderr arrives as stdout."""
        sys.stdout.flush()
        command = self.var_expand(cmd, depth=1)
        self.user_ns["_exit_code"] = subprocess.call(command, shell=True, stdout=1, stderr=1)

    def init_history(self) -> None:
        self.history_manager = _History(shell=self, parent=self)

    def init_virtualenv(self) -> None:
        pass


def remember(label: str, source: str) -> None:
    """Store a cell's text, so that tracebacks and `inspect.getsource` can find it."""
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
