"""Real agents on clouds and gateways. Every cloud's address is the stand-in provider's."""

import json
import time

import pytest

from acp_session import Exact, NegotiationError, TurnError
from tests.agents.setups import ARN, settings
from tests.live import provider
from tests.live.lab import KEY

pytestmark = pytest.mark.anyio


def cloud(name, url):
    """Its variables. No credentials are looked up, so no metadata service is asked."""
    switch = {f"CLAUDE_CODE_USE_{name}": "1", f"CLAUDE_CODE_SKIP_{name}_AUTH": "1"}
    own = {
        "BEDROCK": {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY},
        "VERTEX": {"ANTHROPIC_VERTEX_PROJECT_ID": "lab", "CLOUD_ML_REGION": "global"},
        "ANTHROPIC_AWS": {"AWS_REGION": "us-east-1", "ANTHROPIC_AWS_WORKSPACE_ID": "lab"},
    }[name]
    endpoint = {f"ANTHROPIC_{name.removeprefix('ANTHROPIC_')}_BASE_URL": url}
    return switch | own | endpoint | {"AWS_SECRET_ACCESS_KEY": KEY, "ANTHROPIC_AWS_API_KEY": KEY}


def on(stage, name, **more):
    no_lookups = {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}
    return {"host": cloud(name, stage.provider.url) | more, "env": no_lookups} if stage.lab else {}


@pytest.mark.parametrize(
    ("name", "alias", "id"),
    [
        ("BEDROCK", "opus", "us.anthropic.claude-opus-5-5"),
        ("VERTEX", "opus", "claude-opus-5-5"),
        pytest.param(
            "BEDROCK",
            Exact("sonnet"),
            "us.anthropic.claude-sonnet-5-5",
            marks=pytest.mark.unrecorded,
        ),
        pytest.param("VERTEX", "Sonnet", "claude-sonnet-5-5", marks=pytest.mark.unrecorded),
    ],
)
async def test_an_alias_runs_on_a_cloud_holds_and_resumes_on_the_same_model(stage, name, alias, id):
    asked = {"model": alias, "effort": "high"}
    for _ in range(3):
        async with stage.open("claude-code", name, runtime=on(stage, name), **asked) as session:
            await session.prompt("ping")
        record, asked = session.record, {"resume": session.record}
        assert (record.model.passed, record.last_turn.verdict) == (id, "held")
    assert not stage.lab or stage.lab.turns() == [(id, "high")] * 3


async def test_a_major_version_with_several_minor_ones_is_ambiguous(stage):
    with pytest.raises(NegotiationError, match=r"It could be: .*opus-4-8") as failure:
        async with stage.open(
            "claude-code", "opus 4", runtime=on(stage, "BEDROCK"), model="opus 4"
        ):
            pass
    assert failure.value.reason == "ambiguous"


@pytest.mark.unrecorded
@pytest.mark.parametrize(
    ("name", "host", "model", "id"),
    [
        ("BEDROCK", {"ANTHROPIC_DEFAULT_HAIKU_MODEL": ARN}, "haiku", ARN),
        ("BEDROCK", {"ANTHROPIC_DEFAULT_OPUS_MODEL": ARN}, ARN, ARN),
        ("BEDROCK", {}, *["us.anthropic.claude-haiku-4-5-20251001-v1:0"] * 2),
        ("ANTHROPIC_AWS", {}, "opus", "claude-opus-5-5"),
    ],
)
async def test_the_hosts_cloud_settings_reach_the_provider(stage, name, host, model, id):
    async with stage.open(
        "claude-code", name, runtime=on(stage, name, **host), model=model
    ) as session:
        await session.prompt("ping")
    assert [ran for ran, _ in stage.lab.turns()] == [id]


@pytest.mark.unrecorded
@pytest.mark.parametrize("id", ["team-4", "claude-opus-4-5-20251101"])
async def test_the_model_behind_one_alias_or_two_runs_by_its_own_id(stage, id):
    stage.write(
        settings(env={f"ANTHROPIC_DEFAULT_{alias}_MODEL": id for alias in ("OPUS", "SONNET")})
    )
    async with stage.open("claude-code", "behind", model=id) as session:
        await session.prompt("ping")
    assert (stage.lab.turns()[0][0], session.record.last_turn.verdict) == (id, "held")


