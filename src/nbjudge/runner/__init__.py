"""The process that runs a notebook's cells. The judge builds on the same server and shell.

Start with `server.py`, which forks the process, then read `session.py` and `shell.py`. `link.py`,
`values.py` and `borrowed.py` are the student's end of the link to the judge.
"""
