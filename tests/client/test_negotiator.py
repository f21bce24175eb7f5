import pytest

from acp_session import Exact, NegotiationError, Role, Settings, open_session
from tests.support import misbehaving as agents

pytestmark = pytest.mark.anyio


async def refusal(agent, **asked):
    with pytest.raises(NegotiationError) as failure:
        await agent.run(**asked)
    assert "session/prompt" not in agent.methods
    return failure.value


async def test_the_model_is_set_first_and_the_mode_last(agent):
    record = await agent.record(
        mode="Plan", options={"fast": True}, effort="xhi", model="acme/LARGE"
    )
    assert agent.sets == [("model", "large"), ("effort", "xhigh"), ("fast", True), ("mode", "plan")]
    assert record.effort.model_dump() == {
        "requested": "xhi",
        "source": "call",
        "passed": "xhigh",
        "matched_by": "part",
        "effective": "xhigh",
        "evidence": "reported",
        "option_id": "effort",
        "name": "Xhigh",
    }
    assert (record.options, record.agent_name, record.changes) == ({"fast": True}, "scripted", ())


async def test_what_was_not_asked_for_is_left_alone(agent):
    record = await agent.record()
    assert agent.sets == []
    assert (record.model.source, record.model.passed, record.model.effective) == (
        "runtime_default",
        None,
        "small",
    )


async def test_a_pin_is_sent_even_if_it_seems_current_and_never_changes_the_mode(agent):
    await agent.run(model="small")
    assert agent.sets == [("model", "small")]


async def test_effort_is_matched_against_the_model_just_set(scripted):
    agent = scripted(efforts={"large": ["low", "xhigh"], "small": ["low", "medium"]})
    role = Role("reviewer", settings={"scripted": Settings(model="small", effort="xhigh")})
    error = await refusal(agent, role=role)
    assert str(error) == (
        'scripted offers no effort "xhigh" on small (asked for by role "reviewer"). '
        "It offers: low, medium."
    )
    assert (error.reason, error.setting, error.source, error.offered) == (
        "not_offered",
        "effort",
        "role",
        ("low", "medium"),
    )
    assert (error.record.model.passed, error.record.effort.passed) == ("small", None)


@pytest.mark.parametrize(
    ("behaviour", "asked", "reason", "words"),
    [
        (
            agents.Scripted,
            {"model": "plain", "effort": "low"},
            "no_option",
            "no effort option on plain",
        ),
        (agents.Scripted, {"model": Exact("Large")}, "not_offered", "small, large, plain"),
        (agents.Scripted, {"model": "large[high]"}, "not_offered", "pass the effort on its own"),
        (agents.Scripted, {"mode": "pla"}, "not_offered", "ask, plan, free"),
        (agents.Scripted, {"options": {"fast": "yes"}}, "not_offered", "true, false"),
        (agents.Scripted, {"options": {"slow": True}}, "no_option", "model, effort, mode, fast"),
        (
            agents.Uncategorized,
            {"options": {"thinking": "low"}},
            "refused",
            "Pass it as the effort",
        ),
        (
            agents.StaysPut,
            {"model": "large", "effort": "high"},
            "not_applied",
            '"large" (asked for by the call), but reports "small"',
        ),
        (
            agents.SwitchesModelWithEffort,
            {"model": "large", "effort": "low"},
            "not_applied",
            'reports "small"',
        ),
        (agents.RefusesWhatItOffers, {"model": "large"}, "refused", "not in your plan"),
        (agents.HasNoOptions, {"model": "large"}, "no_option", "no model option"),
        (agents.HasOnlyOldLists, {"effort": "low"}, "no_option", "no effort option"),
    ],
)
async def test_a_failure_says_why_and_sends_no_prompt(scripted, behaviour, asked, reason, words):
    error = await refusal(scripted(behaviour), **asked)
    assert error.reason == reason
    assert words in str(error)


