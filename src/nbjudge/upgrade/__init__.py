"""Reads what stock nbgrader and earlier formats stored, as the records that it would be today."""
