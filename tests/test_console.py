"""The console in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pyoxigraph as ox
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import WORLD
from local_servers import free_port, running, service

HOSTILE = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and not os.environ.get("CI"):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def visiting(browser, url):
    """Fails if the page throws, breaks its own policy, or asks another host for anything."""
    faults = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.route(
            lambda asked: not asked.startswith(url),
            lambda route: [faults.append(route), route.abort()],
        )
        page.goto(url)
        yield page
    assert not faults


def run(page, text):
    page.fill("#editor", text)
    page.press("#editor", "Control+Enter")


def test_a_question_becomes_a_query_in_the_editor(browser, api):
    with visiting(browser, api.url) as page:
        expect(page.locator("#results table")).to_be_visible()
        page.fill("#question", question := "what is the capital of Ghana?")
        page.press("#question", "Enter")
        expect(page.locator("#results tbody tr").first).to_contain_text("Accra")
        assert (
            page.input_value("#editor")
            == api.post("/v1/ask", json={"question": question}).json()["query"]
        )


def test_examples_completion_results_and_evidence(browser, api):
    with visiting(browser, api.url) as page:
        expect(page.locator("#evidence .edge.predicted")).to_have_count(1)
        assert page.locator("#examples li").count() == len(api.workspace.examples())
        page.fill("#editor", "")
        for typed, offer in (("MATCH (colom", "Colombia"), (")-[:lang", "language")):
            page.locator("#editor").press_sequentially(typed)
            expect(page.locator("#completions li").first).to_contain_text(offer)
            page.press("#editor", "Tab")
        assert page.input_value("#editor") == 'MATCH ({id: "Colombia"})-[:language'
        page.fill("#editor", "")
        page.locator("#editor").press_sequentially("SELECT * { :Peru")
        expect(page.locator("#completions li").first).to_contain_text("Peru")
        page.press("#editor", "Enter")
        assert page.input_value("#editor") == "SELECT * { :Peru\n"

        text = "MATCH ({id: 'Peru'})-[:borders]->(c)-[:capital]->(city) RETURN city"
        stored = len(api.workspace.query(text, top=0))
        page.fill("#top", "3")
        run(page, text)
        expect(page.locator("#results .badge")).to_have_text(
            ["stored"] * stored + ["predicted"] * 3
        )
        expect(page.locator("#evidence .edge.predicted path")).to_have_css(
            "stroke-dasharray", "7px, 5px"
        )
        expect(page.locator("#evidence .edge.stored path")).to_have_css("stroke-dasharray", "none")
        expect(page.locator("#evidence .reasons li").first).to_be_visible()
        page.locator("#results tbody tr").first.click()
        expect(page.locator("#evidence .edge.stored")).to_have_count(2)

        run(page, "MATCH (a)-[:langauge]->(b) RETURN b")
        expect(page.locator("#results")).to_contain_text("Did you mean 'language'")
        page.click("nav >> text=Model")
        expect(page.frame_locator("iframe").locator("svg")).to_have_count(2)


def test_reviewing_writing_undoing_and_jobs_with_a_token_and_hostile_names(
    browser, world, world_store
):
    label = ox.NamedNode("http://www.w3.org/2000/01/rdf-schema#label")
    store = ox.Store(world_store)
    store.extend(
        ox.Quad(ox.NamedNode(WORLD + name), label, ox.Literal(HOSTILE + name))
        for name in ("Spanish", "language")
    )
    del store
    world.sync()
    with (
        service(world.path, KGPLUGIN_WRITE_TOKEN="secret") as served,
        visiting(browser, served.url) as page,
    ):
        page.fill("#token", "secret")
        page.press("#token", "Enter")
        expect(page.locator("#results .badge").first).to_be_visible()
        run(page, "MATCH ({id: 'Colombia'})-[:language]->(l) RETURN l, {a: '<b>'} AS `<i>`")
        expect(page.locator("#results")).to_contain_text(HOSTILE + "Spanish")
        expect(page.locator("#evidence")).to_contain_text(HOSTILE + "Spanish")

        page.click("nav >> text=Review")
        page.select_option("#relation", WORLD + "language")
        page.fill("#review-score", "0.05")
        page.click("text=Find links")
        for place in range(2):
            page.get_by_label("Write this link").nth(place).check()
        page.click("#write")
        expect(page.locator("#review-outcome")).to_contain_text("Wrote 2 links")
        assert [entry["links"] for entry in world.runs()] == [2]
        page.click("#runs button")
        expect(page.locator("#review-outcome")).to_have_text("Removed 2 links.")
        assert page.locator("main img, main b").count() == 0
        assert page.title() == "kgplugin"

        page.click("nav >> text=Jobs")
        page.click("#start >> text=Train")
        expect(page.locator("#job-list progress")).to_be_visible()
        page.locator("#job-list button").dispatch_event("click")
        expect(page.locator("#job-list .badge").first).to_have_text("cancelled")


@pytest.mark.slow
def test_the_demo_serves_the_console(browser, tmp_path):
    command = ["-m", "kgplugin", "demo", "--serve", "--port", port := free_port()]
    with running(command, tmp_path / "log", "The console is at") as process:
        with visiting(browser, f"http://127.0.0.1:{port}") as page:
            expect(page.locator("#results .badge.predicted")).to_have_count(10)
        process.terminate()
        assert process.wait(60) == 0
