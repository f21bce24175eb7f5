import runpy
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import psutil
import pytest

from acp_session import EffortOffer, Exact, ModelOffer, Offers, Role, Settings, SqliteStore
from acp_session.testing import StandIn
from tests.live.postgres import free_port
from tests.support.harness import ROOT

pytestmark = pytest.mark.live
EXAMPLE = ROOT / "docs/examples/starter.py"


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def browsing(port):
    from playwright.sync_api import expect, sync_playwright

    assert shutil.which("chromium"), "Chromium is not installed."
    wait_for(
        lambda: any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections())
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{port}")
        expect.set_options(timeout=30_000)
        yield page, expect


def test_on_demo_a_model_is_picked_and_a_run_streamed_and_stopped():
    port = free_port()
    with subprocess.Popen([sys.executable, EXAMPLE, str(port)]) as server:
        try:
            with browsing(port) as (page, expect):
                model, effort = page.get_by_label("demo model"), page.get_by_label("demo effort")
                expect(model).to_have_js_property("tagName", "INPUT")
                page.click("#refresh")
                expect(model).to_have_js_property("tagName", "SELECT")
                model.select_option("gpt-6.3-astra")
                expect(effort.locator("option")).to_have_count(2 + 7)
                model.select_option("gpt-5.5")
                expect(effort.locator("option")).to_have_count(2 + 4)
                with page.expect_response("**/roles/reviewer"):
                    effort.select_option("xhigh")
                page.click("#start")
                expect(page.locator("#answer")).to_contain_text("gpt-5.5 at effort xhigh")
                expect(page.locator("#status")).to_contain_text("end_turn")

                page.fill("#prompt", "wait")
                page.click("#start")
                page.click("#stop")
                expect(page.locator("#status")).to_contain_text("cancelled")

                page.click("#start")
                expect(page.locator("#stop")).to_be_enabled()
                page.reload()
                wait_for(lambda: not psutil.Process(server.pid).children())
        finally:
            server.terminate()


def test_a_withdrawn_value_is_still_shown_and_a_name_stays_text(tmp_path):
    import uvicorn

    example = runpy.run_path(str(EXAMPLE))
    odd = ModelOffer(id="odd", name="<b>[1m]", efforts=(EffortOffer(id="low", name="<i>Low"),))
    runtime = StandIn(Offers(kind="demo", models=(odd,)), reply="<b>bold</b>").runtime()
    starter = example["Server"](SqliteStore(tmp_path / "db"), {"demo": runtime})
    starter.roles["reviewer"] = Role("reviewer", settings={"demo": Settings(model=Exact("gone"))})
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(example["application"](starter), port=port, ws="none"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with browsing(port) as (page, expect):
            model = page.get_by_label("demo model")
            expect(model).to_have_value("gone")
            page.click("#start")
            expect(page.locator("#status")).to_contain_text('offers no model "gone"')
            expect(model.locator("option:checked")).to_have_text("gone (no longer offered)")
            page.screenshot(path=tmp_path / "withdrawn.png")
            model.select_option(label="<b>[1m]")
            expect(page.get_by_label("demo effort")).to_contain_text("<i>Low")
            page.click("#start")
            expect(page.locator("#answer")).to_have_text("<b>bold</b>")
            assert page.locator("b, i").count() == 0
    finally:
        server.should_exit = True
        thread.join()
