"""From a running count to each turn's cost."""

from math import inf, nan

import pytest

from acp_session import Cost
from acp_session.turns.cost import CostCounter


def dollars(amount):
    return None if amount is None else Cost(amount=amount, currency="USD")


@pytest.mark.parametrize(
    ("total", "count", "reports", "spent", "total_after"),
    [
        pytest.param(None, 0, [1, 3], 3, 3, id="a new session"),
        pytest.param(5, 5, [7], 2, 7, id="a count that carries on"),
        pytest.param(5, 0, [7], 7, 12, id="a count known to start again"),
        pytest.param(5, 2, [7], 5, 10, id="a count known to start from an earlier close"),
        pytest.param(5, None, [7], None, 7, id="an unknown start, and a higher count"),
        pytest.param(5, None, [1, 3], None, 7, id="an unknown start, and a lower count"),
        pytest.param(5, 5, [6, 2], None, 8, id="a count that starts again in the turn"),
        pytest.param(5, 5, [nan, inf, -1, 6], 1, 6, id="counts that are no money"),
    ],
)
def test_a_turns_cost_is_right_or_absent(total, count, reports, spent, total_after):
    counter = CostCounter(dollars(total), count)
    counter.begin_turn()
    for amount in reports:
        counter.report(dollars(amount))
    assert (counter.spent(), counter.total) == (dollars(spent), dollars(total_after))


def test_cost_between_turns_is_in_the_total_and_in_no_turn():
    counter = CostCounter(None, 0)
    counter.fall_behind()
    counter.report(dollars(2))
    counter.begin_turn()
    counter.report(dollars(3))
    assert (counter.spent(), counter.total) == (dollars(1), dollars(3))


def test_a_turn_after_work_that_was_never_reported_has_no_cost():
    counter = CostCounter(None, 0)
    counter.fall_behind()
    counter.begin_turn()
    counter.report(dollars(3))
    assert (counter.spent(), counter.total) == (None, dollars(3))
