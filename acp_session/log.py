"""Events for structlog, which go nowhere until the application configures logging."""

import logging
import sys
from functools import cache
from typing import Any

_standard = logging.getLogger("acp_session")


class Log:
    """Adds the same fields to each event, such as a record's id for a server to join on."""

    def __init__(self, **fields: object) -> None:
        self._fields = fields

    def debug(self, event: str, **fields: object) -> None:
        _emit(logging.DEBUG, event, self._fields | fields)

    def info(self, event: str, **fields: object) -> None:
        _emit(logging.INFO, event, self._fields | fields)

    def warning(self, event: str, **fields: object) -> None:
        _emit(logging.WARNING, event, self._fields | fields)


def _emit(level: int, event: str, fields: dict[str, object]) -> None:
    # Importing structlog takes as long as importing pydantic, so it waits for a listener.
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        structlog.get_logger(_standard.name).log(level, event, **fields)
    elif _standard.isEnabledFor(level) and _standard.hasHandlers():
        _wrapped_standard().log(level, event, **fields)


@cache
def _wrapped_standard() -> Any:
    import structlog

    renderer = structlog.processors.KeyValueRenderer(key_order=["event"])
    return structlog.wrap_logger(_standard, [renderer], structlog.stdlib.BoundLogger)
