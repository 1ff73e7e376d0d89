"""Students' markdown and HTML, made safe to show in a browser."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import nh3

PICTURES = ("image/png", "image/jpeg", "image/gif")
_STYLES = {
    *("color", "background", "background-color", "font-weight", "font-style", "font-family"),
    *("border", "border-collapse", "border-color", "padding", "text-align", "vertical-align"),
}
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")


def is_picture(mime: str, data: object) -> bool:
    return mime in PICTURES and isinstance(data, str) and bool(_BASE64.fullmatch(data))


def _attribute(tag: str, name: str, value: str) -> str | None:
    # A remote picture would tell its host who opened the page, and would not show offline.
    if name == "src":
        return value if value.startswith("data:image/") else None
    if name == "href":
        return value if value.startswith(("http://", "https://", "#")) else None
    return value


@cache
def _cleaner() -> nh3.Cleaner:
    return nh3.Cleaner(
        attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"style", "title"}},
        attribute_filter=_attribute,
        filter_style_properties=_STYLES,
        url_schemes={"http", "https", "data"},
    )


def clean_html(html: str) -> str:
    """No script, form, frame, remote picture or style that could cover the page."""
    return _cleaner().clean(html)


@cache
def _markdown() -> Any:
    import mistune

    renderer = mistune.HTMLRenderer(escape=False, allow_harmful_protocols=True)
    return mistune.create_markdown(renderer=renderer, plugins=["table", "strikethrough", "math"])


def render_markdown(text: str, attachments: Mapping[str, Mapping[str, str]] | None = None) -> str:
    html = str(_markdown()(text))
    for name, bundle in (attachments or {}).items():
        for mime, data in bundle.items():
            html = html.replace(f'"attachment:{name}"', f'"data:{mime};base64,{data}"', 1)
    return clean_html(html)
