import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_session.protocol import PermissionRequest, RawUpdate, ToolCall, ToolDiff
from acp_session.protocol.open_tool_calls import OpenToolCalls
from acp_session.protocol.streaming import in_runs
from acp_session.protocol.updates import read_update
from acp_session.testing import Transcript
from tests.support.scenarios import SCENARIOS
from tests.support.strategies import JSON


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_a_real_update_is_typed_and_dumps_as_it_arrived(scenario):
    for entry in Transcript.load(scenario.path).entries:
        if entry.message.get("method") == "session/update":
            _, update = read_update(entry.message["params"])
            assert not isinstance(update, RawUpdate)
            assert json.loads(update.model_dump_json()) == entry.message["params"]["update"]


def test_a_null_stays_and_unknown_tool_output_costs_only_itself():
    content = [{"type": "diff", "path": "a", "newText": "b"}, {"type": "hologram"}]
    raw = {
        "sessionUpdate": "tool_call_update",
        "toolCallId": "t",
        "title": None,
        "content": content,
    }
    _, update = read_update({"sessionId": "s", "update": raw})
    assert [type(item) for item in update.content] == [ToolDiff, dict]
    assert update.model_dump() == raw


TEXT = st.fixed_dictionaries({"type": st.just("text"), "text": st.text(max_size=4) | JSON})
UPDATE = st.fixed_dictionaries(
    {"sessionUpdate": st.sampled_from(["agent_message_chunk", "tool_call", "plan"]) | JSON},
    optional={"content": TEXT | JSON, "toolCallId": st.just("t") | JSON, "_meta": JSON},
)


@given(
    st.lists(
        st.fixed_dictionaries({"sessionId": st.sampled_from("ab"), "update": UPDATE}), max_size=6
    )
)
def test_the_shortcut_reads_what_the_usual_way_does_in_the_same_order(notifications):
    envelope = {"jsonrpc": "2.0", "method": "session/update"}
    read = []
    for item in in_runs([json.dumps(envelope | {"params": p}).encode() for p in notifications]):
        if isinstance(item, tuple):
            read += [(item[0], update) for update in item[1]]
        else:
            read.append(read_update(json.loads(item)["params"]))
    assert read == [read_update(params) for params in notifications]


def test_an_unfinished_tool_call_is_remembered_for_one_more_turn_only():
    calls, titles = OpenToolCalls(), []
    asked = PermissionRequest(session_id="s", tool_call={"toolCallId": "t"}, options=[])
    calls.note(ToolCall(tool_call_id="t", title="Build"))
    for _ in range(3):
        titles.append(calls.complete(asked).tool_call.title)
        calls.start_turn()
    assert titles == ["Build", "Build", None]
