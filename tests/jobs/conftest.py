import pytest
from support.jobs import Bench
from support.slurm import private_cluster


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    yield made
    made.let_go()


@pytest.fixture(scope="session")
def cluster():
    with private_cluster():
        yield
