"""A full disk, and SLURM's time limit."""

import json
import os
import signal
import subprocess
from pathlib import Path

from tests.cluster.braked import brake
from tests.cluster.conftest import ROOT
from tests.cluster.servers import BIN, Server, until
from tests.helpers import POLYPLAB, polyplab, save

SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && host=${1#*=}; shift; done
exec "$@" --node-ip-address="$host"
"""
SCONTROL = """#!/bin/bash
if [[ $1 == show ]]; then tr , '\\n' <<<"$3"; else touch requeued; fi
"""


def test_a_full_disk_gives_a_clear_error_and_a_store_that_resumes(study, local, tmp_path):
    script = f"""
        mount -t tmpfs -o size=64m none disk
        touch $BRAKES/generator.brake
        {POLYPLAB} run {study} --store disk/store 2>full.err & run=$!
        until ls disk/store/generator/*/checkpoint 2>/dev/null || ! kill -0 $run; do sleep 0.1; done
        cat /dev/zero >disk/filler 2>/dev/null; rm $BRAKES/generator.brake
        while kill -0 $run; do cat /dev/zero >>disk/filler; sleep 0.1; done 2>/dev/null
        wait $run; echo $? >status
        rm disk/filler && {POLYPLAB} run {study} --store disk/store && cp disk/store/studies/test/results.csv .
    """
    (tmp_path / "disk").mkdir()
    subprocess.run(["unshare", "--mount", "bash", "-c", script], cwd=tmp_path, check=True)
    error = (tmp_path / "full.err").read_text()
    assert (tmp_path / "status").read_text() == "2\n", error
    assert "No space left on device. Mend that and run again" in error and "Traceback" not in error
    assert (tmp_path / "results.csv").read_bytes() == (local / "studies/test/results.csv").read_bytes()


def test_sbatch_saves_on_sigterm_requeues_and_the_study_goes_on_with_fewer_workers(study, tmp_path, monkeypatch):
    """SLURM's two commands are stand-ins. No checkpoint is due by time, so the one that is found is SIGTERM's."""
    for name, script in {"srun": SRUN, "scontrol": SCONTROL}.items():
        save(tmp_path / name, script).chmod(0o755)
    monkeypatch.setenv("POLYPLAB_CHECKPOINT_SECONDS", "3600")
    slurm = {"SLURM_JOB_NODELIST": "127.0.0.5,127.0.0.6", "SLURM_JOB_ID": str(os.getpid()), "SLURM_CPUS_PER_TASK": "1"}
    arguments = [study, "--store", store := tmp_path / "store", "--set", "task.steps=2", "--set", "seeds=1"]
    script = [ROOT / "infra/deploy/study.sbatch", *arguments]
    batch = Server(tmp_path, script, env=slurm | {"PATH": f"{tmp_path}:{BIN}:{os.environ['PATH']}"}).start()
    try:
        with brake("generator"):
            until(lambda: list(store.glob("generator/*/progress.json")) or batch.process.poll())
            batch.process.send_signal(signal.SIGUSR1)
            assert batch.process.wait() == 128 + signal.SIGUSR1, (tmp_path / "server.log").read_text()
    finally:
        if batch.process.poll() is None:
            batch.kill()
    assert (tmp_path / "requeued").exists() and not Path(f"/tmp/polyplab-j{os.getpid()}").exists()
    stopped_at = json.loads(next(store.glob("generator/*/progress.json")).read_text())["step"]
    polyplab("run", *arguments, "--set", "generators.gan.workers=1")
    facts = json.loads(next(store.glob("generator/*/manifest.json")).read_text())["facts"]
    assert (facts["resumed_at"], facts["workers"]) == (stopped_at, 1)
    assert stopped_at
