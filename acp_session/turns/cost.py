"""From an agent's running count of cost to each turn's own, and a total that never falls."""

from math import isfinite

from acp_session.values.reply import Cost

_DIGITS = 12


class CostCounter:
    """`total` is the least that the conversation has cost, across all of its agent's processes.

    An agent's count may start again from any earlier value when it resumes. So a turn has a cost
    only if we know where the count stood as it began, and it reported the count as it ended.
    """

    def __init__(self, total: Cost | None, count: float | None) -> None:
        self.total = total
        self._count = count
        # What has been spent since the present turn began. `None` is for an amount we cannot know.
        self._spent: float | None = None
        self._is_behind = False

    def start_at(self, count: Cost) -> None:
        """The agent's count stands here. It may hold cost that was never reported to us."""
        if _is_money(count):
            self._count, self._is_behind = count.amount, False
            total = self.total
            if not (total and total.currency == count.currency and total.amount >= count.amount):
                self.total = count

    def report(self, count: Cost) -> bool:
        """Returns whether that was an amount of money at all."""
        if not _is_money(count):
            return False
        total = self.total or Cost(amount=0, currency=count.currency)
        if self._count is None or total.currency != count.currency:
            self._spent = None
            self.start_at(count)
            return True
        has_restarted = count.amount < self._count
        more = count.amount if has_restarted else count.amount - self._count
        self._spent = None if has_restarted or self._spent is None else self._spent + more
        self._count, self._is_behind = count.amount, False
        self.total = Cost(amount=round(total.amount + more, _DIGITS), currency=total.currency)
        return True

    def fall_behind(self) -> None:
        """The agent has done work whose cost it has not reported, which the next report holds."""
        self._is_behind = True

    def begin_turn(self) -> None:
        self._spent = None if self._is_behind else 0

    def spent(self) -> Cost | None:
        if self._spent is None or self.total is None:
            return None
        return Cost(amount=round(self._spent, _DIGITS), currency=self.total.currency)


def _is_money(cost: Cost) -> bool:
    return isfinite(cost.amount) and 0 <= cost.amount < 1e12
