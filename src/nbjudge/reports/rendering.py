"""What all our pages share: templates, and cells and their outputs as safe HTML."""

import html
import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache, lru_cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from nbjudge.language import number, say, translate
from nbjudge.notebook import markup
from nbjudge.notebook.outputs import render as render_output

TEMPLATES = Path(__file__).parent / "templates"
LONGEST_STYLED = 20_000  # characters; a longer cell is pasted data, and would take seconds
_LEXER = PythonLexer()
_FORMATTER = HtmlFormatter(nowrap=True)
# A comment, a string, or a name or number. Nothing between these has a colour.
_WORD = re.compile(
    r"""( \#.*
        | [a-zA-Z]{0,2} (?: "{3}(?s:.*?)(?:"{3}|\Z) | '{3}(?s:.*?)(?:'{3}|\Z)
                          | "(?:[^"\\\n]|\\.)*"? | '(?:[^'\\\n]|\\.)*'? )
        | (?:def\ |class\ |[.@])? \w+ )""",
    re.VERBOSE,
)
_COLOURLESS = re.compile(r'<span class="(?:n|nn|bp|o|p|w)">([^<]*)</span>')  # see page.css


def code(source: str) -> Markup:
    """Coloured word by word: Pygments is slow, and a class's answers share most of their words."""
    if len(source) > LONGEST_STYLED:
        return escape(source)
    pieces = _WORD.split(source.strip("\n"))
    pieces[::2] = map(html.escape, pieces[::2])
    pieces[1::2] = map(_coloured, pieces[1::2])
    return Markup("".join(pieces))


@lru_cache(maxsize=8192)
def _coloured(word: str) -> str:
    return _COLOURLESS.sub(r"\1", highlight(word, _LEXER, _FORMATTER)).removesuffix("\n")


def source(kind: str, text: str, attachments: dict[str, dict[str, str]]) -> Markup:
    """A cell of any type."""
    if kind == "markdown":
        return Markup(f'<div class="prose">{markup.render_markdown(text, attachments)}</div>')
    return Markup(f'<pre class="code">{code(text) if kind == "code" else escape(text)}</pre>')


def outputs(found: Iterable[object]) -> Markup:
    return Markup("".join(render_output(item) for item in found if isinstance(item, dict)))


@lru_cache(maxsize=1024)
def _formulas(text: str) -> Markup:
    return Markup(markup.render_text(text))


@lru_cache(maxsize=1024)
def _comment(text: str) -> Markup:
    return Markup(f'<div class="prose">{markup.render_comment(text)}</div>')


def _zone(time: datetime) -> str:
    """Many zones have no short name, and a bare +05 does not read as one."""
    name = time.tzname() or ""
    return f"UTC{name}" if name.startswith(("+", "-")) else name


def template(name: str, language: str = "en", folder: Path = TEMPLATES) -> jinja2.Template:
    """One in another `folder` can still include ours."""
    return _environment(language, folder).get_template(name)


@cache
def _environment(language: str, folder: Path) -> jinja2.Environment:
    """It keeps the templates that it has compiled."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "language": language,
        "t": lambda text, **values: translate(text, language, **values),
    }
    environment.filters |= {
        "number": partial(number, language=language),
        "say": partial(say, language=language),
        "code": code,
        "formulas": _formulas,
        "comment": _comment,
        "statement": lambda text: source("markdown", text, {}),
        "zone": _zone,
    }
    return environment
