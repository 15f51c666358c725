import pytest


@pytest.fixture
def no_rendering(monkeypatch):
    """Results are still stored and read back; drawing the report has its own tests."""
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *arguments: None)
