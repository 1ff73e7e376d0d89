"""The result of a comparison, as data, as JSON and as a page."""

import json

from markupsafe import Markup
from msgspec import Struct

from nbjudge.reports.rendering import template
from nbjudge.reports.similar.authors import Author

MOST_SHOWN = 100  # pairs whose code a page shows
NOT_PROOF = (
    "Similarity is not proof of copying. Students can find the same solution by themselves, or "
    "learn it from the same source. Read the code, and talk to them, before you decide anything."
)


class Row(Struct, frozen=True):
    """One answer or module of both authors. A side is empty if it has no shared code there."""

    title: str
    first: Markup
    second: Markup


class Pair(Struct, frozen=True):
    first: Author
    second: Author  # if one is earlier work, it is this one
    similarity: float  # from 0 to 1
    rows: list[Row] = []  # only the first MOST_SHOWN pairs have them


class Findings(Struct, frozen=True):
    assignment: str
    pairs: list[Pair]  # most similar first
    compared: int  # works of this class
    earlier: int
    most_holders: int  # code that more students wrote was ignored
    unread: list[str]  # those whose files hold no notebook of the assignment

    @property
    def shown(self) -> list[Pair]:
        return self.pairs[:MOST_SHOWN]

    def as_json(self) -> str:
        listed = [
            {
                "students": [pair.first.id, pair.second.id],
                "similarity": pair.similarity,
                "earlier": pair.second.is_earlier,
            }
            for pair in self.pairs
        ]
        return json.dumps(listed, indent=1, ensure_ascii=False) + "\n"

    def as_page(self) -> str:
        return template("similar_report.html").render(found=self, not_proof=NOT_PROOF)
