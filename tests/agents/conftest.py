"""Each test here runs on a real agent, and most run again on the transcript of that run.

With ACP_SESSION_RECORD=1 the live run writes the transcript.
"""

import os
import re
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from acp_session import open_session
from acp_session.testing import replay
from tests.live.lab import open_lab
from tests.support.harness import until
from tests.support.scenarios import RECORDED

RECORDING = os.environ.get("ACP_SESSION_RECORD") == "1"


class Stage:
    """A real agent in its `lab`, or else its recording, for which setting the scene is nothing."""

    def __init__(self, lab, keeps):
        self.lab = lab
        self.provider = lab.provider if lab else SimpleNamespace(script=[], seen=[])
        self._keeps = keeps
        self._numbers = count(1)

    def write(self, files):
        for name, content in files.items() if self.lab else ():
            self.lab.write(name, content)

    async def until_live(self, condition):
        if self.lab:
            await until(condition)

    @asynccontextmanager
    async def open(self, kind, name, *, runtime=None, opener=open_session, **keywords):
        """`runtime` holds the fields of the real agent's configuration."""
        number = next(self._numbers)
        name = re.sub(r"\W+", "-", name.lower()).strip("-") + (f"-{number}" if number > 1 else "")
        path = RECORDED / kind / f"{name}.jsonl"
        if self.lab is None:
            with replay(path) as recorded:
                async with opener(recorded, cwd="/project", **keywords) as session:
                    yield session
            return
        raw = self.lab.cwd.parent / path.name
        start = partial(opener, self.lab.runtime(kind, **runtime or {}), cwd=self.lab.cwd)
        try:
            async with start(transcript=raw, **keywords) as session:
                yield session
        finally:
            if self._keeps and raw.exists():
                self.lab.keep_as_fixture(raw, path)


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
