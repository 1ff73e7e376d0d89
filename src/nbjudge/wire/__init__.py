"""Frames, messages and plain data between the grader's processes."""
