"""Brightspace: `41-77 - Ann Lee - Mar 1, 2027 605 PM - tasks.ipynb`, or that as a folder.

The numbers are the user's and the assignment's.
Some sites put the student's number before the name.
"""

import re
from collections import defaultdict
from datetime import datetime

from nbjudge.platforms.identity import BRIGHTSPACE, Claim
from nbjudge.platforms.parcels import Context, Files, Parcel, uploads

_SHAPE = re.compile(
    r"(?P<user>\d{1,18})-(?P<assignment>\d{1,18}) - (?:\w*\d\w* - (?=\D+- .*20\d\d))?"
    r"(?P<name>.+?)\s?- "
    r"(?P<time>.{0,30}?20\d\d.{0,24}?)(?: - (?P<file>.+))?",
    re.DOTALL,
)
# A file's name cannot hold the colon.
_CLOCK = re.compile(r" (\d\d?)(?:[_.]| ?h ?)?(\d\d)(?=(\s?[AP]M)?$)", re.IGNORECASE)


def read(files: Files, context: Context) -> list[Parcel] | None:
    found = context.find(files, _SHAPE)
    if not found:
        return None
    numbers = {file.match["assignment"] for file in found}
    wanted = context.choose(numbers) if len(numbers) > 1 else min(numbers)
    attempts: dict[tuple[Claim, str], Files] = defaultdict(list)
    for file in found:
        if (name := file.match)["assignment"] == wanted:
            written = _CLOCK.sub(r" \1:\2", name["time"])
            attempts[Claim(BRIGHTSPACE, name["user"], name["name"]), written].append(file.own)
    parcels = [
        Parcel(claim, uploads(own), time=context.time(written, claim.name))
        for (claim, written), own in attempts.items()
    ]
    return sorted(parcels, key=lambda parcel: parcel.time or datetime.min)
