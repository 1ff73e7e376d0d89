"""Confinement: what a process that runs a notebook may not do, and why.

Start with `confinement.py`. It applies the rules for files (`files.py`) and for system calls
(`syscalls.py`). `substitutes.py` and `signals.py` keep honest code working under those rules.
"""
