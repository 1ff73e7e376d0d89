"""Finds pairs of students whose own code is alike."""
