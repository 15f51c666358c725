import psutil
from gpu_report import Step, report

HANGS = """
import subprocess, sys, time
worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print(worker.pid)
time.sleep(600)
"""


def test_the_report_goes_on_past_a_failure_and_a_hang(tmp_path):
    fails = Step("fails", ["-c", "print('x' * 10**6); raise ValueError('the cause')"])
    hangs, last = Step("hangs", ["-c", HANGS]), Step("last", ["-c", "print('3 ms')"], shown=100)
    assert not report([fails], [hangs, last], tmp_path / "report.md", seconds=6, at_once=2)
    text = (tmp_path / "report.md").read_text()
    assert [step.outcome for step in (fails, hangs, last)] == [
        "failed (1)",
        "out of time",
        "passed",
    ]
    assert "ValueError: the cause" in text and "3 ms" in text and len(text) < 5000
    worker = int(hangs.output)
    assert not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie"
