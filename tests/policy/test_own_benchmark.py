"""The user's benchmark carries the folder's identity for it, in whichever process."""

import cloudpickle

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


def test_its_fingerprint_holds_the_identity_in_a_worker_too(tmp_path):
    (tmp_path / "mine.py").write_text(BENCHMARK)
    (tmp_path / "friction.json").write_text("1")
    benchmark = OwnBenchmark.of(f"{tmp_path}/mine.py:Reaching").known_as("first")
    sent = cloudpickle.loads(cloudpickle.dumps(benchmark))
    assert sent.fingerprint("reach") == "never changes first"
    assert sent.simulator("reach").step(0) == "1"
