import pytest

from acp_session import SqliteStore, allow_all

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [("codex", "gpt-6.1-sol", "gpt-6-sol"), ("claude-code", "opus", "sonnet")],
)
async def test_three_turns_list_with_their_own_settings_usage_and_cost(
    stage, tmp_path, kind, first, second
):
    async with SqliteStore(tmp_path / "db") as store:
        async with stage.open(kind, "turns", model=first, effort="high", store=store) as session:
            await session.prompt("one")
            await session.configure(model=second)
            await session.prompt("two")
        async with stage.open(kind, "turns", resume=session.record.id, store=store) as resumed:
            await resumed.prompt("three")
        turns = await store.list_turns(session.record.id)
    ran = [(t.number, t.model.effective, t.effort.effective, t.usage.total_tokens) for t in turns]
    assert ran == [(1, first, "high", 6), (2, second, "high", 6), (3, second, "high", 6)]
    costs = [turn.cost and turn.cost.amount for turn in turns]
    if kind == "codex":
        assert costs == [None] * 3
    else:
        # A turn also pays for the session's title, if that request ends in time.
        extras = [round(cost * 1e5) - own for cost, own in zip(costs, (4, 2, 2), strict=True)]
        assert sorted(extras) in ([0, 0, 0], [0, 0, 2])


@pytest.mark.unrecorded
@pytest.mark.parametrize("kind", ["codex", "claude-code", "gemini", "opencode"])
async def test_a_turns_usage_is_whole_or_absent(stage, kind):
    stage.lab.have_the_model_run(kind, "echo hi", asking=False)
    model = {"codex": "gpt-5.5", "gemini": "gemini-2.5-pro", "opencode": "gpt-5.5"}.get(kind)
    async with stage.open(kind, "usage", model=model, permissions=allow_all) as session:
        await session.prompt("ping")
    usage = session.record.last_turn.usage
    assert len(stage.lab.turns()) == 2
    assert (usage and usage.total_tokens) == (None if kind == "opencode" else 12)
