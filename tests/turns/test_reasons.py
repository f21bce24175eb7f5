import pytest

from acp_session.dialects.reasons import diagnose


@pytest.mark.parametrize(
    ("words", "reason", "wait"),
    [
        ("You've hit your weekly limit · resets Jan 8", "quota", None),
        ("You've hit your limit", "quota", None),
        ("You're out of extra usage", "quota", None),
        ("(400) Budget has been exceeded! Current cost: 2, Max budget: 1", "quota", None),
        ("(429) ExceededBudget: key over the line", "quota", None),
        ("(403) Monthly spending cap reached. It resets in 2 days", "quota", 172800),
        ("Rate limit reached on tokens per day (TPD). Try again in 1h7m12.5s.", "quota", 4032.5),
        ("(429) Insufficient balance", "quota", None),
        (
            "Rate limit reached on tokens per min (TPM). Try again in 20ms. See billing",
            "rate_limited",
            0.02,
        ),
        ("Quota exceeded for requests_per_minute", "rate_limited", None),
        ("You've hit your rate limit, retry after 2 minutes", "rate_limited", 120),
        ("(400) thinking.budget_tokens must not exceed max_tokens", "rejected", None),
        (
            "(429) Server is temporarily limiting requests (not your usage limit)",
            "rate_limited",
            None,
        ),
        ("Exceeded token rate limit. See https://example.com/quotaincrease", "rate_limited", None),
        ("You exceeded your current quota, limit: 15. Please retry in 34s", "rate_limited", 34),
        ("Quota exceeded: RequestsPerDay. Please retry in 34s", "quota", 34),
        ("(429) Quota exceeded for concurrent_requests", "rate_limited", None),
        ("(429) Budget has been exceeded! Team=deepthink", "quota", None),
        ("(401) ExceededBudget: user over the line", "quota", None),
        ("(403) Key limit exceeded (total limit)", "quota", None),
        (
            "(429) Request too large on tokens per min (TPM): Limit 3, Requested 4",
            "context_overflow",
            None,
        ),
        ("Out of credit. It resets in 1 week and 2 hours", "quota", 612000),
        ("Out of credit. It resets in 2 months", "quota", 5184000),
        ("(429) Please wait 42 seconds", "rate_limited", 42),
        ("(400) The thinking budget exceeds the maximum", "rejected", None),
        ("(502) the load balancer has no upstream", "overloaded", None),
    ],
)
def test_a_spent_allowance_is_told_from_a_limit_that_passes(words, reason, wait):
    assert diagnose(words) == (reason, wait)
