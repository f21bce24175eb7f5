"""What each recorded fixture does. The same code records it and replays it."""

from dataclasses import dataclass, field
from pathlib import Path

from acp_session import AcpSessionError, allow_all, open_session
from acp_session.protocol import ToolCall

RECORDED = Path(__file__).parents[2] / "fixtures/recorded"
RELEASES = RECORDED.with_name("released")
RELEASED = RELEASES / "0.1.0"


@dataclass
class Scenario:
    """`does` is what the model does: `reply`, `touch` a file, `stall`, or get a 400 (`refuse`)."""

    kind: str
    name: str
    asks: dict = field(default_factory=dict)
    does: str = "reply"
    prompt: str = "ping"
    resumes: str | None = None

    @property
    def id(self):
        return f"{self.kind}/{self.name}"

    @property
    def path(self):
        return RECORDED / f"{self.id}.jsonl"

    async def play(self, runtime, before_cancel=None, **keywords):
        """The session's record, and its reply or error."""
        try:
            async with (
                open_session(runtime, **self.asks, **keywords) as session,
                session.stream(self.prompt) as turn,
            ):
                if self.does == "stall":
                    if before_cancel:
                        await before_cancel()
                    await session.cancel()
                updates = [update async for update in turn]
        except AcpSessionError as error:
            return Outcome(error=error, record=getattr(error, "record", None))
        tools = [update for update in updates if isinstance(update, ToolCall)]
        return Outcome(reply=turn.reply, record=session.record, tools=tools)


@dataclass
class Outcome:
    record: object = None
    reply: object = None
    error: object = None
    tools: list = field(default_factory=list)


def _for_each_kind(kind, good, asking):
    yield Scenario(kind, "good-run", good)
    yield Scenario(kind, "model-not-offered", {"model": "nope-9"})
    yield Scenario(kind, "permission-allowed", asking | {"permissions": allow_all}, "touch")
    yield Scenario(kind, "permission-refused", asking, "touch")
    yield Scenario(kind, "cancel", good, "stall")
    yield Scenario(kind, "provider-refuses", good, "refuse")
    yield Scenario(kind, "resumed", resumes="good-run")


SCENARIOS = {
    scenario.id: scenario
    for scenario in (
        *_for_each_kind(
            "codex",
            {"model": "6.1 sol", "effort": "high", "mode": "read-only"},
            {"model": "gpt-5.5", "mode": "read-only"},
        ),
        *_for_each_kind(
            "claude-code", {"model": "opus", "effort": "high", "mode": "plan"}, {"mode": "default"}
        ),
        *_for_each_kind("gemini", {"model": "2.5-pro"}, {"model": "2.5-pro"}),
        *_for_each_kind("opencode", {"model": "gpt-5.5", "effort": "high"}, {}),
        Scenario("codex", "effort-not-offered", {"model": "gpt-5.5", "effort": "ultra"}),
        Scenario("claude-code", "effort-not-offered", {"model": "opus", "effort": "ultra"}),
        Scenario("opencode", "effort-not-offered", {"model": "gpt-5.5", "effort": "max"}),
        Scenario("opencode", "model-without-efforts", {"model": "gpt-4.1", "effort": "high"}),
        Scenario("claude-code", "drift", {"model": "opus"}, prompt="/model haiku"),
    )
}
