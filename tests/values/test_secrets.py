import pytest

from acp_session import McpServer
from acp_session.values.secrets import Secrets


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", "sk-123456", "sk-123456"),
        ("MY_PASSWORD", 'a"b\\c', 'a\\"b\\\\c'),
        ("MYSQL_PWD", "hunter2", "hunter2"),
        ("CI_JOB_JWT", "eyJhbGci.x.y", "eyJhbGci.x.y"),
        ("REMOTE", "https://ghp0123456789@host/repo", "ghp0123456789"),
        ("BLOB", "https://host/c?sv=1&sig=AbCd%2Fef", "AbCd%2Fef"),
        ("DATABASE_URL", "postgresql://me:pa/ss0rd@db/x", "pa/ss0rd"),
        ("REMOTE", "https://ghp0123456789:x-oauth-basic@host", "ghp0123456789"),
        ("REMOTE", "https://ghp0123456789:@host", "ghp0123456789"),
        ("DATABASE_URL", "postgresql://me:/ss0rd@db/x", "/ss0rd"),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("DATABASE_URL", "postgresql://me:p%40ssw0rd@db/x", "p@ssw0rd"),
        ("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Bearer abc123", "abc123"),
        ("OPENCODE_CONFIG_CONTENT", '{"options": {"apiKey": "sk-inside"}}', "sk-inside"),
    ],
)
def test_a_secret_in_a_variable_is_masked_on_its_own(name, value, secret):
    secrets = Secrets()
    secrets.learn_variables({name: value})
    assert secrets.mask(f"it is {secret}.") == "it is [masked]."


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", "s3cret"],
        ["--token=s3cret"],
        ["-e", "MY_KEY=s3cret"],
        ["https://h/?a=1&key=s3cret"],
    ],
)
def test_a_secret_in_a_command_is_masked(arguments):
    secrets = Secrets()
    secrets.learn_arguments(["agent", *arguments, "--acp", "stdio"])
    assert secrets.mask("s3cret --acp stdio") == "[masked] --acp stdio"


def test_ordinary_values_are_left_alone():
    secrets = Secrets()
    variables = {
        "MAX_TOKENS": "10000",
        "USE_TOKEN": "true",
        "HOME": "/home/me",
        "PWD": "/home/me/work",
        "REMOTE": "ssh://git@host/a http://[::1]:80/a@b",
        "KEYBOARD": "qwerty",
    }
    secrets.learn_variables(variables)
    text = " ".join(variables.values()) + " http://localhost:8000/a@b"
    assert secrets.mask(text) == text


@pytest.mark.parametrize(
    ("given", "text", "is_secret"),
    [
        ({"command": "db", "args": ["-p", "hunter"]}, "hunter", True),
        ({"command": "db", "args": ["-p", "5432"]}, "5432", False),
        ({"command": "db", "env": {"DB": "hunter2pass"}}, "hunter2pass", True),
        ({"url": "https://host/mcp/9f8e7d6c5b4a/sse"}, "9f8e7d6c5b4a", True),
        ({"command": "m", "env": {"NODE_ENV": "production"}}, "production", False),
        (
            {"command": "m", "env": {"MODEL": "claude-opus-4-5-20251101"}},
            "claude-opus-4-5-20251101",
            False,
        ),
        ({"command": "m", "args": ["/tmp/tmpab12cd34"]}, "/tmp/tmpab12cd34", False),
        (
            {"url": "https://host/", "headers": {"Accept": "application/json"}},
            "application/json",
            False,
        ),
    ],
)
def test_only_a_servers_secrets_are_masked_in_the_agents_text(given, text, is_secret):
    secrets = Secrets()
    secrets.learn_server(McpServer(name="m", **given))
    assert secrets.mask(text) == ("[masked]" if is_secret else text)


def test_the_secrets_of_closed_sessions_do_not_pile_up():
    agents = Secrets()
    Secrets(agents).learn_variables({"KEY": "still-open"})
    for number in range(100):
        (closed := Secrets(agents)).learn_variables(
            {"KEY": f"key-{number}-", "TOKEN": "still-open"}
        )
        closed.retire()
    assert agents.mask("key-0- key-99- still-open") == "key-0- [masked] [masked]"


def test_the_words_around_a_credential_are_not_secrets():
    secrets = Secrets()
    secrets.learn_arguments(["--header", "Authorization: token abcdef"])
    secrets.learn_json({"note": "Use basic text output"})
    assert secrets.mask("text of a tokenizer, abcdef") == "text of a tokenizer, [masked]"
