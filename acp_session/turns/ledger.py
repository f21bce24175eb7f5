"""What the agent said or logged about what a turn ran on.

Entries are only ever added. A prompt's text, a settings file and a variable that we set are not
the agent's word, so none of them leads to an entry.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from acp_session.dialects.products import is_same_model, is_same_snapshot
from acp_session.dialects.signs import AnsweredBy, Covered, Delegated, Logged, RanOn
from acp_session.values.record import OPEN_CHOICES, Subagent

Entry = RanOn | AnsweredBy | Logged | Delegated | Covered

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")


class Claim(NamedTuple):
    """What one entry says of one setting. `is_own_id` is false for a provider's word."""

    setting: str
    value: str | None
    subagent: str | None
    is_own_id: bool
    variant: str | None = None


class Target(NamedTuple):
    """One of the agent's ids, which claims are compared with.

    `offered` is the agent's list, and `sent_as` the other words that stand for this id. `asked`
    is the request for it, which may name a region or a date that the id does not.
    """

    id: str
    offered: Mapping[str, str] = {}
    sent_as: tuple[str, ...] = ()
    asked: str = ""

    def is_met_by(self, claim: Claim) -> bool | None:
        """It is `None` where we cannot tell."""
        setting, value, subagent, is_own_id, variant = claim
        if value == self.id or (is_own_id and subagent is None):
            return value == self.id
        if value is None:
            return None
        if value in self.sent_as:
            return True
        if setting == "model":
            names = [f"{value}-{variant}", value] if variant else [value]
            *as_a_variant, is_same = (is_same_model(name, self.id, self.offered) for name in names)
            is_same = any(as_a_variant) or is_same
            if is_same and not is_own_id:
                is_same = is_same_snapshot(value, self.asked)
        else:
            is_same = False if value in _EFFORTS and self.id in _EFFORTS else None
        return bool(is_same) if is_own_id else is_same


def claims_of(entry: Entry) -> list[Claim]:
    match entry:
        case RanOn(setting, value, subagent):
            return [Claim(setting, value, subagent, True)]
        case AnsweredBy(model):
            return [Claim("model", model, None, False)]
        case Logged(model, effort, subagent, variant):
            return [
                Claim("model", model, subagent, False, variant),
                Claim("effort", effort, subagent, False),
            ]
    return []


class Ledger:
    """The entries in the order of their arrival. One that is repeated is kept once."""

    def __init__(self) -> None:
        # Tuples of two kinds can be equal, so the kind is part of the key.
        self._entries: dict[tuple[type, Entry], Entry] = {}

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def add(self, entry: Entry) -> None:
        self._entries[type(entry), entry] = entry

    def has(self, kind: type) -> bool:
        return any(type(entry) is kind for entry in self)

    def gap(self) -> str | None:
        """What the witness has said that it is missing."""
        return next((entry.gap for entry in self if type(entry) is Covered and entry.gap), None)

    def claims(self) -> list[Claim]:
        return [claim for entry in self for claim in claims_of(entry)]

    def is_all_delegated(self) -> bool:
        """Whether the provider was called, and only by sub-agents."""
        callers = {claim.subagent for claim in self.claims() if not claim.is_own_id}
        return bool(callers) and None not in callers

    def answered_by(self) -> tuple[str, ...]:
        own = (c for c in self.claims() if c.setting == "model" and not (c.subagent or c.is_own_id))
        return tuple(dict.fromkeys(claim.value for claim in own if claim.value))

    def seen_instead(self, setting: str, reported: list[Target]) -> str | None:
        """The last value that the turn ran on which the agent's options did not report."""
        for claim in reversed(self.claims()):
            if (claim.setting, claim.subagent) == (setting, None) and all(
                target.id not in OPEN_CHOICES and target.is_met_by(claim) is False
                for target in reported
            ):
                return claim.value
        return None

    def confirms(self, setting: str, target: Target) -> bool:
        own = (c for c in self.claims() if (c.setting, c.subagent) == (setting, None))
        return any(map(target.is_met_by, own))

    def subagents(self) -> dict[str, Subagent]:
        """Each by its id. The witness's word replaces the agent's only where the two disagree."""
        known: dict[str, dict[str, str]] = {}
        for claim in sorted(self.claims(), key=lambda claim: not claim.is_own_id):
            if claim.subagent is not None:
                settings = known.setdefault(claim.subagent, {})
                earlier = None if claim.is_own_id else settings.get(claim.setting)
                if claim.value and not (earlier and Target(earlier).is_met_by(claim)):
                    settings[claim.setting] = claim.value
        # A `Delegated` entry cannot be matched to a particular sub-agent above. If there are more
        # such entries than known sub-agents, the rest are added with unknown settings.
        unnamed = sum(type(entry) is Delegated for entry in self) - len(known)
        known |= {f"#{number}": {} for number in range(unnamed)}
        return {id: Subagent(**settings) for id, settings in known.items()}
