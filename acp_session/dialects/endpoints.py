"""Puts an endpoint that the caller gave as a variable into the settings that an agent obeys."""

import json
from collections.abc import Mapping, Sequence


def as_settings(
    environment: Mapping[str, str], variable: str, places: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """The JSON in `variable`, with each endpoint of `places` that is set at its path.

    What the caller has already put there stays. So does text that is not a JSON object.
    """
    if not (given := [name for name in places if environment.get(name)]):
        return {}
    try:
        settings = json.loads(environment.get(variable) or "{}")
        for name in given:
            *path, key = places[name]
            holder = settings
            for step in path:
                holder = holder.setdefault(step, {})
            holder.setdefault(key, environment[name])
    except (ValueError, AttributeError):
        return {}
    return {variable: json.dumps(settings)}
