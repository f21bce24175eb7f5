"""The public names of the package."""

from acp_session.client.agent import Agent, connect
from acp_session.client.opening import open_session, read_offers
from acp_session.client.permissions import Policy, allow_all, allow_kinds, refuse_all
from acp_session.client.session import Session
from acp_session.client.starter import Starter
from acp_session.client.turn import Turn
from acp_session.errors import (
    AcpSessionError,
    AgentError,
    ConfigurationError,
    NegotiationError,
    SessionStateError,
    StoreError,
    TurnError,
)
from acp_session.negotiation.choosing import choices_for
from acp_session.negotiation.matching import Match, match
from acp_session.negotiation.resolving import resolve
from acp_session.negotiation.wanted import Pin, Wanted
from acp_session.store.base import Store
from acp_session.store.postgres import PostgresStore
from acp_session.store.sqlite import SqliteStore
from acp_session.values.choices import Choice, Choices, ModelChoice
from acp_session.values.context import Extensions, McpServer, SystemPrompt
from acp_session.values.kinds import Kind
from acp_session.values.offers import EffortOffer, ModelOffer, Offers
from acp_session.values.record import (
    Change,
    ModelUse,
    SessionRecord,
    Setting,
    Subagent,
    TurnRecord,
    TurnSummary,
)
from acp_session.values.reply import Cost, Reply, ToolSummary, Usage
from acp_session.values.roles import RUNTIME_DEFAULT, Engine, Exact, Role, Settings
from acp_session.values.runtime import RuntimeConfig, Timeouts

__all__ = [
    "RUNTIME_DEFAULT",
    "AcpSessionError",
    "Agent",
    "AgentError",
    "Change",
    "Choice",
    "Choices",
    "ConfigurationError",
    "Cost",
    "EffortOffer",
    "Engine",
    "Exact",
    "Extensions",
    "Kind",
    "Match",
    "McpServer",
    "ModelChoice",
    "ModelOffer",
    "ModelUse",
    "NegotiationError",
    "Offers",
    "Pin",
    "Policy",
    "PostgresStore",
    "Reply",
    "Role",
    "RuntimeConfig",
    "Session",
    "SessionRecord",
    "SessionStateError",
    "Setting",
    "Settings",
    "SqliteStore",
    "Starter",
    "Store",
    "StoreError",
    "Subagent",
    "SystemPrompt",
    "Timeouts",
    "ToolSummary",
    "Turn",
    "TurnError",
    "TurnRecord",
    "TurnSummary",
    "Usage",
    "Wanted",
    "allow_all",
    "allow_kinds",
    "choices_for",
    "connect",
    "match",
    "open_session",
    "read_offers",
    "refuse_all",
    "resolve",
]
