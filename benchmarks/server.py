"""Times `nbjudge serve` from the outside, over loopback.

The server is forked by `multiprocessing`, so the caller's main module needs its usual guard.
"""

import asyncio
import html
import json
import re
import statistics
import time
from collections import defaultdict
from urllib.parse import urlsplit

import servers
from conv_answers import RIGHT
from courses import RELEASED, answered, write
from processes import wait_for

from benchmarks.classes import conv_submission
from benchmarks.timing import CORES

LOOPS = 30
VIEWS = 10  # of each page


def hand_ins(course, singles=100, rush=300):
    """Seconds, by what was measured. `course` is a released `conv`, which gains these students."""
    ids = [f"web{number}" for number in range(1 + singles + rush)]
    roster = write(course.root / "web.csv", "student,name\n" + "".join(f"{s},\n" for s in ids))
    course.nbjudge("invite", "--roster", roster, expect=None)
    course.links = servers.links_in(course.root / "links.csv")
    works = {id: json.dumps(conv_submission(10**6 + n)).encode() for n, id in enumerate(ids)}
    with servers.Server(course, "-j", CORES) as server:
        server.hand_in(ids[0], works[ids[0]])
        _settle(server)
        took = [_timed(server.hand_in, id, works[id]) for id in ids[1 : 1 + singles]]
        crowd = ids[1 + singles :]
        started = time.perf_counter()
        asyncio.run(_upload_at_once(server, {id: works[id] for id in crowd}))
        acknowledged = time.perf_counter() - started
        graded = "SELECT count(*) FROM nbjudge_run WHERE student LIKE 'web%'"
        while course.query(graded)[0][0] < len(ids):
            assert time.perf_counter() - started < 600, "the hand-ins were not all graded"
            time.sleep(0.1)
        marked = time.perf_counter() - started
        assert all(server.marks(id).json["score"] is not None for id in crowd)
        behind = _behind_loops(server, ids[-LOOPS - 1 :])
    return {
        f"upload to marks, behind {LOOPS} endless loops": behind,
        "upload to marks, median": statistics.median(took),
        "upload to marks, 95th percentile": statistics.quantiles(took, n=20)[-1],
        f"{rush} uploads at once, all acknowledged": acknowledged,
        f"{rush} uploads at once, all marked": marked,
    }


def _behind_loops(server, ids):
    """The slowest of four honest uploads, the first of which comes right after the loops."""
    honest, *others = ids
    loops = {
        id: json.dumps(answered(RELEASED, **{next(iter(RIGHT)): f"{n}\nwhile True: pass"})).encode()
        for n, id in enumerate(others)
    }

    async def timed():
        uploads = asyncio.create_task(_upload_at_once(server, loops))
        await asyncio.sleep(0.5)
        took = []
        for number in range(1, 5):
            work = json.dumps(conv_submission(2 * 10**6 + number)).encode()
            took.append(await asyncio.to_thread(_timed, server.hand_in, honest, work))
            await asyncio.sleep(1)
        uploads.cancel()
        return max(took)

    return asyncio.run(timed())


async def _upload_at_once(server, works):
    place = urlsplit(server.url)

    async def upload(student):
        body, headers = servers.multipart({"tasks.ipynb": works[student]})
        headers |= {"Host": place.netloc, "Accept": "application/json", "Content-Length": len(body)}
        head = [
            f"POST {server.address(student)} HTTP/1.1",
            *(f"{k}: {v}" for k, v in headers.items()),
        ]
        reader, writer = await asyncio.open_connection(place.hostname, place.port)
        writer.write("\r\n".join([*head, "", ""]).encode() + body)
        status = await reader.readline()
        writer.close()
        assert status.split()[1] in (b"200", b"202"), status

    await asyncio.gather(*map(upload, works))


def graders_pages(course):
    """The slowest of several views of each page, each after a change, for a graded `course`."""
    student = min(course.results())
    with servers.Server(course, "-j", CORES) as server:
        report = f"{server.instructor}/{course.assignment}"
        pages = {
            "the term": server.instructor,
            "class report": report,
            "one student": f"{report}/student?id={student}",
            "their notebook": f"{report}/notebook?id={student}",
            "their feedback": f"{report}/feedback?id={student}",
            "before releasing marks": f"{report}/publish",
            "similar work, once compared": f"{report}/similar",
        }
        if found := re.search(r'href="[^"/]+/mark(\?[^"]+)"', server.get(report).text):
            pages["marking by question"] = f"{report}/mark{html.unescape(found[1])}"
            pages["marked answers"] = f"{report}/mark/list{html.unescape(found[1])}"
        flag = {"work": _field(server.get(pages["one student"]).text, "work")}
        _settle(server)
        while "being compared" in server.get(f"{report}/similar").text:
            time.sleep(0.5)
        took = defaultdict(list)
        for view in range(VIEWS):
            for name, path in pages.items():
                flag["flagged"] = "no" if flag.get("flagged") == "yes" else "yes"
                assert server.post(f"{report}/flag?id={student}", flag).status == 303
                took[name].append(_timed(server.get, path))
            if marking := pages.get("marking by question"):
                took["saving a mark for equal answers"].append(_save(server, marking, view % 2))
        for file in (
            f"{report}/marks.csv",
            f"{report}/marks.xlsx",
            f"{server.instructor}/term.csv",
        ):
            took[f"download {file.rpartition('/')[2]}"].append(_timed(server.get, file))
    return {name: max(seconds) for name, seconds in took.items()}


def _save(server, path, points):
    cookie = {"Cookie": "nbjudge-browser=benchmark"}
    page = server.get(path, **cookie).text
    form = {"action": "save", "seen": _field(page, "seen"), "points": points, "copies": "yes"}
    address = html.unescape(re.search(r'action="([^"]+)"', page)[1])
    return _timed(lambda: server.post(address, form, **cookie))


def essays(root, size):
    """A graded class with written answers: a tenth are one answer, and the rest are 100 others."""
    course = servers.doubling(root, ["s0"])
    for number in range(size):
        words = f"Made-up reason {number % 100 if number % 10 else 0}."
        course.submit(f"s{number}", servers.work(course, why=words))
    course.grade(expect=None)
    return course


def _field(page, name):
    return re.search(rf'name="{name}" value="(\w*)"', page)[1]


def _timed(request, *arguments):
    started = time.perf_counter()
    reply = request(*arguments)
    assert reply.status in (200, 303), reply.text
    return time.perf_counter() - started


def _settle(server):
    """Until it has warmed its workers, and read the class."""

    def is_idle():
        before = server.cpu_seconds()
        time.sleep(1)
        return server.cpu_seconds() - before < 0.1

    wait_for(is_idle)
