"""pi, through the bridge `pi-acp`."""

from collections.abc import Iterable

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.logs import Finished, LogPlace, LogSign, Source, Unfinished
from acp_session.dialects.signs import Logged
from acp_session.protocol.base import Json, dig, text_or_none
from acp_session.values.kinds import Kind


class Pi(Dialect):
    """pi never asks for permission. It reports no provider's error, so such a turn is empty."""

    kind = Kind(
        name="pi",
        command=("pi-acp",),
        any_provider=True,
        variables=(
            *("PI_CODING_AGENT_DIR", "PI_ACP_PI_COMMAND", "PI_OFFLINE", "PI_TELEMETRY"),
            *(*clouds.OPENAI, *clouds.ANTHROPIC, "GEMINI_API_KEY", "OPENROUTER_API_KEY"),
        ),
        full_access_options={},
        # It says that it is resuming even when every try has failed.
        error_pattern=r"(Retrying \(attempt [^)]*\)\.\.\.\s*)+Retry finished, resuming\.",
        # A banner trails the opening of a session.
        settle=0.1,
        install="npm install -g @earendil-works/pi-coding-agent pi-acp",
    )
    quirks = Quirks(
        # Its log's effort is the one that was set, which an extension can change unseen.
        witnessed=("model",),
        log=LogPlace(
            "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/*", ("*_{id}.jsonl",), (b'"assistant"',)
        ),
        agent_names=("pi-acp",),
        lost_session="unknown sessionId",
    )

    def read_log(self, line: Json, source: Source) -> Iterable[LogSign]:
        if dig(message := line.get("message", {}), "role") == "assistant":
            # Only for these APIs does it note that the provider answered with another model.
            is_checked = message.get("api") in ("openai-completions", "anthropic-messages")
            yield Logged(
                text_or_none(is_checked and message.get("responseModel", message.get("model")))
            )
            yield Finished() if message.get("stopReason") in ("stop", "length") else Unfinished()
