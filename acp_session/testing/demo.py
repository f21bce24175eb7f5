"""The `demo` kind's command: a stand-in with the offers that Codex was recorded to have."""

from acp_session.testing.stand_in import StandIn, demo_offers
from acp_session.testing.stdio import serve

if __name__ == "__main__":
    serve(StandIn(demo_offers()).respond)
