"""The judge: the process in which tests run, apart from the student's code.

Start with `session.py`, which runs the cells. A test reaches the student's objects through
`handles.py`, `operations.py` decides what may be asked of them, and `link.py` sends the requests.
`lending.py` covers the other direction: what an answer may do with a test's objects.
"""
