"""Marking by question: one answer after another, with no names."""

import secrets
import threading
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace
from starlette.datastructures import FormData
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nbjudge.course.book import read
from nbjudge.course.changes import changes
from nbjudge.errors import CannotRun
from nbjudge.model.records import Decision
from nbjudge.web import marking_form, replies
from nbjudge.web.claims import Claims
from nbjudge.web.papers import Paper, show_notebook
from nbjudge.web.questions import Answer, Given, asked_for, questions
from nbjudge.web.replies import Refusal
from nbjudge.web.rubric import marking_of, users
from nbjudge.web.staff import Conflict, StaffDoor, Visit

COOKIE = "nbjudge-browser"  # tells apart graders who share a link. It grants nothing
LISTED = 20  # marked answers on one page


class Draft(Struct, frozen=True):
    """What the form holds besides its fields of text."""

    items: tuple[int, ...]
    seen: str | None  # the stamp of the mark that the grader has seen; None: the present one


class MarkingPages:
    def __init__(self, door: StaffDoor) -> None:
        self._door, self._claims = door, Claims()
        self._saving = threading.Lock()

    def routes(self) -> list[Route]:
        route, claims = self._door.route, self._claims
        return [
            route("/{name}/mark", lambda visit: _Page(visit, claims).show()),
            route("/{name}/mark", self._act, "POST"),
            route("/{name}/mark/list", lambda visit: _Page(visit, claims).listing()),
            route("/{name}/mark/hold", lambda visit: _Page(visit, claims).hold(), "POST"),
            route("/{name}/mark/leave", lambda visit: _Page(visit, claims).leave(), "POST"),
            route("/{name}/mark/notebook", lambda visit: _Page(visit, claims).notebook()),
            route("/{name}/mark/file", lambda visit: _Page(visit, claims).file()),
        ]

    def _act(self, visit: Visit) -> Response:
        """One at a time, or a change to the rubric could miss a mark that is just being saved."""
        with self._saving:
            response = _Page(visit, self._claims).act()
            visit.edition.standings.changed(visit.decided)
        return response


