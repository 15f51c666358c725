import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from matplotlib.figure import Figure

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--stand-in", action="store_true", help="Run the cuda tests without a GPU.")


@pytest.fixture(autouse=True)
def on_the_stand_in(request):
    """Whether a `cuda` test runs on support/stand_in, where it should take few steps."""
    if request.config.option.stand_in and request.node.get_closest_marker("cuda"):
        from support.stand_in.install import stand_in

        with stand_in():
            yield True
    else:
        yield False


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    if not SHARED_DATA.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the real recordings in {SHARED_DATA}")
        pytest.skip("the real recordings (../shared/data) are not here")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests out of the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMAUDIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def without_idle_waits():
    """No test cuts the power, and none needs the imported libraries' objects collected."""
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def blank_figures(request):
    """Save figures blank, since drawing takes most of a small run's time.

    They are still built. The tests of the report, and the slow targets, draw them too.
    """
    is_fast_target = (
        "not system" in request.config.option.markexpr or request.config.option.stand_in
    )
    with pytest.MonkeyPatch.context() as patch:
        if is_fast_target and request.path.parent.name != "report":
            savefig = Figure.savefig
            patch.setattr(Figure, "savefig", lambda _, *args, **kw: savefig(Figure(), *args, **kw))
        yield


@pytest.fixture
def no_rendering(monkeypatch):
    """Results are still stored and read back; drawing the report has its own tests."""
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *arguments: None)
