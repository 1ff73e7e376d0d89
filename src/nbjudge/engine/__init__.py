"""Runs students' notebooks within the limits, and scores their tests.

Start with `marking.py`, which makes a notebook's two runs and compares them. `survey.py` learns
from the reference how to run it. The processes, from the outside in:

- `pool.py` sends jobs to workers, and each worker has one `Autograder`.
- Each worker starts `launcher.py`, which forks servers for the students' side and the judge's.
- A server forks a new child for each run of a notebook. `kernel.py` supervises that child.
"""
