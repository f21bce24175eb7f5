"""What one session has seen on offer."""

from datetime import UTC, datetime

from acp_session.negotiation.state import State
from acp_session.negotiation.wanted import Wanted
from acp_session.protocol.options import Report
from acp_session.values.offers import EffortOffer, ModelOffer, Offers


class Sightings:
    """Notes each list as it arrives. `Offers` are built only if someone asks."""

    def __init__(self) -> None:
        self.seen_at: datetime | None = None
        self._models: dict[str, str] = {}
        self._efforts: dict[str, tuple[dict[str, str], datetime]] = {}

    def note(self, report: Report, state: State) -> None:
        """`state` is the one after `report`."""
        model = state.options.get("model")
        if model is None or (report.options if model.id else report.old_models) is None:
            return
        self.seen_at = datetime.now(UTC)
        self._models = model.values
        if model.current is not None:
            effort = state.options.get("effort")
            self._efforts[model.current] = (effort.values if effort else {}, self.seen_at)

    def offers(self, wanted: Wanted) -> Offers:
        kind = wanted.kind
        unseen: tuple[dict[str, str] | None, datetime | None] = (None, None)
        if kind and not kind.takes_effort:
            unseen = ({}, self.seen_at)
        models = []
        for id, name in self._models.items():
            efforts, efforts_seen_at = self._efforts.get(id, unseen)
            models.append(
                ModelOffer(
                    id=id,
                    name=name,
                    seen_at=self.seen_at,
                    efforts=None if efforts is None else _efforts(efforts),
                    efforts_seen_at=efforts_seen_at,
                )
            )
        return Offers(
            configuration=wanted.configuration,
            kind=kind.name if kind else None,
            models=tuple(models),
            seen_at=self.seen_at,
        )


def _efforts(names: dict[str, str]) -> tuple[EffortOffer, ...]:
    return tuple(EffortOffer(id=id, name=name) for id, name in names.items())
