"""What lateness costs: by our policy if the course sets one, and else by nbgrader's plug-in."""

from nbgrader.preprocessors import AssignLatePenalties

from nbjudge.settings import QUIET, Course


class LatePolicy:
    def __init__(self, course: Course, assignment: str) -> None:
        self._settings = course.settings_for(assignment)
        step = course.configured(AssignLatePenalties, log=QUIET)
        step.init_plugin()
        self._plugin = step.plugin_inst

    def penalty(
        self, student: str, score: float, seconds_late: float, days_late: int
    ) -> float | None:
        """For one late notebook. None means that no penalty applies."""
        settings = self._settings
        if settings.late_policy == "zero":
            points = score
        elif settings.late_policy == "per_day":
            points = score * settings.late_share_per_day * days_late
        else:
            points = self._plugin.late_submission_penalty(student, score, seconds_late)
        return None if points is None else max(0, min(points, score))
