"""Keeps `nbgrader release_feedback` from sending a page for marks that have since changed.

The formgrader writes a mark or a comment straight into the gradebook, and leaves the page.
"""

from nbgrader.exchange.default import ExchangeReleaseFeedback

from nbjudge.course.feedback import Pages, held_warnings, load_marks
from nbjudge.errors import CannotRun
from nbjudge.gradebook.database import locked
from nbjudge.model.marks import Standing
from nbjudge.settings import Course


class ReleaseFeedback(ExchangeReleaseFeedback):  # type: ignore[misc]
    def copy_files(self) -> None:
        try:
            course = Course(self.coursedir, self.config)
            with locked(course):
                self._refresh(course)
                super().copy_files()
        except CannotRun as error:
            self.fail(str(error))

    def _refresh(self, course: Course) -> None:
        layout, name = course.layout, self.coursedir.assignment_id
        chosen = layout.chosen(layout.feedback, name, self.coursedir.student_id or "*")
        if not (students := [student for _, student in chosen]):
            return
        plan, standings = load_marks(course, name, students)
        for warning in held_warnings(course, plan, standings):
            self.log.warning("%s", warning)
        usual, revealing = Pages(course, plan), Pages(course, plan, reveal=True)

        def is_as(pages: Pages, standing: Standing) -> bool:
            folder = layout.folder(layout.feedback, name, standing.student.id)
            found = {path.stem: path.read_bytes() for path in folder.glob("*.html")}
            now = pages.render(standing)
            return all(now.get(n, "").encode(errors="replace") == page for n, page in found.items())

        for standing in standings:
            if not (is_as(usual, standing) or is_as(revealing, standing)):
                usual.write(standing)
                self.log.warning(
                    "The page of %s was out of date, and is written afresh, without hidden tests.",
                    standing.student.id,
                )
