import pytest

from acp_session import Kind, open_session

pytestmark = pytest.mark.anyio
AWS = {"AWS_REGION": "eu-central-1", "AWS_PROFILE": "work", "AWS_SECRET_ACCESS_KEY": "s3cret"}


@pytest.mark.parametrize(
    ("kind", "host", "given", "dropped"),
    [
        ("claude", AWS | {"CLAUDE_CODE_USE_BEDROCK": "1"}, {}, ""),
        ("claude", AWS | {"CLAUDE_CODE_USE_BEDROCK": "0"}, {}, "AWS_PROFILE AWS_SECRET_ACCESS_KEY"),
        ("claude", AWS, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "AWS_PROFILE AWS_SECRET_ACCESS_KEY"),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_APPLICATION_CREDENTIALS": "/k"}, {}, ""),
        ("claude", {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "k"}, {}, ""),
        ("claude", {"CLAUDE_CODE_CLIENT_CERT": "/c", "CLAUDE_CODE_CLIENT_KEY": "/key"}, {}, ""),
        ("claude", {"DISABLE_TELEMETRY": "1", "ANTHROPIC_MODEL": "m"}, {}, "ANTHROPIC_MODEL"),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_DEFAULT_OPUS_MODEL": "m"}, {}, ""),
        ("claude", {"IS_SANDBOX": "yes"}, {}, "IS_SANDBOX"),
        ("claude", {"IS_SANDBOX": "1", "VOLTA_HOME": "/v", "GIT_AUTHOR_NAME": "A B"}, {}, ""),
        ("opencode", {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "http://localhost"}, {}, ""),
        ("opencode", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://localhost"}, {}, ""),
        ("codex", {"AZURE_OPENAI_API_KEY": "k", "OTHER": "AZURE_OPENAI_=x"}, {}, "OTHER"),
    ],
)
async def test_a_variable_travels_with_those_that_give_it_meaning(
    agent, monkeypatch, kind, host, given, dropped
):
    for name, value in host.items():
        monkeypatch.setenv(name, value)
    async with open_session(agent.runtime(kind=kind, env=given)):
        [environment] = agent.noted("environment")
    assert [name for name in host if environment.get(name) != host[name]] == dropped.split()


async def test_a_kind_sets_variables_and_its_configuration_has_the_last_word(agent):
    kind = Kind(name="mine", env={"A": "kind", "B": "kind"})
    async with open_session(agent.runtime(kind=kind, env={"B": "configuration"})):
        [environment] = agent.noted("environment")
    assert (environment["A"], environment["B"], kind in {kind}) == ("kind", "configuration", True)


async def test_the_hosts_endpoint_is_not_forced_on_a_command_that_may_hide_a_launcher(
    agent, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://localhost:1")
    for env in ({}, {"ANTHROPIC_BASE_URL": "http://localhost:2"}):
        async with open_session(agent.runtime(kind="claude", env=env)):
            sent = agent.params("session/new")[-1]["_meta"]["claudeCode"]["options"]["settings"]
        assert sent["env"].get("ANTHROPIC_BASE_URL") == env.get("ANTHROPIC_BASE_URL")


@pytest.mark.parametrize("url", ["https://me:s3cret-word@gateway", "https://gateway/s3cret-word"])
async def test_an_endpoint_with_a_secret_stays_out_of_settings_that_reach_an_argv(agent, url):
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "s3cret-word"}
    async with open_session(agent.runtime(kind="claude", env=env)):
        assert "s3cret-word" not in str(agent.params("session/new"))
    assert agent.noted("environment")[0]["ANTHROPIC_BASE_URL"] == url