class _Page:
    def __init__(self, visit: Visit, claims: Claims, again: str = "") -> None:
        self._visit, self._claims = visit, claims
        # After a change to the rubric: how many answers it has marked again.
        self._again = again or visit.query("again")
        self._place = {name: visit.query(name) for name in ("notebook", "cell")}
        self._question = asked_for(visit)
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
        edition = self._visit.edition
        self._book = book = read(edition.course, edition.plan, [each.student for each in answers])
        histories = (book.standing(owner).history for owner in book.owners)
        attempts = {(each.student.id, each.work): each for own in histories for each in own}
        found = (attempts.get((answer.student, answer.attempt.work)) for answer in answers)
        return [self._question.given(attempt) if attempt else Given() for attempt in found]

    def _earlier(self, answer: Answer) -> Decision | None:
        """The last mark of another answer that its owner gave to this question."""
        own = Decision(*self._question.key[1:], answer.digest, answer.attempt.place)
        for change in reversed(changes(self._book.dossier(answer.student).records)):
            found = change.after
            is_marked = change.is_in_force and found.points is not None
            is_other = not found.is_for_same_answer(own)
            if is_marked and is_other and (found.notebook, found.cell) == (own.notebook, own.cell):
                return None if found == self._question.decision(answer) else found
        return None

    def _marked(self) -> list[tuple[Decision, list[Answer]]]:
        """The last marked comes first. Equal answers with one mark are together."""
        groups: dict[object, tuple[Decision, list[Answer]]] = {}
        for answer in self._answers:
            if not answer.waiting and (decision := self._question.decision(answer)):
                groups.setdefault((answer.digest, answer.given), (decision, []))[1].append(answer)
        return sorted(groups.values(), key=lambda each: each[0].time or datetime.min, reverse=True)

    def _previous(self, answer: Answer | None) -> str:
        """The answer that the grader has just left, or else the one that they marked before."""
        if after := self._visit.query("after"):
            return after
        own = [same for by, same in self._marked() if by.grader == self._visit.staff.name]
        places = (at for at, same in enumerate(own, 1) if any(each is answer for each in same))
        return next((same[0].token for same in own[next(places, 0) :]), "")

    def _render(
        self, answer: Answer, draft: Draft | None = None, notice: str = "", status: int = 200
    ) -> Response:
        question, paper = self._question, Paper(self._visit.edition, answer.attempt)
        equal = question.equal(answer, self._answers)
        marked = [other for other in equal if not other.waiting][:1]
        rubric = marking_form.rubric_of(question)
        now, *others = self._given([answer, *marked])
        model = others[0] if others and now.waiting else now
        marking = marking_of(model, rubric, self._maximum)
        adds_up = rubric.applied(marking.items) and not (marking.adjustment or marking.typed)
        points, remark = None if adds_up else model.points, marking.remark
        if status != 200:  # a refused form comes back as it was, and not with a colleague's mark
            points, remark = self._visit.number("shown-points"), self._visit.text("shown-remark")
        return self._reply(
            "mark.html",
            status,
            answer,
            view=self._view,
            paper=paper,
            cells=paper.answer(question.notebook, question.cell.name),
            copies=sum(other.given == answer.given for other in equal),
            decision=now,
            earlier=self._earlier(answer) if now.waiting else None,
            copied=model is not now,
            points=points,
            remark=remark,
            ticked=draft.items if draft else marking.items,
            seen=now.stamp if draft is None or draft.seen is None else draft.seen,
            rubric=rubric,
            users=users(question, rubric, self._standings),
            notice=notice,
        )

    def listing(self) -> Response:
        marked, start = self._marked(), self._visit.query("start")
        at = int(start) if start.isdecimal() else 0
        return self._reply(
            "mark_list.html",
            200,
            rows=[
                (decision, same, self._opening(same[0]))
                for decision, same in marked[at : at + LISTED]
            ],
            newer=max(0, at - LISTED) if at else None,
            older=at + LISTED if marked[at + LISTED :] else None,
            notice="",
        )

    def _opening(self, answer: Answer) -> str:
        """Its first words, by which a grader knows it again."""
        paper, question = Paper(self._visit.edition, answer.attempt), self._question
        cells = paper.answer(question.notebook, question.cell.name)
        text = " ".join(cell.source for cell in cells) or ", ".join(f.path for f in paper.files)
        return " ".join(text[:400].split())

    def _reply(
        self, template: str, status: int, answer: Answer | None = None, **values: object
    ) -> Response:
        saved = (each for each in self._answers if each.token == self._visit.query("saved"))
        waiting = sum(answer.waiting for answer in self._answers)
        response = self._visit.page(
            template,
            status,
            question=self._question,
            questions=questions(self._visit.edition),
            waiting=waiting,
            marked=len(self._answers) - waiting,
            review=self._review,
            again=int(self._again) if self._again.isdecimal() else None,
            answer=answer,
            previous=self._previous(answer),
            saved=next(saved, None),
            address=self._address,
            **values,
        )
        response.set_cookie(COOKIE, self._browser, httponly=True, samesite="lax")
        return response

    def act(self) -> Response:
        """Every button saves the rubric's fields. Only Save gives the answer its mark."""
        visit, answer = self._visit, self._asked_for()
        self._claim(answer)  # for the page that answers this form
        is_marked = visit.text("action") == "save"
        with_copies = is_marked and visit.text("copies")
        equal = self._question.equal(answer, self._answers) if with_copies else []
        draft = Draft(marking_form.ticked(visit), visit.text("seen"))
        try:
            saved = marking_form.save(visit, self._question, [answer, *equal], self._standings)
        except (Refusal, CannotRun) as error:
            draft = replace(draft, seen=None) if isinstance(error, Conflict) else draft
            return self._render(answer, draft, *visit.refused(error))
        count = "" if saved.marked_again is None else str(saved.marked_again)
        if is_marked:
            address = self._address(after=answer.token, saved=answer.token, again=count)
            return RedirectResponse(address, 303)
        # The rubric's fields are stored now. The others go back to the grader.
        kept = ("points", "shown-points", "remark", "shown-remark", "copies", "action")
        visit.form = FormData([(name, visit.text(name)) for name in kept if name in visit.form])
        visit.edition.standings.changed(visit.decided)
        page = _Page(visit, self._claims, count)
        return page._render(
            page._asked_for(), Draft(saved.items, draft.seen if saved.is_stale else None)
        )

    def hold(self) -> Response:
        return Response(status_code=204 if self._claim(self._asked_for()) else 409)

    def leave(self) -> Response:
        self._claims.drop(self._holder, self._view)
        return Response(status_code=204)

    def file(self) -> Response:
        for file in Paper(self._visit.edition, self._asked_for().attempt).files:
            if file.path == self._visit.query("path"):
                return replies.download(file.path.rpartition("/")[2], file.content)
        raise Refusal.not_found()

    def notebook(self) -> Response:
        return show_notebook(self._visit, self._asked_for().attempt, self._question.notebook.name)
