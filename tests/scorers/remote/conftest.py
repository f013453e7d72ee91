import pytest

from safetyniah.scorers.remote import pool, retries
from support.servers import Mock


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(pool, "OUTAGE_SECONDS", 0.05)


@pytest.fixture
def mock(tiny_guard):
    with Mock(tiny_guard) as server:
        yield server
