"""The example, in a browser, as a new user would try it."""

import json
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import psutil
import pytest

from acp_session import EffortOffer, Exact, ModelOffer, Offers, Role, Settings
from acp_session.dialects import KINDS
from acp_session.testing import StandIn, Step, demo_offers
from tests.agents.test_talking import ASKS
from tests.live.postgres import free_port
from tests.support.harness import ROOT

pytestmark = pytest.mark.live
EXAMPLE = ROOT / "docs/examples/starter.py"


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    return expect


@pytest.fixture
def visit():
    """Opens a new tab on a port, once that listens."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "Chromium is not installed."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_tab(port, **keywords):
            listening = lambda c: c.laddr.port == port and c.status == "LISTEN"  # noqa: E731
            wait_for(lambda: any(map(listening, psutil.net_connections())))
            page = browser.new_page(**keywords)
            page.goto(f"http://127.0.0.1:{port}")
            return page

        yield open_tab


@pytest.fixture
def launch():
    """Runs the example as its docs say to, and gives its process and its port."""
    with ExitStack() as stack:

        def start(port=None, **keywords):
            argv = [sys.executable, EXAMPLE, str(port := port or free_port())]
            server = stack.enter_context(subprocess.Popen(argv, **keywords))
            stack.callback(server.terminate)
            return server, port

        yield start


@pytest.fixture
def serve(tmp_path):
    """Runs the example in a thread, on a configuration and a role of the test's own."""
    import uvicorn

    example = runpy.run_path(str(EXAMPLE))
    with ExitStack() as stack:

        def start(runtime, **settings):
            starter = example["Server"](tmp_path, {"demo": runtime.replace(name="demo")})
            starter.role = Role("reviewer", settings={"demo": Settings(**settings)})
            app, port = example["application"](starter), free_port()
            server = uvicorn.Server(uvicorn.Config(app, port=port, ws="none", log_level="error"))
            (thread := threading.Thread(target=server.run)).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return port

        yield start


def field(page, name):
    return page.get_by_label(name, exact=True)


def note_of(page, name):
    return page.locator(".field", has=field(page, name)).locator("small")


def start_run(page, prompt, configuration="demo"):
    count = page.locator("article").count()
    page.select_option("#configuration", configuration)
    page.fill("#prompt", prompt)
    page.get_by_role("button", name="Start").click()
    return page.locator(f"article:nth-last-child({count + 1})")


def press(run, name):
    run.get_by_role("button", name=name).click()


def send(run, text, button):
    run.get_by_label("Message").fill(text)
    press(run, button)


def test_a_run_outlives_its_page_and_can_be_steered_answered_and_approved(launch, visit, expect):
    _, port = launch()
    page = visit(port)
    field(page, "demo model").fill("6.1 sol")
    expect(start_run(page, "wait").locator(".log")).to_contain_text("gpt-6.1-sol")
    page.close()

    run = (page := visit(port)).locator("article")
    expect(run.locator(".log")).to_contain_text("waitI am a stand-in")
    expect(run.locator(".settings tr").nth(1)).to_have_text(
        "model6.1 solgpt-6.1-solgpt-6.1-solrole"
    )
    send(run, "go on", "Steer")
    expect(run.locator("h3")).to_have_text("demo: end_turn")

    send(run, "ask", "Send")
    expect(run).to_contain_text("Which branch?")
    page.reload()
    run.get_by_label("Answer").select_option("release")
    press(run, "Answer")
    expect(run.locator(".turns tr")).to_have_count(3)
    send(run, "tool", "Send")
    press(run, "Allow")
    expect(run.locator(".turns tr")).to_have_count(4)
    send(run, "wait", "Send")
    expect(run.locator("h3")).to_have_text("demo: running")
    press(run, "Stop")
    expect(run.locator(".turns tr").last).to_contain_text("cancelled")


