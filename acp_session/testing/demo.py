"""The `demo` kind's command: a stand-in with the offers that Codex was recorded to have."""

from acp_session.testing.script import Step
from acp_session.testing.stand_in import StandIn, demo_offers
from acp_session.testing.stdio import serve

SCRIPT = {
    "ask": [Step.ask("Which branch?", ["main", "release"]), Step.say("Thank you.")],
    "tool": [Step.call_tool("Run make", kind="execute", asks=True), Step.say("That is settled.")],
    "drift": [Step.run_on(effort="none"), Step.say("I did not think about that.")],
    "unproven": [Step.lose_log(), Step.say("You have only my word for it.")],
}

if __name__ == "__main__":
    serve(StandIn(demo_offers(), script=SCRIPT).respond)
