"""`replay`: a runtime that plays a transcript, or on request records it again."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from acp_session.dialects import KINDS
from acp_session.errors import AgentError, ConfigurationError, TurnError
from acp_session.negotiation.runtimes import configuration_of
from acp_session.testing.replayer import Replayer
from acp_session.testing.transcript import Transcript
from acp_session.transport.recorder import Location
from acp_session.values.kinds import Kind
from acp_session.values.runtime import Runtime, RuntimeConfig

RECORD_VARIABLE = "ACP_SESSION_RECORD"


@contextmanager
def replay(
    path: Location,
    *,
    ignore: Sequence[str | re.Pattern[str]] = (),
    record: Runtime | None = None,
    **fields: Any,
) -> Iterator[RuntimeConfig]:
    """Gives a runtime that plays a transcript in this process. `fields` are `RuntimeConfig`'s.

    Leaving the block raises `ReplayError` unless the client sent just what was recorded, apart from
    text that a pattern in `ignore` matches. With `ACP_SESSION_RECORD=1`, the runtime `record` runs
    instead, and its transcript replaces the file if the block succeeds.
    """
    patterns = _compiled(ignore)
    real = None if record is None else configuration_of(record).replace(**fields)
    if (switch := os.environ.get(RECORD_VARIABLE, "")) not in ("", "0", "1"):
        raise ConfigurationError(
            f"{RECORD_VARIABLE} is 1 to record or 0 to replay, not {switch!r}."
        )
    if real and switch == "1":
        with _recording(Path(path), real) as runtime:
            yield runtime
        return
    if not Path(path).exists():
        how = "run" if real else "pass record=RUNTIME to replay(), and run"
        raise ConfigurationError(
            f"Cannot read the transcript {os.fspath(path)}: there is no such file. "
            f"To record it, {how} with {RECORD_VARIABLE}=1."
        )
    transcript = Transcript.load(path)
    replayer = Replayer(transcript, patterns)
    kind = transcript.kind and KINDS.get(transcript.kind, Kind(name=transcript.kind))
    config = real or RuntimeConfig(name=transcript.kind or "replay", kind=kind).replace(**fields)
    try:
        yield config.replace(in_process=replayer.respond)
    except (AgentError, TurnError) as error:
        # A mismatch makes the agent exit, and is the better account of that.
        if replayer.mismatch:
            raise replayer.mismatch from error
        raise
    replayer.finish()


def _compiled(ignore: Sequence[str | re.Pattern[str]]) -> list[re.Pattern[str]]:
    if isinstance(ignore, str):
        raise ConfigurationError("ignore is a list of patterns, not one pattern.")
    try:
        return [re.compile(pattern) for pattern in ignore]
    except re.error as error:
        raise ConfigurationError(f"ignore: {error.pattern!r} is no pattern: {error}.") from None


@contextmanager
def _recording(path: Path, runtime: RuntimeConfig) -> Iterator[RuntimeConfig]:
    """Each process that the block starts is recorded by itself, and they are joined in order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the file, so that replacing it is one rename.
    with TemporaryDirectory(dir=path.absolute().parent, prefix=".recording-") as folder:
        parts: list[Path] = []

        def new_transcript() -> str:
            parts.append(Path(folder, str(len(parts))))
            return str(parts[-1])

        yield runtime.replace(new_transcript=new_transcript)
        if not (recorded := [part for part in parts if part.exists()]):
            raise ConfigurationError(f"No agent ran in the block, so {path} was not recorded.")
        with recorded[0].open("ab") as whole:
            for part in recorded[1:]:
                whole.write(part.read_bytes().partition(b"\n")[2])
        recorded[0].replace(path)
