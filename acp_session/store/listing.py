"""Rows that have been read back as values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from acp_session.errors import ConfigurationError
from acp_session.log import Log
from acp_session.values.offers import Offers
from acp_session.values.record import SessionRecord, TurnRecord

_MOST_ROWS = 2**31 - 1
_Stored = TypeVar("_Stored", SessionRecord, TurnRecord, Offers)


class Listing(list[_Stored]):
    """What could be read. `skipped` names the rows that are damaged, or from a newer release."""

    def __init__(self, stored: type[_Stored]) -> None:
        self.skipped: list[str] = []
        self._stored: type[_Stored] = stored

    def read(self, rows: Iterable[Any]) -> Self:
        for name, text, *_ in rows:
            try:
                self.append(self._stored.model_validate_json(text))
            except ValidationError:
                self.skipped.append(name)
                Log().warning("row_skipped", what=self._stored.__name__, id=name)
        return self

    def fill(self, limit: int, after: Sequence[object], page: Callable[..., list[Any]]) -> Self:
        """Reads on past the rows that it skips.

        `page` takes the key to start after, and a count. Each of its rows ends with its own key.
        """
        if not isinstance(limit, int):
            raise ConfigurationError("limit is a whole number.")
        while (missing := min(limit, _MOST_ROWS) - len(self)) > 0:
            self.read(rows := page(*after, missing))
            if len(rows) < missing:
                break
            after = rows[-1][2:]
        return self