def test_ctrl_c_stops_the_server_and_its_agents_while_a_run_is_going(launch, visit, expect):
    server, port = launch(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    page = visit(port)
    expect(start_run(page, "wait").locator(".log")).to_contain_text("stand-in")
    children = psutil.Process(server.pid).children()
    server.send_signal(signal.SIGINT)
    server.wait(10)
    assert children
    assert not any(child.is_running() for child in children)
    expect(page.locator("#notice.error")).to_contain_text("does not answer")


def test_typing_is_never_lost_or_joined(serve, visit, expect):
    port = serve(
        StandIn({"a": ["low", "high"], "b": ["low", "high"]}).runtime(kind="demo"), effort="high"
    )
    page, other = visit(port), visit(port)
    field(page, "demo model").fill("b")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("low", delay=150)
    page.keyboard.press("Enter")
    expect(field(page, "demo effort")).to_have_value("low")
    expect(note_of(page, "demo effort")).to_contain_text("Saved")
    expect(field(other, "demo effort")).to_have_value("low")

    # A second tab that has missed a change must not undo it.
    other.route("**/choices", lambda route: route.abort())
    field(page, "demo effort").fill("high")
    page.reload()
    expect(note_of(page, "demo effort")).to_contain_text("Saved")
    field(other, "demo model").fill("a")
    other.keyboard.press("Enter")
    expect(field(page, "demo model")).to_have_value("a")
    expect(field(page, "demo effort")).to_have_value("high")


def test_a_failed_save_says_so_and_keeps_a_run_from_starting(serve, visit, expect):
    page = visit(serve(StandIn({"a": []}).runtime(kind="demo")))
    page.route("**/save", lambda route: route.fulfill(status=500))
    field(page, "demo model").fill("a")
    start_run(page, "hello")
    expect(note_of(page, "demo model")).to_contain_text("Not saved:")
    expect(page.locator("#notice.error")).to_contain_text("Not started")

    page.unroute("**/save")
    field(page, "demo model").press("Enter")
    expect(start_run(page, "hello").locator("h3")).to_have_text("demo: end_turn")
    expect(page.locator("#notice")).to_have_text("")


def test_a_slow_start_and_reading_offers_show_their_progress(serve, visit, expect):
    slow = ["sh", "-c", 'sleep 2; exec "$@"', "sh", *KINDS["demo"].command]
    page = visit(serve(StandIn({}).runtime(kind="demo").replace(in_process=None, command=slow)))
    page.click("#read")
    expect(page.locator("#notice")).to_have_text("Starting demo…")
    expect(page.locator("#notice:not(.error)")).to_have_text("Read 12 models from demo.")
    page.get_by_label("Pick: demo model").select_option("gpt-5.5")
    expect(page.get_by_label("Pick: demo effort").locator("option")).to_have_count(2 + 4)

    stopped = start_run(page, "hello")
    expect(stopped.locator("h3")).to_have_text("demo: starting")
    press(stopped, "Stop")
    expect(stopped.locator("h3")).to_have_text("demo: cancelled")
    expect(start_run(page, "hello").locator("h3")).to_have_text("demo: end_turn")


def test_on_a_phone_a_typo_and_a_withdrawn_value_are_told_apart(serve, visit, expect, tmp_path):
    odd = ModelOffer(id="odd", name="<b>[1m]", efforts=(EffortOffer(id="low", name="<i>Low"),))
    runtime = StandIn(Offers(kind="demo", models=(odd,)), reply="<b>bold</b>").runtime()
    page = visit(serve(runtime, model=Exact("gone")), viewport={"width": 320, "height": 900})
    expect(start_run(page, "hello").locator(".error")).to_contain_text('offers no model "gone"')
    expect(note := note_of(page, "demo model")).to_have_text("No longer offered")
    field(page, "demo model").fill("od")
    page.keyboard.press("Enter")
    expect(note).to_have_text("Matches no model on offer")
    expect(note).to_be_in_viewport(ratio=1)

    page.get_by_label("Pick: demo model").select_option(label="<b>[1m]")
    expect(start_run(page, "hello").locator(".log")).to_contain_text("<b>bold</b>")
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    assert page.locator("#kinds, #runs").locator("b, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_tools_questions_and_verdicts_stay_on_the_page_in_every_tab(
    launch, visit, expect, tmp_path
):
    page = visit(port := launch()[1])
    field(page, "demo effort").fill("high")
    press(run := start_run(page, "tool"), "Allow")
    for turn, (prompt, button) in enumerate(
        [
            ("tool", "Refuse"),
            ("ask", "Decline"),
            ("ask", "Answer"),
            ("unproven", None),
            ("drift", None),
        ],
        2,
    ):
        expect(run.locator(".turns tr")).to_have_count(turn)
        send(run, prompt, "Send")
        if button == "Answer":
            run.get_by_label("Answer").select_option("release")
        if button:
            press(run, button)
    for tab in (page, visit(port)):
        expect(tab.locator(".tool")).to_have_text(
            ["⚙ Run make allowed, completed", "⚙ Run make refused, failed"]
        )
        expect(tab.locator(".question")).to_have_text(
            ["Which branch? declined", "Which branch? Answer: release"]
        )
        verdicts = ["held"] * 4 + [
            "unproven. The script has",
            "differed. The effort changed from high",
        ]
        expect(tab.locator(".turns td:last-child")).to_contain_text(verdicts)
    page.screenshot(path=tmp_path / "page.png", full_page=True)


@pytest.mark.parametrize("delay", [0, 120])
def test_a_double_click_starts_one_run_and_approves_one_tool(serve, visit, expect, delay):
    tools = [Step.call_tool(title, asks=True) for title in ("Read it", "Delete it")]
    page = visit(serve((stand_in := StandIn({"a": []}, script=[tools])).runtime(kind="demo")))
    for button in ("Start", "Allow"):
        page.get_by_role("button", name=button).dblclick(delay=delay)
    expect(page.locator(".asks")).to_contain_text("Delete it")
    press(page, "Refuse")
    expect(page.locator("article h3")).to_have_text(["demo: end_turn"])
    assert stand_in.answers == [True, False]


def test_an_answer_outside_the_limits_can_be_corrected(serve, visit, expect):
    schema, got = {"properties": {"count": {"type": "integer", "minimum": 1, "maximum": 5}}}, []

    def ask(turn):
        asked = {"mode": "form", "message": "How many?", "requestedSchema": schema}
        got.append((yield turn.request("elicitation/create", **asked))["result"]["content"])

    run = start_run(
        visit(serve(StandIn({"a": []}, script=[[Step(ask)]]).runtime(kind="demo"))), "go"
    )
    expect(run.locator(".asks")).to_contain_text("at least 1, at most 5")
    run.get_by_label("count").fill("9")
    press(run, "Answer")
    expect(run.get_by_role("alert")).to_contain_text("maximum: 5")
    run.get_by_label("count").fill("3")
    press(run, "Answer")
    expect(run.locator("h3")).to_have_text("demo: end_turn")
    assert got == [{"count": 3}]


def test_a_message_that_fails_stays_marked_and_a_failed_start_ran_on_nothing(serve, visit, expect):
    stand_in = StandIn({"a": []}, script=[[Step.fail("rate_limited")], [Step.say("ok")]])
    page = visit(serve(stand_in.runtime(kind="demo"), model="gone"))
    expect((run := start_run(page, "one")).locator("h3")).to_have_text("demo: failed")
    expect(run.locator(".settings tr").nth(1).locator("td").nth(3)).to_have_text("\N{EN DASH}")
    field(page, "demo model").fill("a")
    page.keyboard.press("Enter")
    expect(note_of(page, "demo effort")).to_have_text("Not set. It has no efforts.")
    for turn, text in enumerate(("two", "three"), 2):
        send(run, text, "Send")
        expect(run.locator(".turns tr")).to_have_count(turn)
    expect(run.locator(".said")).to_have_text(
        ["one (not sent)", "two (failed: rate_limited)", "three"]
    )


def test_a_run_past_the_limit_is_queued_and_can_be_stopped(serve, visit, expect):
    page = visit(serve(StandIn({"a": []}).runtime(kind="demo")))
    for _ in range(8):
        page.request.put(f"{page.url}start", data={"configuration": "demo", "text": "wait"})
    expect(page.locator("article h3")).to_have_text(["demo: running"] * 8)
    expect((ninth := start_run(page, "hello")).locator("h3")).to_have_text("demo: queued")
    press(ninth, "Stop")
    expect(ninth.locator(".said")).to_have_text("hello (not sent)")


def test_the_role_outlasts_the_server_and_is_set_by_keyboard_alone(launch, visit, expect):
    server, port = launch()
    (page := visit(port)).evaluate("sessionStorage.setItem('another app', 'x')")
    expect(note_of(page, "demo effort")).to_contain_text("Press Read offers")
    field(page, "demo model").fill("  ")
    page.keyboard.press("Enter")
    expect(note_of(page, "demo model")).to_contain_text("Not saved: The model is only spaces")
    page.click("#read")
    expect(page.get_by_label("Pick: demo model").locator("option")).to_have_count(2 + 12)
    field(page, "demo model").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    second = demo_offers().models[1]
    expect(note_of(page, "demo model")).to_have_text(f"Saved: {second.name}")
    server.terminate(), server.wait(), launch(port)
    expect(page.locator("#notice")).to_have_text("")
    expect(start_run(visit(port), "hello").locator(".log")).to_contain_text(second.id)
    expect(page.locator("article")).to_have_count(1)
    expect(start_run(page, "hello").locator("h3")).to_have_text("demo: end_turn")


@pytest.mark.parametrize(
    ("kind", "model", "wire"),
    [("codex", "6.1 sol", "gpt-6.1-sol"), ("claude-code", "opus", "claude-opus-5-5")],
)
def test_a_real_agent_is_approved_answered_and_steered(
    launch, visit, expect, lab, kind, model, wire
):
    lab.have_the_model_run(kind, "touch made")
    if kind == "codex":  # This model runs its commands from code.
        call = lab.provider.script.pop()
        code = f"await tools.exec_command({json.dumps(call['input'])})"
        lab.provider.script.append({"name": "exec", "input": code})
    lab.provider.script += [ASKS[kind], {"stall": 4}]
    page = visit(launch(env=lab.environment(kind), cwd=lab.cwd)[1])
    field(page, f"{kind} model").fill(model)
    field(page, f"{kind} effort").fill("high")
    press(run := start_run(page, "ping", kind), "Allow")
    run.locator(".asks input").last.fill("marzipan")
    press(run, "Answer")
    send(run, "and nougat", "Steer")
    expect(run.locator("h3")).to_have_text(f"{kind}: end_turn")
    assert ((lab.cwd / "made").exists(), set(lab.turns())) == (True, {(wire, "high")})
    expect(run.locator(".tool", has_text="touch made")).to_contain_text("allowed, completed")
    expect(run.locator(".question")).to_contain_text("marzipan")
    expect(run.locator(".turns td").last).to_have_text("held")
    assert ("marzipan" in lab.last_request(), "nougat" in lab.last_request()) == (True, True)


def test_a_real_agents_wish_for_sign_in_is_shown_as_an_error(launch, visit, expect, lab):
    lab.write(".codex/config.toml", "check_for_update_on_startup = false")
    page = visit(launch(env=lab.environment("codex"), cwd=lab.cwd)[1])
    expect(start_run(page, "ping", "codex").locator(".error")).to_contain_text("needs sign-in")
