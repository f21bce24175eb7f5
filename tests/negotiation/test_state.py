from hypothesis import given
from hypothesis import strategies as st

from acp_session import NegotiationError, Offers, resolve
from acp_session.negotiation.learning import Sightings
from acp_session.negotiation.state import State
from acp_session.negotiation.steps import in_order, next_step
from acp_session.protocol.options import read_report
from tests.support.strategies import JSON

VALUES = st.lists(
    JSON
    | st.fixed_dictionaries(
        {"value": st.sampled_from(["a", "b"]) | JSON}, optional={"name": JSON, "options": JSON}
    ),
    max_size=3,
)
OPTION = st.fixed_dictionaries(
    {"id": st.sampled_from(["model", "effort", "mode"]) | JSON, "options": VALUES | JSON},
    optional={
        "category": st.sampled_from(["model", "thought_level"]) | JSON,
        "type": st.sampled_from(["select", "boolean"]) | JSON,
        "currentValue": st.just("a") | JSON,
    },
)


@given(st.lists(OPTION | JSON, max_size=4) | JSON, JSON)
def test_any_json_as_options_gives_offers_and_a_step_or_our_error(options, old):
    report = read_report({"configOptions": options, "models": old, "modes": old})
    state, sightings = State({}).after(report), Sightings()
    sightings.note(report, state)
    wanted = resolve("opencode", model="a", effort="a", mode="a")
    offers = sightings.offers(wanted)
    assert Offers.model_validate_json(offers.model_dump_json()) == offers
    for pin in in_order(wanted):
        try:
            step = next_step(pin, state, wanted)
        except NegotiationError as error:
            assert "a" not in error.offered
        else:
            assert step.value in state.options[pin.setting].values
