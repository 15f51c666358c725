from contextlib import suppress

import pytest
from support.jobs import Bench, until

from lamaudit.audit.flow import each_part
from lamaudit.core.errors import Unfinished
from lamaudit.core.results import Results
from lamaudit.core.storage.store import Store
from lamaudit.jobs.run import run_jobs
from lamaudit.jobs.settings import ExecutionSettings

STAGES = ("features", "cell")


def share(root, numbers, shard, cost=lambda number: 1):
    root.mkdir()
    bench = Bench(root)
    jobs = [bench.job(number, cost=cost(number)) for number in numbers]
    with suppress(Unfinished):
        run_jobs(jobs, Store(bench.out), ExecutionSettings(workers=1, shard=shard), "cells")
    return set(bench.started())


def test_shards_divide_the_jobs_by_their_keys_alone(tmp_path):
    shares = [share(tmp_path / str(index), range(20), f"{index}/3") for index in (1, 2, 3)]
    assert sorted(key for keys in shares for key in keys) == sorted(f"cell/{n}" for n in range(20))
    assert all(shares)
    fewer = share(tmp_path / "fewer", range(19, 5, -1), "2/3", cost=lambda number: number)
    assert fewer == {key for key in shares[1] if int(key[5:]) > 5}


def test_shards_in_turn_need_one_command_each_whatever_the_stages(bench):
    with pytest.raises(Unfinished, match="shard 2/2 is done"):
        bench.run(8, stages=STAGES, shard="2/2")
    assert bench.run(8, stages=STAGES, shard="1/2") == {}
    assert sorted(bench.started()) == sorted(bench.files()) and len(bench.files()) == 16


def test_shards_at_once_share_a_prerequisite_and_repeat_nothing(bench):
    bench.hold(*range(8))
    runs = [bench.spawn(8, stages=STAGES, shard=f"{index}/3") for index in (1, 2, 3)]
    until(lambda: len(bench.started()) == 3)
    bench.let_go()
    said = [run.communicate(timeout=60)[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert any("left to other shards" not in text for text in said)
    assert sorted(bench.started()) == sorted(bench.files()) and len(bench.files()) == 16


def test_a_shard_takes_over_the_prerequisite_of_one_that_died(bench):
    bench.hold(0)
    first = bench.spawn(1, stages=STAGES, shard="1/2")
    bench.pid("features/0")
    second = bench.spawn(1, stages=STAGES, shard="2/2")
    assert "features: started" in second.stderr.readline()
    first.kill()
    first.communicate()
    bench.let_go()
    second.communicate(timeout=60)
    assert second.returncode == 0 and bench.pid("features/0") == second.pid


def test_a_failure_shows_in_its_own_shard_and_in_the_last(bench, tmp_path):
    broken = min(share(tmp_path / "probe", range(8), "1/2"))
    (bench.root / f"break-{broken[5:]}").touch()
    with pytest.raises(Unfinished, match="shard 1/2 has ended with failures") as raised:
        bench.run(8, shard="1/2")
    assert raised.value.exit_status == 1
    assert list(bench.run(8, shard="2/2")) == [broken]


def test_a_shard_that_ends_last_reports_a_data_set_that_it_had_left_unfinished(bench):
    def part(stage, shard):
        settings = ExecutionSettings(workers=1, shard=shard)
        run_jobs(bench.jobs(8, stage=stage), Store(bench.out), settings, stage)
        return Results("run", stage)

    def overtaken():
        with pytest.raises(Unfinished):
            each_part([lambda: part("a", "2/2"), lambda: part("b", "2/2")])
        return part("b", "1/2")

    parts = each_part([lambda: part("a", "1/2"), overtaken])
    assert [each.subject for each in parts] == ["a", "b"] and len(bench.started()) == 16
