import pytest

from tests.live.lab import open_lab


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def lab():
    with open_lab() as lab:
        yield lab
