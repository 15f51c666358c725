"""The user's benchmark is known by the files that it uses, in whichever process."""

import cloudpickle

from lamaudit.core.store import Store
from lamaudit.policy.benchmarks.own import OwnBenchmark

BENCHMARK = """
import pathlib
class Table:
    def step(self, action):
        return pathlib.Path(__file__).with_name("friction.json").read_text()
class Reaching:
    fingerprint = lambda self, task: "never changes"
    simulator = lambda self, task: Table()
"""


def test_a_file_that_only_the_simulator_reads_changes_the_fingerprint(tmp_path):
    (tmp_path / "mine.py").write_text(BENCHMARK)
    fingerprints = []
    for friction in "112":
        (tmp_path / "friction.json").write_text(friction)
        benchmark = OwnBenchmark.of(f"{tmp_path}/mine.py:Reaching")
        benchmark.identify(Store(tmp_path / "store"))
        fingerprints.append(benchmark.fingerprint("reach"))
        sent = cloudpickle.loads(cloudpickle.dumps(benchmark))
        assert sent.simulator("reach").step(0) == friction
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
