"""A made-up student goes from their link to full marks on `conv`, with nothing installed."""

import servers
from browsers import chromium
from conv_answers import RIGHT, depth
from courses import Course, write
from desks import Desk, computer, expect

NOTHING_STORED = """async () => [
    ...Object.keys(localStorage), ...Object.keys(sessionStorage), document.cookie,
    ...await indexedDB.databases(), ...await caches.keys(),
    ...await navigator.serviceWorker.getRegistrations(),
].filter(Boolean)"""


def test_from_a_link_to_full_marks(tmp_path):
    course = Course.conv(tmp_path)
    course.nbjudge("invite", "--roster", write(tmp_path / "class.csv", "student\nann\n"))
    course.links = servers.links_in(tmp_path / "links.csv")
    with servers.Server(course) as server, chromium() as browser:
        link = server.url + course.links["ann"]
        with computer(browser) as first:
            home = first.new_page()
            home.goto(link)
            with first.expect_page() as opened:
                home.get_by_role("link", name="Открыть в браузере").click()
            desk = Desk(opened.value)
            page = desk.page
            expect(desk.lab.get_by_role("menuitem", name="Файл")).to_be_visible()
            assert page.evaluate("[opener, history.length]") == [None, 1]
            desk.run_all()
            kinds = {output["output_type"] for output in desk.outputs()}
            assert "display_data" in kinds and "error" not in kinds

            desk.open("tasks.ipynb")
            desk.shown.locator(".jp-RenderedMarkdown h1").first.dblclick()
            expect(desk.shown.locator(".jp-MarkdownCell .cm-content").first).to_be_focused()
            for name, answer in RIGHT.items():
                desk.type(name, depth(field="return 2 * k") if name == "depth" else answer)
            desk.run_all()
            signs = [o["data"]["text/plain"][0] for o in desk.outputs() if "data" in o]
            assert "✗" in signs and "✓" in signs

            output = desk.run("depth", "print(6 * 7)\nwhile True: pass")
            expect(output).to_contain_text("42")
            desk.interrupt()
            expect(output).to_contain_text("KeyboardInterrupt")

            # It worked in the editor, where the function was already defined.
            above = f"third_field = receptive_field(3, 3)\n{RIGHT['depth']}"
            desk.type("depth", above)
            desk.start_no_more_kernels()
            desk.reload()  # at once, before the draft is saved
            assert desk.sources()["depth"] == above
            page.click("#hand-in")
            expect(page.locator(".failure")).to_contain_text("third_field = receptive_field(3, 3)")
            page.click(".hand-in .back")
            expect(page.locator(".left")).to_have_text("5 из 5")
            desk.wait_until("saved")
            assert page.evaluate(NOTHING_STORED) == []

        with computer(browser, python=False) as second:
            desk = Desk.at(second, f"{link}/conv/browser#tasks.ipynb")
            page = desk.page
            assert desk.sources()["depth"] == above
            cell = desk.type("depth", RIGHT["depth"])
            page.click("#hand-in")
            feedback = page.frame_locator("#feedback iframe")
            expect(feedback.locator("#score")).to_have_text("10 / 10")
            expect(feedback.locator("#bonus")).to_have_text("4 / 4")
            expect(page.locator(".left")).to_have_text("4 из 5")
            secret = link.rpartition("/")[2]
            for frame in page.frames:
                assert secret not in frame.content() + frame.url + frame.evaluate(
                    "document.referrer"
                )
            page.click("#hide-feedback")
            expect(cell).to_be_in_viewport()
