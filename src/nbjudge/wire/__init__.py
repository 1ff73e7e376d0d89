"""Everything that passes between nbjudge's processes.

There are two conversations. The supervisor (`engine/kernel.py`) tells a notebook's process what to
run: see `messages.py`. During a test, the judge and the student's process talk to each other: start
with `peer.py`, then read `values.py`. "Side" means one of those two processes, and a value
"crosses" when it is sent from one side to the other.
"""
