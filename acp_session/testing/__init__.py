"""For your own tests: strict replay of transcripts, a stand-in agent, and tests for a store."""

import sys

if pytest := sys.modules.get("pytest"):
    # So that a failure in the contract shows its values.
    pytest.register_assert_rewrite("acp_session.testing.store_contract")

from acp_session.testing.replayer import ReplayError
from acp_session.testing.replaying import replay
from acp_session.testing.script import Step
from acp_session.testing.stand_in import StandIn, demo_offers
from acp_session.testing.store_contract import StoreContract
from acp_session.testing.transcript import Transcript

__all__ = ["ReplayError", "StandIn", "Step", "StoreContract", "Transcript", "demo_offers", "replay"]
