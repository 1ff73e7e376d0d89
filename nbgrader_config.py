# All the course's settings, nbgrader's and nbjudge's. This file must import nothing: if an import
# fails, nbgrader only logs it, and goes on to run students' code without these settings.
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "convolutions"
c.Execute.timeout = 2  # seconds of CPU time for one cell
