"""What nbgrader sees: its rows and folders, written from our records, and the marks made there.

The hooks are in course/ and authoring/, since users' settings name them by their dotted paths.
"""
