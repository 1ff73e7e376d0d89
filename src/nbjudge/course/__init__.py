"""The nbgrader course: its settings, releases, gradebook and plug-ins."""
