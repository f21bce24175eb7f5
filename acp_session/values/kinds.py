"""What we know of each kind of agent. Its models are never among that: agents list their own."""

import sys
from types import MappingProxyType

from acp_session.values.base import Value

DEFAULT_SETTLE = 0.3


class Kind(Value):
    """A kind of agent, as data.

    `provider` is the one whose models it runs, and `brand` the word that their names start with.
    With `any_provider`, its model ids are `provider/model`. `variables` are globs of the host's
    variables that it needs, and `refused_variables` those that would override a setting behind
    its own report. `settle` is how long, in seconds, its text may trail a turn's result.
    """

    name: str
    command: tuple[str, ...] = ()
    provider: str | None = None
    brand: str | None = None
    any_provider: bool = False
    variables: tuple[str, ...] = ()
    refused_variables: tuple[str, ...] = ()
    full_access_mode: str | None = None
    takes_model: bool = True
    takes_effort: bool = True
    settle: float = DEFAULT_SETTLE
    install: str | None = None


def canonical(name: str) -> str:
    """The one spelling of a built-in kind's name. Any other name stays as it is."""
    spelt = name.strip().lower().replace("_", "-")
    if spelt == "claude":
        return "claude-code"
    return spelt if spelt in KINDS else name


_CODEX = Kind(
    name="codex",
    command=("codex-acp",),
    provider="openai",
    brand="gpt",
    variables=(
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "OPENAI_ORGANIZATION",
        "OPENAI_PROJECT",
        "CODEX_*",
        "NO_BROWSER",
    ),
    full_access_mode="agent-full-access",
    settle=0,
    install="npm install -g @agentclientprotocol/codex-acp",
)
_CLAUDE_CODE = Kind(
    name="claude-code",
    command=("claude-agent-acp",),
    provider="anthropic",
    brand="claude",
    # Listed one by one: CLAUDE_* and ANTHROPIC_* hold variables that override a model or effort.
    variables=(
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_*BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_EXECUTABLE",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_*",
        "CLAUDE_CONFIG_DIR",
        "IS_SANDBOX",
        "NO_BROWSER",
    ),
    refused_variables=("CLAUDE_CODE_EFFORT_LEVEL",),
    full_access_mode="bypassPermissions",
    settle=0,
    install="npm install -g @agentclientprotocol/claude-agent-acp",
)
_GEMINI = Kind(
    name="gemini",
    command=("gemini", "--acp"),
    provider="google",
    brand="gemini",
    variables=(
        "GEMINI_*",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_*",
        "NO_BROWSER",
    ),
    full_access_mode="yolo",
    takes_effort=False,
    install="npm install -g @google/gemini-cli",
)
_OPENCODE = Kind(
    name="opencode",
    command=("opencode", "acp"),
    any_provider=True,
    variables=(
        "OPENCODE_*",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
    ),
    install="npm install -g opencode-ai",
)
_DEMO = _CODEX.model_copy(
    update={
        "name": "demo",
        # -P: it starts in the session's directory, whose files must not shadow our modules.
        "command": (sys.executable, "-P", "-m", "acp_session.testing.demo"),
        "variables": ("PYTHONPATH",),
        "install": None,
    }
)

KINDS = MappingProxyType(
    {kind.name: kind for kind in (_CODEX, _CLAUDE_CODE, _GEMINI, _OPENCODE, _DEMO)}
)
