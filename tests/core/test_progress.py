import io
import sys
import time
from types import SimpleNamespace

import pytest

from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal import progress as module
from lamaudit.core.terminal.progress import duration, progress, working
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_plain_lines_are_few_and_give_the_time_left(clock, capsys):
    with progress("Encoding", 120) as bar:
        for step in range(1, 121):
            clock.now = step / 10
            bar.advance()
    assert capsys.readouterr().err.splitlines() == [
        "Encoding: started",
        "Encoding: 41%, about 7 s left",
        "Encoding: 83%, about 2 s left",
        "Encoding: 100%, took 12 s",
    ]


def test_a_stage_that_reports_nothing_still_breaks_a_long_silence(clock, capsys):
    with working("Reading"):
        pass
    with working("Scoring"), working("Loading the model"):
        clock.now = 6
        for _ in range(1000):
            if said := capsys.readouterr().err:
                break
            time.sleep(0.01)
    assert said.strip() == "Loading the model: 6 s so far"


def test_the_time_left_is_weighted_by_cost(clock, capsys, tmp_path):
    def job(key, cost):
        def work(store, missing, device):
            with progress("inner", 1):
                clock.now += 20 * cost
            yield key, Entry()

        return Job((key,), key, work, cost)

    jobs = [job("a", 1), job("b", 8), job("c", 1)]
    run_jobs(jobs, Store(tmp_path), ExecutionSettings(workers=1, device="cpu"), "Training")
    said = capsys.readouterr().err
    assert "80%" in said and "about 40 s left" in said and "inner" not in said


def test_a_long_step_inside_a_stage_gives_its_own_time_left(clock, capsys):
    with progress("Auditing", 2) as bar:
        bar.advance(1, "now on [mine]")
        with progress("Encoding", 4) as step:
            clock.now = 10
            step.advance()
        bar.advance(1, "")
    assert capsys.readouterr().err.splitlines() == [
        "Auditing: started",
        "Auditing: now on [mine], Encoding: 25%, about 30 s left",
        "Auditing: 100%, took 10 s",
    ]


def test_a_terminal_gets_a_bar_with_the_title_as_written(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress("[bold]{data}", 2) as bar:
        bar.advance(2)
    assert all(part in terminal.getvalue() for part in ("[bold]{data}", "100%", "━"))


def test_the_time_under_a_terminal_s_bar_is_no_silence(monkeypatch, clock):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    with working("Preparing"):
        with progress("Training", 1):
            clock.now += 60
        module._stages.report()
        assert "Preparing" not in terminal.getvalue()
        clock.now += 60
        module._stages.report()
        assert "Preparing" in terminal.getvalue()


def test_durations():
    assert [duration(s) for s in (0.4, 59.6, 185, 7260)] == [
        "0 s",
        "1 min 00 s",
        "3 min 05 s",
        "2 h 01 min",
    ]
