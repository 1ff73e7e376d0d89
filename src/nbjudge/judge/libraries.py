"""Changes to libraries that must behave differently in the judge than in a kernel."""

import importlib.abc
import importlib.machinery
import keyword
import os
import re
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

from nbjudge.judge.link import StudentLink

PYPLOT = "matplotlib.pyplot"
# A formula has no quotes, and has a dot only inside a number, so it cannot reach an attribute.
FORMULA = re.compile(r"(?:[\w\s+*/^%()\[\],<>=!&|~-]|\.(?!\s*[^\W\d]))*", re.ASCII)


def use_student_figures(student: StudentLink) -> None:
    """Forward pyplot's functions to the student's process, which holds the current figure."""
    if not (pyplot := sys.modules.get(PYPLOT)):
        return

    def forwarded(name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            function = student.ask("__getattr__", student.ask("module", PYPLOT), (name,))
            return function(*arguments, **keywords)

        call.__name__ = call.__qualname__ = name
        call.__module__ = PYPLOT
        return call

    needs_no_figure = ("imread", "imsave", "get_cmap", "colormaps", "switch_backend", "rc_context")
    for name, value in vars(pyplot).copy().items():
        is_own = isinstance(value, types.FunctionType) and value.__module__ == PYPLOT
        is_setting = "displayhook" in name or name in ("rc", "rcdefaults", "ion", "ioff")
        if is_own and not (name.startswith("_") or name in needs_no_figure or is_setting):
            setattr(pyplot, name, forwarded(name))
    student.patchable[f"{PYPLOT}.show"] = pyplot.show


class StudentModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A module that students write is loaded in their process, however a test imports it."""

    def __init__(self, student: StudentLink, names: Collection[str]) -> None:
        self._student = student
        self._names = names

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self._names:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        def handle() -> Any:
            return self._student.ask("module", module.__name__)

        def attribute(name: str) -> Any:
            is_special = name.startswith("__") and name != "__all__"
            if is_special or not self._student.can_be_asked():
                raise AttributeError(name)
            if name == "__all__" and not hasattr(handle(), name):
                return [public for public in dir(handle()) if not public.startswith("_")]
            return getattr(handle(), name)

        if self._student.can_be_asked():
            handle()  # if the module fails to load, the test's `import` must fail
        vars(module).update(__getattr__=attribute, __dir__=lambda: dir(handle()))


def refuse_pickles(student: StudentLink) -> None:
    """Let a test load a pickle only from the instructor's files, since a pickle can run code."""
    # For each file that the test has opened: whether the student could have written it.
    opened: set[bool] = set()

    def notice(event: str, about: tuple[Any, ...]) -> None:
        if event == "open" and not student.depth and isinstance(about[0], str | os.PathLike):
            path = os.path.abspath(about[0])
            if path.startswith(os.environ.get("HOME", os.getcwd())):
                opened.add(bool(student.files and student.files.may_change(path)))
        elif event == "pickle.find_class" and student.can_be_asked() and opened != {False}:
            student.refuse("it loads a pickle, which the answer could have written")

    student.on_begin.append(opened.clear)
    sys.addaudithook(notice)


def check_parsed_formulas(student: StudentLink) -> None:
    """SymPy runs text as code, as in `simplify(answer)`. Allow that only for a plain formula."""
    if not (parser := sys.modules.get("sympy.parsing.sympy_parser")):
        return
    sympy, translate = sys.modules["sympy"], parser.stringify_expr
    helpers = (sympy.sqrt, sympy.root, sympy.cbrt, sympy.diff, abs, max, min, pow)

    def is_mathematics(value: object) -> bool:
        is_class = isinstance(value, type) and issubclass(value, sympy.Basic | sympy.MatrixBase)
        return is_class or isinstance(value, sympy.Basic) or any(value is h for h in helpers)

    def checked(text: str, own: dict[str, Any], usual: dict[str, Any], *rest: Any) -> Any:
        names = set(re.findall(r"[^\W\d]\w*", text)) - own.keys()
        is_formula = FORMULA.fullmatch(text) and not any(
            keyword.iskeyword(name) or (name in usual and not is_mathematics(usual[name]))
            for name in names - {"True", "False"}
        )
        if not is_formula:
            student.refuse("SymPy would evaluate text that is not a formula")
        return translate(text, own, usual, *rest)

    vars(parser)["stringify_expr"] = checked
