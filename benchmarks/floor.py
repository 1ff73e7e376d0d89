"""The least that running conv can cost: a fork, and plain `exec` of the same cells and tests.

No reading, repair, confinement, IPython, judge or gradebook. Usage: floor.py SIZE SHARE SHARES
"""

import contextlib
import gc
import json
import os
import sys
import time

import numpy.random  # noqa: F401
from courses import ROOT, text

from benchmarks.classes import conv_submission

size, share, shares = map(int, sys.argv[1:])
source = json.loads((ROOT / "source/conv/tasks.ipynb").read_bytes())["cells"]
fixed = {
    cell["id"]: compile(text(cell), "cell", "exec")
    for cell in source
    if cell["metadata"].get("nbgrader", {}).get("locked")
}
notebooks = [
    [fixed.get(c.get("id")) or text(c) for c in conv_submission(n)["cells"] if "outputs" in c]
    for n in range(share, size, shares)
]
os.environ["NBGRADER_EXECUTION"] = "autograde"
gc.freeze()
started = time.perf_counter()
for cells in notebooks:
    if not os.fork():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        names = {}
        for code in cells:
            with contextlib.suppress(BaseException):
                exec(code, names)
        os._exit(0)
    os.wait()
print(time.perf_counter() - started)
