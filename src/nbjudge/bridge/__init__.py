"""What nbgrader sees: its rows and folders, written from our records, and the marks made there."""