async def test_an_ambiguous_request_names_its_candidates(scripted):
    agent = scripted(efforts={"sol-1": [], "sol-2": [], "luna": []})
    error = await refusal(agent, model="sol")
    assert (error.reason, error.candidates, agent.sets) == ("ambiguous", ("sol-1", "sol-2"), [])


async def test_groups_are_flattened_and_odd_options_ignored(scripted):
    async with scripted(agents.Untidy).open(model="larg", effort="high") as session:
        assert [model.id for model in session.offers.models] == ["small", "large", "plain"]
        assert session.record.effort.effective == "high"


@pytest.mark.parametrize("backwards", [False, True])
async def test_the_right_one_of_two_options_is_set(scripted, backwards):
    agent = scripted(agents.TwoOfEach, backwards=backwards)
    await agent.run(model="large", effort="high")
    assert agent.sets == [("model", "large"), ("effort", "high")]


async def test_without_categories_the_well_known_ids_are_used(scripted):
    agent = scripted(agents.Uncategorized)
    await agent.run(model="large", effort="high")
    assert agent.sets == [("model", "large"), ("thinking", "high")]


async def test_without_categories_or_known_ids_the_options_seen_are_listed(scripted):
    error = await refusal(scripted(agents.Uncategorized, names={"effort": "depth"}), effort="low")
    assert "Its options: model, mode, depth, fast." in str(error)


async def test_options_that_follow_the_answer_are_waited_for(scripted):
    record = await scripted(agents.ReportsLater).record(model="large", effort="xhigh")
    assert (record.effort.effective, record.effort.evidence) == ("xhigh", "reported")


async def test_a_set_that_is_never_reported_is_only_acknowledged(scripted):
    async with scripted(agents.ReportsLater, reports=False).open(model="large") as session:
        assert (session.record.model.evidence, session.record.effort.evidence) == (
            "acknowledged",
            "unknown",
        )
        assert session.offers.model("large").efforts is None


async def test_an_agent_without_options_runs_if_none_was_asked_for(scripted):
    record = await scripted(agents.HasNoOptions).record()
    assert str(record.model) == "runtime default (not reported by the agent)"


async def test_a_long_list_gives_a_short_message_and_a_whole_offered(scripted):
    error = await refusal(scripted(agents.OffersPlenty), model="modle-777")
    assert (len(error.offered), len(str(error)) < 500) == (1100, True)
    assert "vendor/model-777" in str(error)
    assert "and 1088 more" in str(error)


async def test_the_old_lists_are_set_the_old_way(scripted):
    agent = scripted(agents.HasOnlyOldLists)
    record = await agent.record(model="large", mode="full-access")
    assert agent.params("session/set_model") == [{"sessionId": "s1", "modelId": "large"}]
    assert agent.params("session/set_mode") == [{"sessionId": "s1", "modeId": "free"}]
    assert (record.model.effective, record.model.evidence) == ("large", "acknowledged")


async def test_a_gateways_prefixed_id_is_passed_whole(scripted):
    agent = scripted(efforts={"other/large": [], "acme/large": []})
    async with open_session(agent.runtime(any_provider=True), model="acme/large"):
        assert agent.sets == [("model", "acme/large")]


async def test_options_that_follow_the_new_session_are_waited_for(scripted):
    assert (await scripted(agents.ListsLater).record(model="large")).model.effective == "large"


@pytest.mark.parametrize("becomes", ["claude-sonnet-5", "opus"])
async def test_an_alias_that_the_agent_makes_anything_else_of_fails(scripted, becomes):
    efforts = dict.fromkeys(["claude-sonnet-5", "claude-opus-5", "claude-opus-4-8"], ())
    agent = scripted(agents.ResolvesAliases, efforts=efforts, becomes=becomes)
    with pytest.raises(NegotiationError, match=f'but reports "{becomes}"'):
        await open_session(agent.runtime(kind="claude-code"), model="opus").__aenter__()
    with pytest.raises(NegotiationError, match="more than one"):
        await agent.run(model="opus")
    assert agent.sets == [("model", "opus")]
