"""Confinement: what a process that runs a notebook may not do, and why."""
