"""Jobs on another cluster. Real ones would need an accounting database, so Slurm is a stub."""

import pytest
from support.slurm import stub_programs

from lamaudit.api.status import status
from lamaudit.core.errors import Unfinished

SBATCH = """
grep -q -- '--clusters=far' "$1" && echo 'Submitted batch job 7 on cluster far'
echo submitted >> "$0.calls"
"""
SQUEUE = """
name=$(echo "$@" | sed 's/.*--name=\\([^ ]*\\).*/\\1/')
case "$*" in *--clusters=far*) echo 'CLUSTER: far'; echo "$name|N/A|7|RUNNING|N/A|main|None";; esac
"""


@pytest.mark.parametrize("variable", [None, "SBATCH_CLUSTERS", "SLURM_CLUSTERS"])
def test_a_job_is_followed_and_cancelled_on_its_own_cluster(bench, monkeypatch, variable):
    programs = bench.root / "bin"
    scancel = 'echo "$@" >> "$0.calls"'
    stub_programs(programs, monkeypatch, sbatch=SBATCH, squeue=SQUEUE, scancel=scancel, srun="")
    with monkeypatch.context() as patch, pytest.raises(Unfinished):
        if variable:
            patch.setenv(variable, "far")
        bench.run(1, executor="slurm", detach=True, sbatch=() if variable else "clusters=far")
    assert [job.state for job in status(bench.out).jobs] == ["running"]
    with pytest.raises(Unfinished):
        bench.run(1, executor="slurm", detach=True)
    assert (programs / "sbatch.calls").read_text().split() == ["submitted"]

    next(bench.out.rglob("submitted.json")).unlink()
    with pytest.raises(Unfinished):
        bench.run(1, executor="slurm", detach=True, sbatch="clusters=far")
    assert "--clusters=far" in (programs / "scancel.calls").read_text().split()
