"""Claude Code, through the bridge `claude-agent-acp`."""

from collections.abc import Iterable

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect
from acp_session.dialects.signs import EffortChanged, Sign, UsedTokens
from acp_session.protocol.base import dig, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind


class ClaudeCode(Dialect):
    """It names the model that used the tokens, and obeys `/effort` without reporting it."""

    kind = Kind(
        name="claude-code",
        command=("claude-agent-acp",),
        provider="anthropic",
        brand="claude",
        # Listed one by one: some of CLAUDE_* and ANTHROPIC_* override a model or effort.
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
            # As root, any other value keeps it from opening a session.
            "IS_SANDBOX=1",
            "NO_BROWSER",
            *clouds.AWS_REGION,
            *("ANTHROPIC_BEDROCK_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
            *("ANTHROPIC_FOUNDRY_*", "CLAUDE_CODE_SKIP_*_AUTH"),
        ),
        variables_with={
            "CLAUDE_CODE_USE_BEDROCK": clouds.AWS,
            "CLAUDE_CODE_USE_MANTLE": clouds.AWS,
            "CLAUDE_CODE_USE_VERTEX": clouds.GOOGLE_CLOUD,
            "CLAUDE_CODE_USE_FOUNDRY": clouds.AZURE,
        },
        refused_variables=("CLAUDE_CODE_EFFORT_LEVEL",),
        full_access_mode="bypassPermissions",
        settle=0,
        install="npm install -g @agentclientprotocol/claude-agent-acp",
    )
    agent_names = ("@agentclientprotocol/claude-agent-acp", "@zed-industries/claude-code-acp")

    def read_command(self, command: str) -> Iterable[Sign]:
        name, *arguments = command.split(maxsplit=1)
        if name == "/effort" and arguments:
            yield EffortChanged()

    def read_update(self, update: Update) -> Iterable[Sign]:
        if model := text_or_none(dig(update.meta, "_claude/model")):
            yield UsedTokens(model)


DIALECT = ClaudeCode
