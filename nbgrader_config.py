# All the course's settings, nbgrader's and nbjudge's. This file must import nothing: if an import
# fails, nbgrader only logs it, and goes on to run students' code without these settings.
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "convolutions"
c.Execute.timeout = 2  # seconds of CPU time for one cell
# `nbjudge serve` takes hand-ins for it, and lets students work on it in their browsers.
c.NbJudge.assignments = {"conv": {"open": True, "browser": True}}

# c.NbJudge.timezone = "Europe/Moscow"
# c.NbJudge.due_dates = {"conv": "2027-03-01 23:59"}
# c.NbJudge.late_policy = "per_day"

# With these, nbgrader's own commands and the formgrader's buttons go through nbjudge.
c.Autograde.exporter_class = "nbjudge.course.autograde_hook.AutogradeExporter"
c.AsyncKernelManager.client_class = "nbjudge.course.autograde_hook.GuardedClient"
c.GenerateFeedback.exporter_class = "nbjudge.course.feedback_hook.FeedbackExporter"
c.ExchangeFactory.release_feedback = "nbjudge.course.exchange_hook.ReleaseFeedback"
c.ExportApp.plugin_class = "nbjudge.course.export_hook.Export"
c.GenerateAssignment.exporter_class = "nbjudge.authoring.generate_hook.GenerateExporter"
c.GenerateAssignment.preprocessors = [
    "nbgrader.preprocessors.IncludeHeaderFooter",
    "nbgrader.preprocessors.InstantiateTests",
    "nbgrader.preprocessors.LockCells",
    "nbjudge.course.convert.ClearSolutions",
    "nbgrader.preprocessors.ClearOutput",
    "nbgrader.preprocessors.CheckCellMetadata",
    "nbgrader.preprocessors.ComputeChecksums",
    "nbgrader.preprocessors.SaveCells",
    "nbgrader.preprocessors.ClearHiddenTests",
    "nbgrader.preprocessors.ClearMarkScheme",
    "nbgrader.preprocessors.ComputeChecksums",
    "nbgrader.preprocessors.CheckCellMetadata",
    "nbjudge.course.convert.Stamp",
]
