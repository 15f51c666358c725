"""A private Slurm cluster: its own munge key and slurm.conf, and two nodes on 127.0.0.1."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support.jobs import until

NODES = ("node1", "node2")

CONFIGURATION = """
ClusterName=lamaudit
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/%n.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=10
ReturnToService=2
GresTypes=gpu,lscratch
NodeName=DEFAULT CPUs=1 RealMemory=2000
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} Gres=gpu:a100:1,lscratch:99
PartitionName=main Nodes=node1,node2 Default=YES State=UP
PartitionName=closed Nodes=node1,node2 State=DOWN
PartitionName=brief Nodes=node1,node2 MaxTime=5 State=UP
"""


def slurm(*command):
    """The output of a Slurm command."""
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def submissions():
    """The name of every array that the cluster has been given."""
    return set(slurm("squeue", "--noheader", "--all", "--states=all", "--format=%j").split())


def queue_is_empty():
    return not slurm("squeue", "--noheader", "--all").strip()


def stub_programs(folder, monkeypatch, **scripts):
    """Put shell scripts of these names first on PATH."""
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def _program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if found is None:
        pytest.fail(f"{name} is missing: install slurmctld, slurmd, slurm-client and munge")
    return found


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def _daemon(root, name, *arguments):
    with (root / "daemons.log").open("a") as log:
        process = subprocess.Popen([_program(name), *arguments], stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _nodes_are_idle():
    answer = subprocess.run(["sinfo", "-hN", "-pmain", "-o%t"], capture_output=True, text=True)
    return answer.stdout.split() == ["idle"] * len(NODES)


@contextmanager
def private_cluster():
    """Run the cluster for the block, with SLURM_CONF pointing at it."""
    with ExitStack() as stack:
        # A short path, since it holds sockets; munged wants it open to its clients.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        root.chmod(0o755)
        for name in ("state", *(f"spool-{node}" for node in NODES)):
            (root / name).mkdir()
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(secrets.token_bytes(128))
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        text = CONFIGURATION.format(root=root, host=host, user=user, ports=_free_ports(3))
        (root / "slurm.conf").write_text(text)
        # Slurm wants a device file for a GPU, and any will do for scheduling.
        (root / "gres.conf").write_text(
            "NodeName=node2 Name=gpu Type=a100 File=/dev/null\n"
            "NodeName=node2 Name=lscratch Count=99 Flags=CountOnly\n"
        )

        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
            patch.delenv(name)
        patch.setenv("SLURM_CONF", str(root / "slurm.conf"))

        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]
        options = ["--foreground", "--origin=127.0.0.1", f"--socket={root}/munge.socket"]
        try:
            stack.enter_context(_daemon(root, "munged", *options, *files))
            until((root / "munge.socket").exists, 30)
            stack.enter_context(_daemon(root, "slurmctld", "-D", "-c"))
            for node in NODES:
                stack.enter_context(_daemon(root, "slurmd", "-D", "-N", node))
            until(_nodes_are_idle, 60)
        except AssertionError:
            pytest.fail(f"Slurm did not start:\n{(root / 'daemons.log').read_text()}")
        try:
            yield
        finally:
            slurm("scancel", f"--user={user}")
            until(queue_is_empty)
