"""Fast, confined and careful autograding for nbgrader courses."""
