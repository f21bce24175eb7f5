import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_session.transport.framing import Framer, LimitExceeded, decode
from tests.support.strategies import JSON

MESSAGES = JSON.map(lambda value: {"jsonrpc": "2.0", "params": value})
FRAGMENTS = st.sampled_from(
    [b"\n", b"\r\n", b'{"jsonrpc":"', b'"}', b"\\ud83d", b"\\", b"\x1b[0m", b"\xc3", b'{"a":' * 250]
)
BYTES = st.lists(
    FRAGMENTS | st.binary(max_size=6) | MESSAGES.map(lambda m: json.dumps(m).encode() + b"\n")
).map(b"".join)
CUTS = st.lists(st.integers(0, 200))


def read(data, cuts=()):
    framer, messages = Framer(), []
    try:
        for start, end in pairwise([0, *sorted(cuts), None]):
            messages += filter(None, map(decode, framer.lines(data[start:end])))
        messages += filter(None, map(decode, framer.lines(b"\n")))
    except LimitExceeded as excess:
        return str(excess)
    return messages


@given(BYTES, CUTS)
def test_any_bytes_split_anywhere_read_the_same(data, cuts):
    assert read(data, cuts) == read(data)


@given(st.lists(MESSAGES), CUTS, st.sampled_from(["\n", "\r\n", "\nbanner\n\x1b[K"]))
def test_messages_come_out_as_they_went_in(messages, cuts, between):
    data = between.join(json.dumps(message, ensure_ascii=False) for message in messages)
    assert read(data.encode(), cuts) == messages


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (rb"a\ud83d", "a\ufffd"),
        (rb"\ude00 \ud83d\ude00", "\ufffd \U0001f600"),
        (rb"\\ud83d \ud83d", "\\ud83d \ufffd"),
        (b"a\xc3", "a\ufffd"),
    ],
)
def test_half_a_character_costs_only_itself(written, text):
    assert decode(b'{"jsonrpc": "%s"}' % written) == {"jsonrpc": text}


def test_nesting_is_read_up_to_the_stated_limit():
    def nested(depth):
        return b'{"jsonrpc":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert len(read(nested(200))) == 1
    assert read(nested(203)) == "sent JSON nested more than 200 deep"


@pytest.mark.parametrize("value", [b'{"a":1},', b"[[[[]]]],", b'"\\",",', b"1,"])
def test_a_line_of_too_many_values_is_refused_and_as_much_text_is_not(value):
    values = value * 1_100_000
    reads = range(0, len(values) * 2, 16384)
    assert "1,000,000 JSON values" in read(b'{"jsonrpc":[%b0]}' % values, reads)
    assert len(read(json.dumps({"jsonrpc": values.decode()}).encode(), reads)[0]["jsonrpc"]) == len(
        values
    )
