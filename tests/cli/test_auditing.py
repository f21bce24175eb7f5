import json

import pytest


@pytest.fixture
def audited(cli, tmp_path):
    (config := tmp_path / "c.toml").write_text('[roles."\\u001b[2J[bold]\'"]')
    asked = ("-m", "5.5", "-e", "high", "--config", config)
    cli("run", "demo", "hello", *asked, "--label", "run=%")
    cli("run", "demo", "unproven", *asked, "--label", "run=%")
    cli("run", "demo", "drift", *asked, "--role", "\x1b[2J[bold]'")
    return lambda *arguments: cli("audit", *arguments)


def test_an_audit_counts_by_role_and_exits_1_if_a_turn_differed(audited):
    whole = audited("--since", "7d")
    assert [line.split()[:7] for line in whole.stdout.splitlines()] == [
        ["role", "model", "effort", "turns", "held", "differed", "unproven"],
        ["[bold]'", "gpt-5.5", "high", "1", "0", "1", "0"],
        ["-", "gpt-5.5", "high", "2", "1", "0", "1"],
    ]
    assert (whole.exit_code, audited("--label", "run=%").exit_code) == (1, 0)
    [row] = json.loads(audited("--role", "\x1b[2J[bold]'", "--json").stdout)["summary"]
    assert (row["turns"], row["differed"]) == (1, 1)
    assert "No turns" in audited("--since", "2999-01-01").stderr


def test_the_turns_that_did_not_hold_are_listed_with_why(audited):
    turns = json.loads(audited("--turns", "--json").stdout)["turns"]
    assert [turn["verdict"] for turn in turns] == ["differed", "unproven"]
    for line, turn in zip(audited("--turns").stdout.splitlines()[1:], turns, strict=True):
        assert line.startswith(turn["record_id"]) and line.endswith(turn["why"])


@pytest.mark.parametrize("since", ["24h", " 7d", "2027-01-31", "2027-01-31 09:00Z", "09:00"])
def test_since_takes_a_span_a_date_or_a_time(cli, since):
    assert cli("audit", "--since", since).exit_code == 0


@pytest.mark.parametrize("since", ["", "7", "-7d", "a week", "2027-13-01", "9" * 30 + "d", "25:00"])
def test_any_other_since_exits_2_with_an_example(cli, since):
    result = cli("audit", "--since", since)
    assert (result.exit_code, "7d" in result.stderr) == (2, True)


def test_a_store_that_was_named_and_is_not_there_does_not_pass_the_audit(cli, tmp_path):
    result = cli("audit", "--store", tmp_path / "typo.db")
    assert (result.exit_code, "typo.db" in result.stderr) == (2, True)
