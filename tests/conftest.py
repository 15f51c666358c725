import os
from pathlib import Path

import pytest
from hypothesis import settings
from matplotlib.figure import Figure

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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


@pytest.fixture(scope="module", autouse=True)
def blank_figures(request):
    """Save figures blank, since drawing takes most of a small run's time.

    They are still built. The tests of the report, and every target but `make test`, draw them too.
    """
    is_fast_target = "not system" in request.config.option.markexpr
    with pytest.MonkeyPatch.context() as patch:
        if is_fast_target and request.path.parent.name != "report":
            savefig = Figure.savefig
            patch.setattr(Figure, "savefig", lambda _, *args, **kw: savefig(Figure(), *args, **kw))
        yield
