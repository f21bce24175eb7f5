"""Each test here runs on a real agent, and most run again on the transcript of that run.

With ACP_SESSION_RECORD=1 the live run writes the transcript.
"""

import os

import pytest

from tests.agents.stage import Stage
from tests.live.lab import open_lab

RECORDING = os.environ.get("ACP_SESSION_RECORD") == "1"


@pytest.fixture(params=["recorded", pytest.param("live", marks=pytest.mark.live)])
def stage(request):
    if request.param == "recorded":
        yield Stage(None, False)
        return
    with open_lab() as lab:
        yield Stage(lab, RECORDING and not request.node.get_closest_marker("unrecorded"))


def pytest_collection_modifyitems(items):
    def is_needed(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if given.get("stage") == "live":
            return given["anyio_backend"] == "asyncio"
        return "stage" not in given or not item.get_closest_marker("unrecorded")

    items[:] = filter(is_needed, items)
