import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_session import Exact, match
from tests.support.harness import ROOT

TABLE = json.loads((ROOT / "fixtures/matching-cases.json").read_text())
WORDS = st.sampled_from(["gpt", "5", "5.5", "4", "mini", "pro", "sol", "high", "x", "É", "a/b"])
TEXTS = st.lists(WORDS, min_size=1, max_size=4).map("-".join) | st.text(max_size=8)
LISTS = st.dictionaries(TEXTS, TEXTS, min_size=1, max_size=8)


@pytest.mark.parametrize(
    "case", TABLE["cases"], ids=lambda case: f"{case['list']}:{case['request']}"
)
def test_a_request_has_its_right_answer(case):
    offered = TABLE["lists"][case["list"]]
    found = match(case["request"], dict(offered["values"]), brand=offered["brand"])
    if "fails" in case:
        assert (found.id, list(found.candidates)) == (None, case.get("candidates", []))
    else:
        assert (found.id, found.by) == (case["id"], case["by"])


@given(LISTS)
def test_an_offered_id_matches_itself(offered):
    for id in offered:
        assert match(id, offered, brand="gpt").id == match(Exact(id), offered).id == id


@given(TEXTS, LISTS, st.randoms())
def test_the_order_of_a_list_never_changes_the_answer(request, offered, random):
    shuffled = dict(random.sample(list(offered.items()), len(offered)))
    first, second = (match(request, values, brand="gpt") for values in (offered, shuffled))
    assert (first.by, sorted(first.candidates)) == (second.by, sorted(second.candidates))


@pytest.mark.parametrize(
    ("request_", "id"),
    [
        (Exact("OPUS"), "opus"),
        ("glm-4", "glm-4.5v"),
        ("qwen2", "qwen2.5-coder"),
        ("", "a"),
        ("-", "a"),
    ],
)
def test_a_request_does_not_pick_another_product(request_, id):
    assert match(request_, {id: id}).candidates == ()


def test_text_is_normalised():
    assert (
        match("\uff27\uff30\uff34\u20115.5\u00a0", {"gpt-5.5": "5.5"}, brand="gpt").id == "gpt-5.5"
    )
