"""Events for structlog, which go nowhere until the application configures logging."""

import logging
import sys
from functools import cache
from typing import Any

from acp_session.values.secrets import Secrets

_standard = logging.getLogger("acp_session")


class Log:
    """Adds the same fields to each event, such as a record's id for a server to join on."""

    def __init__(self, **fields: object) -> None:
        self._fields = fields
        self._secrets = Secrets()

    def keep_out(self, secrets: Secrets) -> None:
        """A label or an agent's word may hold one of the agent's secrets."""
        self._secrets = secrets

    def debug(self, event: str, **fields: object) -> None:
        self._emit(logging.DEBUG, event, fields)

    def info(self, event: str, **fields: object) -> None:
        self._emit(logging.INFO, event, fields)

    def warning(self, event: str, **fields: object) -> None:
        self._emit(logging.WARNING, event, fields)

    def _emit(self, level: int, event: str, fields: dict[str, object]) -> None:
        if logger := _listener(level):
            masked = {
                name: self._secrets.mask_json(v) for name, v in (self._fields | fields).items()
            }
            logger.log(level, event, **masked)


def _listener(level: int) -> Any:
    # Importing structlog takes as long as importing pydantic, so it waits for a listener.
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        return structlog.get_logger(_standard.name)
    return _standard.isEnabledFor(level) and _standard.hasHandlers() and _wrapped_standard()


@cache
def _wrapped_standard() -> Any:
    import structlog

    renderer = structlog.processors.KeyValueRenderer(key_order=["event"])
    return structlog.wrap_logger(_standard, [renderer], structlog.stdlib.BoundLogger)
