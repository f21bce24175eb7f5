import pytest

from acp_session.values.secrets import Secrets


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", "sk-123456", "sk-123456"),
        ("MY_PASSWORD", 'a"b\\c', 'a\\"b\\\\c'),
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
        "KEYBOARD": "qwerty",
    }
    secrets.learn_variables(variables)
    text = " ".join(variables.values()) + " http://localhost:8000/a@b"
    assert secrets.mask(text) == text
