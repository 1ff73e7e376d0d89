"""What every server would do at its start, done once in the process that they are forked from."""

import gc
import sys
from importlib import import_module

sys.modules["rfc3987_syntax"] = None  # as the command does: it takes a second to import

for module in (
    "servers",
    "nbjudge.web.server",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.protocols.http.h11_impl",
    "uvicorn.lifespan.on",
    "anyio._backends._asyncio",
    "babel.messages.pofile",
    "latex2mathml.converter",
):
    import_module(module)

import typer  # noqa: E402

from nbjudge import cli  # noqa: E402
from nbjudge.reports import rendering  # noqa: E402
from nbjudge.web import replies  # noqa: E402

typer.main.get_command(cli.app)
for folder in (rendering.TEMPLATES, replies.TEMPLATES):
    for path in (*folder.glob("*.html"), *folder.glob("*.css")):
        for user in {folder, replies.TEMPLATES}:
            rendering.template(path.name, "en", user)
gc.freeze()