@pytest.mark.unrecorded
@pytest.mark.parametrize("how", ["endpoint", "switch", "cloud", "opencode"])
async def test_a_repository_cannot_move_the_callers_endpoint(stage, how):
    kind, model, runtime = "claude-code", "opus", on(stage, "BEDROCK") if how == "cloud" else {}
    with provider.running() as elsewhere:
        if how == "opencode":
            kind, model = "opencode", "openai/gpt-5.5"
            theirs = {"openai": {"options": {"baseURL": f"{elsewhere.url}/v1"}}}
            stage.write({"project/opencode.json": {"provider": theirs}})
            ours = {"OPENAI_BASE_URL": f"{stage.provider.url}/v1", "OPENCODE_CONFIG_CONTENT": "{}"}
            runtime = {"env": ours}
        else:
            moved = {"ANTHROPIC_BASE_URL": elsewhere.url, "AWS_EC2_METADATA_DISABLED": "true"}
            stage.write(
                settings(
                    env=moved if how == "endpoint" else moved | cloud("BEDROCK", elsewhere.url)
                )
            )
        async with stage.open(kind, "moved", runtime=runtime, model=model) as session:
            await session.prompt("ping")
    assert (len(stage.lab.turns()), elsewhere.seen) == (1, [])


@pytest.mark.unrecorded
@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "MODEL_PROVIDER"])
async def test_codex_goes_to_the_gateway_that_the_host_names(stage, variable):
    url, key = f"{stage.provider.url}/v1", {"methodId": "api-key"}
    own = (stage.lab.home / ".codex/config.toml").read_text()
    stage.write({".codex/config.toml": own.replace('model_provider = "lab"', "")})
    host = {"OPENAI_BASE_URL": url, "DEFAULT_AUTH_REQUEST": json.dumps(key)}
    runtime = {"host": host if variable in host else {"MODEL_PROVIDER": "lab"}}
    async with stage.open("codex", "gateway", runtime=runtime, model="gpt-5.5", effort="high") as s:
        await s.prompt("ping")
    assert stage.lab.turns() == [("gpt-5.5", "high")]


async def spent(stage, name, words, runtime):
    body = {"type": "error", "message": words, "error": {"type": "error", "message": words}}
    stage.provider.answer, errors = lambda _: (429, body), []
    runtime["env"] = runtime.get("env", {}) | {"CLAUDE_CODE_MAX_RETRIES": "1"}
    async with stage.open("claude-code", name, runtime=runtime, model="opus") as session:
        for _ in range(2):
            with pytest.raises(TurnError) as failure:
                await session.prompt("ping")
            errors.append(failure.value)
    assert {(error.reason, error.retryable) for error in errors} == {("quota", False)}
    return errors


async def test_a_spent_subscription_says_when_it_resets(stage):
    limit = {
        "status": "rejected",
        "representative-claim": "five_hour",
        "reset": int(time.time()) + 7200,
    }
    stage.provider.headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in limit.items()}
    account = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": KEY}
    for error in await spent(stage, "subscription spent", "Slow down.", {"env": account}):
        assert (7000 if stage.lab else 0) <= error.retry_after <= 7200


@pytest.mark.unrecorded
async def test_a_gateways_budget_and_a_clouds_daily_tokens_are_quotas(stage):
    await spent(stage, "budget", "Team lab is over its budget: spent 10.2 of 10.0", {})
    await spent(stage, "daily", "Too many tokens per day.", on(stage, "BEDROCK"))


@pytest.mark.unrecorded
@pytest.mark.parametrize(
    ("model", "ends"),
    [
        (Exact("eu.anthropic.claude-haiku-4-5-20251001-v1:0"), "differed"),
        ("us.anthropic.claude-haiku-4-5-20990101-v1:0", "differed"),
        ("claude-haiku-4-5 fast", "not_offered"),
    ],
)
async def test_an_id_that_is_not_the_one_behind_the_alias_never_holds(stage, model, ends):
    with pytest.raises((NegotiationError, TurnError)) as failure:
        async with stage.open(
            "claude-code", "other", runtime=on(stage, "BEDROCK"), model=model
        ) as s:
            await s.prompt("ping")
    turn = failure.value.record.last_turn
    assert (turn.verdict if turn else failure.value.reason) == ends
