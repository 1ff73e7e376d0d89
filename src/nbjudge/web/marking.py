"""Marking by question: one answer after another, with no names."""

import contextlib
import secrets
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nbjudge.course.book import load_standings
from nbjudge.course.writing import writing
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.rubrics import Item, Rubric, load_rubric
from nbjudge.model.records import Marking
from nbjudge.web.claims import Claims
from nbjudge.web.graders import graded_modules, send_file, show_notebook
from nbjudge.web.questions import Answer, Given, Question, questions
from nbjudge.web.replies import Refusal
from nbjudge.web.rubric import Marker, marking_of
from nbjudge.web.staff import StaffDoor, Visit

COOKIE = "nbjudge-browser"  # tells apart graders who share a link. It grants nothing


class Draft(Struct, frozen=True):
    """What the form holds."""

    items: tuple[int, ...] = ()
    points: float | None = None  # typed in place of the items' total
    remark: str = ""
    seen: str = ""  # the stamp of what the gradebook held when the grader began
    copied: bool = False  # from the mark of an equal answer


class MarkingPages:
    def __init__(self, door: StaffDoor) -> None:
        self._door, self._claims = door, Claims()

    def routes(self) -> list[Route]:
        route, claims = self._door.route, self._claims
        return [
            route("/{name}/mark", lambda visit: _Page(visit, claims).show()),
            route("/{name}/mark", lambda visit: _Page(visit, claims).act(), "POST"),
            route("/{name}/mark/hold", lambda visit: _Page(visit, claims).hold(), "POST"),
            route("/{name}/mark/leave", lambda visit: _Page(visit, claims).leave(), "POST"),
            route("/{name}/mark/notebook", lambda visit: _Page(visit, claims).notebook()),
            route("/{name}/mark/file", lambda visit: _Page(visit, claims).file()),
        ]


