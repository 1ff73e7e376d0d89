"""A short job does not wait for long ones, and a busy server changes no mark."""

import asyncio

import servers
from servers import Server, work

from nbjudge.web.lanes import Lanes

LOOP = "def double(x):\n    while True:\n        pass"
# It uses more time than both slices together allow.
SLOW = "import time\ntime.sleep(2)\ndef double(x):\n    return 2 * x"


def test_the_oldest_runs_to_its_end_and_the_newest_is_tried_first():
    started = []

    async def play():
        lanes, ends = Lanes(1), [asyncio.Event() for _ in range(7)]

        async def job(number):
            async with lanes.place(lanes.ticket(), 0) as is_slice:
                started.append((number, is_slice))
                await ends[number].wait()

        jobs = [asyncio.create_task(job(number)) for number in range(7)]
        await asyncio.sleep(0)
        jobs[3].cancel()  # while it waits
        for number in (1, 0, 6, 2, 4, 5):
            ends[number].set()
            await jobs[number]
        await asyncio.gather(*jobs, return_exceptions=True)

    asyncio.run(play())
    assert started == [(0, False), (1, True), (6, True), (2, False), (5, True), (4, False)]


def test_an_honest_upload_passes_endless_loops(tmp_path):
    loopers = [f"s{number}" for number in range(6)]
    course = servers.doubling(tmp_path, ["ann", *loopers], "c.Execute.timeout = 600")
    at_once = "from nbjudge.web import students\nstudents.PATIENCE = 0"
    with Server(course, "-j", 1, prepare=at_once) as server:
        assert server.hand_in("ann", work(course, why="First.")).json["score"] == 3
        assert {server.upload(id, work(course, LOOP)).status for id in loopers} == {202}
        assert server.hand_in("ann", work(course, why="Second.")).json["attempt"] == 2
        assert set(course.results()) == {"ann"}


def test_a_job_that_is_cut_short_gets_its_whole_time_later(tmp_path):
    course = servers.doubling(tmp_path, ["ann", "boris"])
    short = "from nbjudge.web import students, workers\nstudents.PATIENCE = 0\nworkers.LONGER = 1"
    with Server(course, "-j", 1, prepare=short) as server:
        assert server.hand_in("ann", work(course)).json["score"] == 3
        for id in ("ann", "boris"):
            server.upload(id, work(course, SLOW))
        assert [server.marks(id).json["score"] for id in ("ann", "boris")] == [3, 3]
