import json

from acp_session import __version__
from acp_session.kind_names import KIND_NAMES


def test_offers_are_learned_from_a_failed_start_and_listed_without_an_agent(cli, configure, agent):
    configure(agent)
    assert "Nothing is known" in cli("offers", "scripted").stderr
    cli("check", "scripted", "-m", "plain", "-e", "high")
    assert cli("offers", "scripted").stdout.splitlines() == [
        "model  name   efforts",
        "small  Small  low, medium",
        "large  Large  (not seen yet)",
        "plain  Plain  (none)",
    ]
    assert len(agent.noted("pid")) == 1
    assert "low, medium, high, xhigh" in cli("offers", "scripted", "--refresh").stdout
    assert len(json.loads(cli("offers", "scripted", "--json").stdout)["offers"]["models"]) == 3
    assert cli("offers", "scripted", "--scope", "another").stdout == ""


def test_a_replaced_command_teaches_no_configuration(cli, agent):
    assert "large" in cli("offers", "codex", "--command", agent.command, "--refresh").stdout
    cli("check", "codex", "--command", agent.command)
    assert cli("offers", "codex").stdout == ""


def test_sessions_are_listed_newest_first_and_shown_by_id(cli, configure, agent):
    configure(agent)
    ids = [
        json.loads(cli("check", "scripted", "-m", m, "--json").stdout)["record"]["id"]
        for m in ("small", "large")
    ]
    assert [line.split()[0] for line in cli("sessions").stdout.splitlines()] == ["id", *ids[::-1]]
    assert (
        json.loads(cli("sessions", ids[0], "--json").stdout)["record"]["model"]["passed"] == "small"
    )
    assert "large" in cli("sessions", ids[1]).stdout


def test_a_file_that_is_no_store_exits_2(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    result = cli("sessions", "--store", tmp_path / "notes")
    assert (result.exit_code, "not a database" in result.stderr) == (2, True)


def test_completion_offers_runtimes_and_what_was_learned(cli, configure, scripted):
    def complete(line):
        words = f"acp-session {line}"
        env = {
            "_ACP_SESSION_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        return [entry.removeprefix("plain,") for entry in cli(env=env).stdout.split()]

    configure(scripted(efforts={"small": ["low"], "smart": ["high", "max"], "sm;$(reboot)": []}))
    cli("offers", "scripted", "--refresh")
    assert complete("run s") == ["scripted"]
    assert complete("run ") == [*KIND_NAMES, "scripted"]
    assert (
        complete("run scripted -m sm") == complete("check scripted --model ") == ["small", "smart"]
    )
    assert complete("run scripted -m smar -e ") == ["high", "max"]
    assert complete("run nothing -m ") == []


def test_help_has_examples_and_fits_80_columns(cli):
    assert cli("--version").stdout == f"acp-session, version {__version__}\n"
    assert all(kind in cli("--help").stdout.replace("-\n  ", "-") for kind in KIND_NAMES)
    for command in ([], ["run"], ["check"], ["offers"], ["sessions"], ["replay"]):
        text = cli(*command, "--help").stdout
        assert ("Examples:" in text, max(map(len, text.splitlines())) <= 80) == (True, True)


def test_sessions_are_found_by_label_and_their_turns_fit_80_columns(cli, configure, scripted):
    model = "a-vendor-with-a-long-name/" + "family-" * 8 + "large"
    configure(scripted(efforts={model: ["high"]}))
    ran = cli("run", "scripted", "one", "--label", "run=4=2", "--json")
    id = json.loads(ran.stdout)["record"]["id"]
    cli("run", "--resume", id, "two")
    cli("check", "scripted", "-m", "nope", "--label", "run=7")
    assert len(cli("sessions", "--label", "run=4=2").stdout.splitlines()) == 3
    assert "failed: not_offered" in cli("sessions", "--label", "run=7").stdout
    assert cli("sessions", "--label", "run").exit_code == 2
    turns = cli("sessions", id).stdout.partition("\n\n")[2].splitlines()
    assert [line.split()[0] for line in turns] == ["#", "1", "2"]
    assert (max(map(len, turns)) <= 80, "large  high" in turns[1]) == (True, True)
    assert len(json.loads(cli("sessions", id, "--json").stdout)["turns"]) == 2


def test_a_command_that_only_reads_makes_no_file(cli, tmp_path):
    for command in (["sessions"], ["sessions", "id"], ["offers", "codex"]):
        cli(*command)
    assert not (tmp_path / "data").exists()
