import compileall
import os
from itertools import count

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.support.harness import ROOT, ScriptedAgent
from tests.support.scripted import Scripted

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite(
    "tests.support.stores", "tests.store.conversations", "tests.store.fleet"
)


def pytest_configure(config):
    """Hundreds of subprocesses import these, and would each compile them where none is cached."""
    if not hasattr(config, "workerinput"):
        for folder in ("acp_session", "tests/support"):
            compileall.compile_dir(ROOT / folder, quiet=2)


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test reads or writes the user's own store or configuration."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in (
        "ACP_SESSION_STORE",
        "ACP_SESSION_CONFIG",
        "ACP_SESSION_SCOPE",
        "ACP_SESSION_RECORD",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def unconfigured_logging():
    """`capture_logs` leaves structlog configured, and so printing."""
    structlog.reset_defaults()


@pytest.fixture
def scripted(tmp_path):
    """Makes scripted agents. Every test that uses one also checks that no process of it is left."""
    agents, numbers = [], count()

    def make(behaviour=Scripted, **given):
        log = tmp_path / f"agent-{os.getpid()}-{next(numbers)}.jsonl"
        agents.append(ScriptedAgent(log, behaviour, given))
        return agents[-1]

    yield make
    assert [pid for agent in agents for pid in agent.survivors()] == []


@pytest.fixture
def agent(scripted):
    return scripted()
