"""Reads the verdict on a turn from its ledger. A turn is unproven until the ledger proves it."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from acp_session.dialects.signs import Covered, Delegated, Logged
from acp_session.turns.ledger import Claim, Ledger, Target, claims_of
from acp_session.values.record import Verdict

Ending = Literal["answered", "failed", "cancelled", "abandoned", "agent lost"]

_NO_WITNESS = (
    "We have no log of the turn's requests: the agent keeps none that we can read, made no "
    "request, or runs behind a command that should be its launcher."
)
_CUT_SHORT = {
    "abandoned": "The agent never ended the turn, so its log may lack some of the requests.",
    "agent lost": "The agent was lost in the turn, so its log may lack some of the requests.",
}


class Pins(NamedTuple):
    """The pinned model and effort by setting, and whether they bind sub-agents too."""

    targets: Mapping[str, Target]
    bind_subagents: bool = False

    def target_of(self, claim: Claim) -> Target | None:
        is_bound = claim.subagent is None or self.bind_subagents
        return self.targets.get(claim.setting) if is_bound else None


class Judgement(NamedTuple):
    """A verdict, with the reason for any but `held`."""

    verdict: Verdict
    why: str | None = None


def judge(ledger: Ledger, pins: Pins, ending: Ending) -> Judgement:
    if not pins.targets:
        return Judgement("unpinned", "Neither a model nor an effort was pinned.")
    for claim in ledger.claims():
        if how := difference(claim, pins):
            return Judgement("differed", f"{how[0].upper()}{how[1:]}.")
    if why := _CUT_SHORT.get(ending) or next(_missing(ledger, pins), None):
        return Judgement("unproven", why)
    return Judgement("held")


def difference(claim: Claim, pins: Pins) -> str | None:
    """How a claim is off its pin, if it certainly is."""
    if not (target := pins.target_of(claim)) or target.is_met_by(claim) is not False:
        return None
    if claim.subagent:
        return f"a sub-agent's {claim.setting} is {claim.value}, and not {target.id}"
    return f"the {claim.setting} changed from {target.id} to {claim.value or 'an unreported one'}"


def unseen_subagent(ledger: Ledger, pins: Pins) -> str | None:
    """Says so if a tool call started a bound sub-agent, and nobody has named its settings."""
    is_bound = pins.bind_subagents and ledger.has(Delegated)
    for subagent in ledger.subagents().values() if is_bound else ():
        for setting in pins.targets:
            if getattr(subagent, setting) is None:
                return f"a sub-agent ran, and the agent does not say on which {setting}"
    return None


def _missing(ledger: Ledger, pins: Pins) -> Iterator[str]:
    """What keeps the ledger from proving the turn, the most basic first."""
    requests = [entry for entry in ledger if type(entry) is Logged]
    if gap := ledger.gap() if ledger.has(Covered) else _NO_WITNESS:
        yield gap
    logged = {request.subagent for request in requests}
    if None not in logged:
        yield "The agent's log names no request for this turn."
    if pins.bind_subagents and not logged.issuperset(ledger.subagents()):
        yield "The agent's log names no request for one of the turn's sub-agents."
    for claim in (claim for request in requests for claim in claims_of(request)):
        if (target := pins.target_of(claim)) and not target.is_met_by(claim):
            if claim.value is None:
                yield f"The agent's log does not name the {claim.setting} of each request."
            yield (
                f'The agent\'s log names the {claim.setting} "{claim.value}", and we cannot tell '
                f"whether that is {target.id}. If it is, pin it by that name."
            )
