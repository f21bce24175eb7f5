import pytest

from acp_session import ConfigurationError, Exact
from acp_session.cli.config_file import ConfigFile

TEXT = """\
[configurations.sandbox]
kind = "claude"
command = ["docker", "run", "-i", "agents"]
effort = "medium"

[roles.reviewer.settings]
codex = { model = { id = "gpt-6.1-sol" }, effort = "high" }

[roles.old]
kind = "codex"
model = "gpt-5.5"
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "my.toml").write_bytes(text.encode(encoding))
    return ConfigFile.load(tmp_path / "my.toml")


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    file = load(tmp_path, TEXT.replace("\n", "\r\n"), "utf-8-sig")
    assert file == load(tmp_path, TEXT)
    assert (file.configurations["sandbox"].kind, file.roles["old"].requires_kind) == (
        "claude-code",
        "codex",
    )
    assert file.roles["reviewer"].settings["codex"].model == Exact("gpt-6.1-sol")


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ('effort = "medium"', 'efort = "medium"', "configurations.sandbox.efort: unknown key"),
        ('"claude"', '"cladue"', 'configurations.sandbox.kind: unknown kind "cladue"'),
        ("codex = {", "codx = {", 'roles.reviewer.settings.codx: unknown kind "codx"'),
        ('effort = "high"', 'efort = "high"', "roles.reviewer.settings.codex.efort: unknown key"),
        (
            '["docker", "run", "-i", "agents"]',
            '"docker run"',
            "configurations.sandbox.command: give a list",
        ),
        (
            "[roles.old]",
            "[configurations.empty]\n[roles.old]",
            "configurations.empty: give it a kind",
        ),
        ("[roles.old]", '[roles.old]\nname = "new"', "roles.old.name: the table's key"),
        ("[configurations.", "[configuration.", "configuration: unknown key"),
        ('"gpt-5.5"', "5.5", "roles.old.settings.codex.model: Input should be a valid string"),
        ('"medium"', "\u201cmedium\u201d", "not valid TOML: .*line 4"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, right, wrong, words):
    with pytest.raises(ConfigurationError, match=f"my.toml: {words}"):
        load(tmp_path, TEXT.replace(right, wrong))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(ConfigurationError, match="Save it as UTF-8"):
        load(tmp_path, TEXT, "utf-16")


def test_no_file_is_picked_up_from_the_working_directory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "acp-session").mkdir()
    for name in ("config.toml", "acp-session.toml", "acp-session/config.toml"):
        (tmp_path / name).write_text(TEXT)
    assert cli("offers", "sandbox").exit_code == 2
    assert cli("offers", "sandbox", "--config", "config.toml").exit_code == 0
