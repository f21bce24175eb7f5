"""A real agent, or its recording, behind one interface."""

import re
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

from acp_session import open_session
from acp_session.testing import replay
from tests.support.harness import until
from tests.support.scenarios import RECORDED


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
        start = partial(opener, self.lab.runtime(kind, **runtime or {}), cwd=self.lab.cwd_there)
        try:
            async with start(transcript=raw, **keywords) as session:
                yield session
        finally:
            if self._keeps and raw.exists():
                self.lab.keep_as_fixture(raw, path)
