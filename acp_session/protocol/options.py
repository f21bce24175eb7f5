"""A session's options, in the three ways that agents list them.

These are read by hand, not by pydantic, so that a malformed entry costs only itself.
"""

from typing import Any, Literal, NamedTuple

from acp_session.protocol.base import Json, dig, objects, text_or_none
from acp_session.protocol.updates import ConfigOptionUpdate

Route = Literal["select", "boolean", "old_model", "old_mode"]
BOOLEANS = {"true": "true", "false": "false"}

_MOST_REMEMBERED = 64
_last_read: dict[str, tuple[list[Any], dict[str, str]]] = {}


class Option(NamedTuple):
    """One thing that can be set. `values` maps each id to its name, in the agent's order."""

    id: str | None
    category: str | None
    route: Route
    current: str | None
    values: dict[str, str]
    acknowledged: bool = False


class Report(NamedTuple):
    """What one message says of the options. `None` is a list that it lacks, not an empty one."""

    options: list[Option] | None = None
    old_models: Option | None = None
    old_modes: Option | None = None


def read_report(result: Any) -> Report:
    if not isinstance(result, dict):
        return Report()
    models, modes = result.get("models"), result.get("modes")
    return Report(
        read_options(result.get("configOptions")),
        _old_list(models, "old_model", "currentModelId", "availableModels", "modelId"),
        _old_list(modes, "old_mode", "currentModeId", "availableModes", "id"),
    )


def read_update_report(update: ConfigOptionUpdate) -> Report:
    return Report(read_options(update.config_options))


def read_options(listed: Any) -> list[Option] | None:
    if not isinstance(listed, list):
        return None
    return [option for raw in objects(listed) if (option := _option(raw))]


def spell(value: str | bool) -> str:
    """A boolean option is handled as a choice between "true" and "false"."""
    return value if isinstance(value, str) else str(value).lower()


def _option(raw: Json) -> Option | None:
    id, current, entries = raw.get("id"), raw.get("currentValue"), raw.get("options")
    if not isinstance(id, str):
        return None
    category = text_or_none(raw.get("category"))
    if raw.get("type") == "boolean" and isinstance(current, bool):
        return Option(id, category, "boolean", spell(current), BOOLEANS)
    if raw.get("type", "select") == "select" and isinstance(entries, list):
        return Option(id, category, "select", text_or_none(current), _values_of(id, entries))
    return None


def _old_list(raw: Any, route: Route, current: str, available: str, key: str) -> Option | None:
    if raw is None or not isinstance(entries := dig(raw, available), list):
        return None
    return Option(None, None, route, text_or_none(raw.get(current)), _values(entries, key))


def _values_of(id: str, entries: list[Any]) -> dict[str, str]:
    """Agents repeat every list with every answer, and comparing one is faster than reading it."""
    last_entries, values = _last_read.get(id, (None, {}))
    if entries != last_entries:
        if len(_last_read) > _MOST_REMEMBERED:
            _last_read.clear()
        _last_read[id] = _, values = entries, _values(entries, "value")
    return values


def _values(entries: list[Any], key: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        if type(entry) is not dict:
            continue
        if type(id := entry.get(key)) is str:
            if id not in values:
                values[id] = name if type(name := entry.get("name")) is str else id
        elif isinstance(group := entry.get("options"), list):
            for id, name in _values(group, key).items():
                values.setdefault(id, name)
    return values
