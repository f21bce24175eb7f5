"""A session's settings as the agent last gave them: which option is which, and its value."""

from functools import lru_cache
from typing import NamedTuple

from acp_session.negotiation.wanted import NAMED_SETTINGS
from acp_session.protocol.options import Option, Report, Route

OLD_ROUTES: dict[str, Route] = {"model": "old_model", "mode": "old_mode"}
# For each setting, its category, and the ids that it is known by, best first.
_SIGNS = {
    "model": ("model", ("model",)),
    "effort": ("thought_level", ("effort", "reasoning_effort", "thinking", "thought")),
    "mode": ("mode", ("mode",)),
}
_ON_BY_OFF = {"off": "on", "false": "true", "disabled": "enabled"}
_SWITCH = frozenset({*_ON_BY_OFF, *_ON_BY_OFF.values()})

_Signs = tuple[str | None, str | None, Route, bool]
"""An option's id, category and route, and whether it is an on/off switch."""


class State(NamedTuple):
    """The agent's options, keyed by setting.

    `listed` says whether the agent has sent its list of options. Until it has, a setting that is
    missing from `options` may still exist.
    """

    options: dict[str, Option]
    listed: bool = False

    def current(self, setting: str) -> str | None:
        option = self.options.get(setting)
        return option.current if option else None

    def after(self, report: Report) -> "State":
        if report.options is None:
            options = dict(self.options)
        else:
            kept = {name: option for name, option in self.options.items() if option.id is None}
            options = kept | _by_setting(report.options)
        for setting, old in (("model", report.old_models), ("mode", report.old_modes)):
            if old and (setting not in options or options[setting].id is None):
                options[setting] = old
        mode, effort = options.get("mode"), options.get("effort")
        if mode and effort and len(mode.values) > 1 and mode.values.keys() == effort.values.keys():
            # Some agents list their efforts a second time, as modes.
            del options["mode"]
        return State(options, self.listed or report.options is not None)

    def reporting(self, setting: str, value: str) -> "State":
        """After the agent has said, of one setting alone, what it is now."""
        option, effort = self.options.get(setting), self.options.get("effort")
        if option is None and setting == "mode" and effort and value in effort.values:
            return self
        option = option or Option(None, None, OLD_ROUTES[setting], None, {})
        reported = option._replace(current=value, acknowledged=False)
        return State(self.options | {setting: reported}, self.listed)

    def acknowledging(self, setting: str, option: Option, value: str) -> "State":
        """After the agent has accepted a value, and reported nothing."""
        accepted = option._replace(current=value, acknowledged=True)
        options = self.options | {setting: accepted}
        if setting == "model" and value != option.current and "effort" in options:
            # A switch may reset the effort, so what was reported before is no longer known.
            options["effort"] = options["effort"]._replace(current=None)
        return State(options, self.listed)

    def thinking_switches(self) -> dict[str, str]:
        """The switches beside the effort that are off, each with the value that turns it on."""
        return {
            setting: on
            for setting, option in self.options.items()
            if setting not in NAMED_SETTINGS
            and (option.category == "thought_level" or setting == "thinking")
            and _SWITCH.issuperset(option.values)
            and (on := _ON_BY_OFF.get(option.current or "", "")) in option.values
        }


def _by_setting(options: list[Option]) -> dict[str, Option]:
    signs = tuple([(o.id, o.category, o.route, _SWITCH.issuperset(o.values)) for o in options])
    return {setting: options[at] for setting, at in _places(signs)}


@lru_cache(maxsize=256)
def _places(options: tuple[_Signs, ...]) -> list[tuple[str, int]]:
    """Which option each setting is. An agent's answer seldom changes that, so it is kept."""
    found: dict[str, int] = {}
    selects = [at for at, (_, _, route, _) in enumerate(options) if route == "select"]
    for setting, (category, ids) in _SIGNS.items():
        candidates = [at for at in selects if options[at][1] == category]
        if candidates := candidates or [at for at in selects if options[at][0] in ids]:
            found[setting] = min(candidates, key=lambda at: _rank(options[at], ids))
    taken = {*NAMED_SETTINGS, *(options[at][0] for at in found.values())}
    for at, (id, *_) in enumerate(options):
        if id is not None and id not in taken:
            found.setdefault(id, at)
    return list(found.items())


def _rank(option: _Signs, ids: tuple[str, ...]) -> tuple[bool, int]:
    """Agents put a provider in the model's category, and an on/off switch in the effort's."""
    id, _, _, is_switch = option
    return id == "provider" or is_switch, ids.index(id) if id in ids else len(ids)
