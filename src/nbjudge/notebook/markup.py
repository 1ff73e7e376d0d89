"""Markdown, plain text and HTML as safe HTML, with their formulas drawn."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from html import escape, unescape
from typing import Any

from nbjudge.notebook import formulas
from nbjudge.notebook.sanitise import clean_html

PICTURES = ("image/png", "image/jpeg", "image/gif")
MOST_FORMULAS = 1000  # in one text
LONGEST = 100_000  # characters, without embedded pictures; more is pasted data
LONGEST_CACHED = 20_000  # characters of HTML that are worth keeping for the next student
_EMBEDDED = re.compile(r";base64,[A-Za-z0-9+/=]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_CODE = r"^[ ]*(?P<fence>```|~~~) .*? (?:^[ ]*(?P=fence)|\Z) | ``[^`\n]+`` | `[^`\n]+`"
_FORMULA = rf"{_CODE} | \\\$ | {formulas.PATTERN}"
# A formula's place is kept by its number between two characters of private use.
_PLACE = re.compile("\ue000([0-9]+)\ue001")
_VERBATIM = "code|pre|svg|script|style"
_LITERAL = re.compile(rf"(<(?:{_VERBATIM})\b.*?(?:</(?:{_VERBATIM})>|\Z)|<[^<>]*>)", re.DOTALL)


def is_picture(mime: str, data: object) -> bool:
    return mime in PICTURES and isinstance(data, str) and bool(_BASE64.fullmatch(data))


def render_markdown(
    text: str, attachments: Mapping[str, Mapping[str, str]] | None = None, *, linked: bool = False
) -> str:
    html = _around_formulas(text, _markdown)
    for name, bundle in (attachments or {}).items():
        for mime, data in bundle.items():
            html = html.replace(f'"attachment:{name}"', f'"data:{mime};base64,{data}"', 1)
    return clean_html(html, linked=linked)


def render_comment(text: str) -> str:
    """A grader's Markdown. Their line breaks stay, and so does text such as <class 'int'>."""
    return clean_html(_around_formulas(text, lambda rest: _markdown(rest, is_comment=True)))


def render_text(text: str) -> str:
    """Such as a title: all but its formulas is shown as it was typed."""
    return clean_html(_around_formulas(text, escape)) if _may_hold_tex(text) else escape(text)


def render_html(html: str) -> str:
    """Such as a table that a cell has displayed. A test displays the same for many students."""
    return _short_html(html) if len(html) <= LONGEST_CACHED else _html(html)


def _html(html: str) -> str:
    if _may_hold_tex(html) and len(html) <= LONGEST:
        pieces = _LITERAL.split(html)
        pieces[::2] = [_around_formulas(unescape(text), escape) for text in pieces[::2]]
        html = "".join(pieces)
    return clean_html(html)


_short_html = lru_cache(maxsize=512)(_html)


def markdown_with_tex(text: str) -> str:
    """HTML to search, not to show: it is not sanitised, and its formulas are not drawn."""
    return _around_formulas(text, _markdown, drawn=False)


def _may_hold_tex(text: str) -> bool:
    return "$" in text or "\\" in text


def _around_formulas(text: str, convert: Callable[[str], str], drawn: bool = True) -> str:
    """Formulas are set aside while the text is converted, since markdown would mangle TeX."""
    found: list[re.Match[str]] = []

    def set_aside(match: re.Match[str]) -> str:
        if len(found) >= MOST_FORMULAS or not formulas.is_formula(match):
            return match[0]
        found.append(match)
        return f"\ue000{len(found) - 1}\ue001"

    def typed(place: re.Match[str]) -> str:
        return escape(found[int(place[1])][0])

    def mathml(place: re.Match[str]) -> str:
        return formulas.draw(found[int(place[1])])

    text = text.replace("\ue000", "")
    html = convert(re.sub(_FORMULA, set_aside, text, flags=re.VERBOSE | re.DOTALL | re.MULTILINE))
    if not found:
        return html
    pieces = enumerate(_LITERAL.split(html))  # the odd ones are tags and code
    return "".join(_PLACE.sub(typed if at % 2 or not drawn else mathml, p) for at, p in pieces)


def _markdown(text: str, is_comment: bool = False) -> str:
    if len(_EMBEDDED.sub("", text)) <= LONGEST:
        with suppress(RecursionError):
            return str(_parser(is_comment)(text))
    return f"<pre>{escape(text)}</pre>"


@cache
def _parser(is_comment: bool) -> Any:
    import mistune

    renderer = mistune.HTMLRenderer(escape=is_comment, allow_harmful_protocols=True)
    plugins = ["table", "strikethrough", *(["url"] if is_comment else [])]
    return mistune.create_markdown(renderer=renderer, hard_wrap=is_comment, plugins=plugins)