class _Page:
    def __init__(self, visit: Visit, claims: Claims) -> None:
        self._visit, self._claims = visit, claims
        self._place = {name: visit.query(name) for name in ("notebook", "cell")}
        self._question = _question(visit)
        self._maximum = self._question.cell.points or 0
        self._standings = visit.edition.standings.get()
        self._answers = self._question.answers(self._standings)
        self._review = visit.query("review")
        self._browser = visit.request.cookies.get(COOKIE, "")[:32] or secrets.token_hex(8)
        self._view = visit.query("view") or secrets.token_hex(8)
        self._holder = visit.staff.name, self._browser, self._question.key

    def _address(self, page: str = "mark", **query: str) -> str:
        query = {name: value for name, value in ({"review": self._review} | query).items() if value}
        return self._visit.address(page, **self._place, **query)

    def _asked_for(self) -> Answer:
        """It may have left the desk since the page was opened, and still gets its own mark."""
        token = self._visit.query("answer")
        for every in (False, True):
            answers = self._question.answers(self._standings, True) if every else self._answers
            if answer := next((a for a in answers if a.token == token), None):
                return answer
        raise Refusal(404, "That answer has been withdrawn or replaced. Nothing was saved.")

    def _claim(self, answer: Answer) -> bool:
        return self._claims.take(self._holder, (self._question.key, answer.digest), self._view)

    def show(self) -> Response:
        if self._visit.query("answer"):
            if not self._claim(answer := self._asked_for()):
                return self._next("Another grader has that answer open, so here is the next.")
            return self._render(answer)
        return self._next()

    def _next(self, notice: str = "") -> Response:
        for answer in filter(self._claim, self._candidates(self._visit.query("after"))):
            if self._review or self._given([answer])[0].waiting:
                return self._render(answer, notice=notice)
            self._visit.edition.standings.changed([answer.student])  # marked in the formgrader
        self._claims.drop(self._holder)
        return self._reply("marked.html", 200, notice=notice)

    def _candidates(self, after: str) -> Iterator[Answer]:
        """Skipped answers come round again. In a review, equal ones with one mark come once."""
        if not self._review:
            waiting = (answer for answer in self._answers if answer.waiting)
            yield from sorted(waiting, key=lambda answer: answer.token <= after)
            return
        firsts: dict[object, Answer] = {}
        for answer in self._answers:
            first = firsts.setdefault((answer.digest, answer.given), answer)
            is_ahead = not answer.waiting and answer.token > after
            if is_ahead and not self._question.equal(first, [answer]):
                yield answer

    def _given(self, answers: list[Answer]) -> list[Given]:
        """As the gradebook has it now."""
        edition, owners = self._visit.edition, [answer.student for answer in answers]
        now = load_standings(edition.course, edition.plan, owners)
        attempts = {(each.student.id, each.work): each for own in now for each in own.history}
        found = (attempts.get((answer.student, answer.attempt.work)) for answer in answers)
        return [self._question.given(attempt) if attempt else Given() for attempt in found]

    def _users(self) -> dict[int, list[str]]:
        """For each item of the rubric, the owner of each answer that has it."""
        key, users = self._question.key[1:], defaultdict(list)
        for standing in self._standings:
            for decision in {each.decisions.get(key) for each in standing.history}:
                for item in decision.marking.items if decision and decision.marking else ():
                    users[item].append(standing.student.id)
        return users

    def _render(
        self, answer: Answer, draft: Draft | None = None, notice: str = "", status: int = 200
    ) -> Response:
        equal = self._question.equal(answer, self._answers)
        marked = [other for other in equal if not other.waiting][:1]
        with reading(self._visit.edition.course) as connection:
            rubric = load_rubric(connection, self._question.key)
        now, *others = self._given([answer, *marked])
        model = others[0] if others and now.waiting else now
        marking = marking_of(model, rubric, self._maximum)
        if draft is None:
            points = model.points
            adds_up = marking.items and not marking.adjustment
            typed = None if adds_up else points
            draft = Draft(marking.items, typed, marking.remark, now.stamp, model is not now)
        return self._reply(
            "mark.html",
            status,
            answer=answer,
            view=self._view,
            cells=self._question.cells(answer),
            modules=graded_modules(self._visit.edition, answer.attempt),
            files=self._question.files(answer),
            copies=sum(other.given == answer.given for other in equal),
            decision=now,
            grader=now.grader,
            rubric=rubric,
            users=self._users(),
            draft=draft,
            notice=notice,
        )

    def _reply(self, template: str, status: int, **values: object) -> Response:
        waiting = sum(answer.waiting for answer in self._answers)
        response = self._visit.page(
            template,
            status,
            question=self._question,
            questions=questions(self._visit.edition),
            waiting=waiting,
            marked=len(self._answers) - waiting,
            review=self._review,
            previous=self._visit.query("after"),
            address=self._address,
            **values,
        )
        response.set_cookie(COOKIE, self._browser, httponly=True, samesite="lax")
        return response

    def act(self) -> Response:
        visit, answer = self._visit, self._asked_for()
        self._claim(answer)  # for the page that answers this form
        ticked = tuple(int(id) for id in map(str, visit.form.getlist("item")) if id.isdecimal())
        draft = Draft(ticked, None, visit.text("remark"), visit.text("seen"))
        actions = {"save": self._save, "add": self._add_item, "edit": self._edit_rubric}
        if visit.text("action") not in actions:
            raise Refusal.not_found()
        try:
            draft = replace(draft, points=visit.number("points"))
            return actions[visit.text("action")](answer, draft)
        except _Conflict as conflict:
            return self._render(answer, replace(draft, seen=conflict.stamp), conflict.text(), 409)
        except Refusal as refusal:
            return self._render(answer, draft, refusal.text(), refusal.status)

    @contextlib.contextmanager
    def _marker(self, owners: list[str]) -> Iterator[Marker]:
        edition = self._visit.edition
        with writing(edition.course, edition.plan, owners) as book:
            yield Marker(book, self._question, self._visit.staff.name)

    def _save(self, answer: Answer, draft: Draft) -> Response:
        visit, maximum = self._visit, self._maximum
        if draft.points is not None and not 0 <= draft.points <= maximum:
            raise Refusal(400, f"The points must be from 0 to {maximum:g}.")
        equal = self._question.equal(answer, self._answers) if visit.text("copies") else []
        with self._marker([each.student for each in (answer, *equal)]) as marker:
            items = tuple(item.id for item in marker.rubric.applied(draft.items))
            if draft.points is None and not items:
                raise Refusal(400, "Apply an item of the rubric, or type the points.")
            attempts = [marker.attempt(each) for each in (answer, *equal)]
            now = self._question.given(attempts[0])
            if now.stamp != draft.seen:
                raise _Conflict(now)
            total = marker.rubric.total(items, maximum)
            adjustment = 0 if draft.points is None else draft.points - total
            marking = Marking(items, adjustment, draft.remark)
            # A copy that has a mark or comment of its own keeps it.
            for attempt in attempts:
                if self._question.given(attempt).stamp == now.stamp:
                    marker.mark(attempt, marking)
                    visit.decided.add(attempt.student.id)
        return RedirectResponse(self._address(after=answer.token), 303)

    def _add_item(self, answer: Answer, draft: Draft) -> Response:
        text, points = " ".join(self._visit.text("new-text").split()), self._points("new-points")
        if not text:
            raise Refusal(400, "Give the new item a text, which students will read.")
        with self._marker([]) as marker:
            rubric = marker.rubric
            item = next((i for i in rubric.items if (i.text, i.points) == (text, points)), None)
            if item is None:
                item = Item(rubric.version, text, points)
                from_full = rubric.from_full if rubric.items else points < 0
                marker.change_rubric(Rubric((*rubric.items, item), from_full))
        return self._render(answer, replace(draft, items=(*draft.items, item.id), points=None))

    def _edit_rubric(self, answer: Answer, draft: Draft) -> Response:
        visit = self._visit
        owners = sorted({owner for users in self._users().values() for owner in users})
        with self._marker(owners) as marker:
            if str(marker.rubric.version) != visit.text("version"):
                raise Refusal(
                    409, "Another grader has just changed the rubric. Yours is not saved."
                )
            items = tuple(
                Item(item.id, text or item.text, self._points(f"points-{item.id}"))
                for item in marker.rubric.items
                for text in [" ".join(visit.text(f"text-{item.id}").split())]
                if not visit.text(f"remove-{item.id}")
            )
            changed = marker.change_rubric(Rubric(items, visit.text("from") == "full"), owners)
        visit.decided.update(changed)
        notice = f"The rubric is saved. Answers marked anew: {len(changed)}."
        return self._render(answer, None if answer.student in changed else draft, notice)

    def _points(self, name: str) -> float:
        points = self._visit.number(name)
        if points is None or abs(points) > self._maximum:
            limit = f"{self._maximum:g}"
            raise Refusal(400, f"Give the item's points, from −{limit} to {limit}.")
        return points

    def hold(self) -> Response:
        return Response(status_code=204 if self._claim(self._asked_for()) else 409)

    def leave(self) -> Response:
        self._claims.drop(self._holder, self._view)
        return Response(status_code=204)

    def file(self) -> Response:
        return send_file(self._visit, self._question.files(self._asked_for()))

    def notebook(self) -> Response:
        return show_notebook(self._visit, self._asked_for().attempt, self._question.notebook.name)


def _question(visit: Visit) -> Question:
    for question in questions(visit.edition):
        if question.key[1:] == (visit.query("notebook"), visit.query("cell")):
            return question
    raise Refusal.not_found()


class _Conflict(Refusal):
    def __init__(self, now: Given) -> None:
        cause = "The answer has changed since you opened it, so nothing was saved. Here it is now."
        if now.points is not None and not now.waiting:
            cause = (
                f"Another grader has given this answer {now.points:g} since you opened it, so "
                "your mark was not saved. Save again to replace theirs, or skip."
            )
        super().__init__(409, cause)
        self.stamp = now.stamp
