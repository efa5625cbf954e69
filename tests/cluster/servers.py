"""Real servers on loopback, which a test may kill and start again."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
S3, POSTGRES, MLFLOW, GCS, DASHBOARD = 8333, 5432, 5000, 6379, 8265  # the network is the tests' own
SECRETS = {name: f"hunter2-{name}" for name in ("AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_PASSWORD", "RAY_AUTH_TOKEN")}


def until(condition, seconds=480):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class Server:
    def __init__(self, folder, command, port=None, env=(), **options):
        folder.mkdir(exist_ok=True)
        self.folder, self._command, self._port = folder, list(map(str, command)), port
        self._options = {"cwd": folder, "env": os.environ | dict(env), "start_new_session": True} | options
        self.process = None

    def start(self):
        if not self.process:
            with (self.folder / "server.log").open("a") as log:
                self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        return self

    def ready(self):
        until(lambda: listens(self._port) or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        return self

    def family(self):
        is_up = self.process and self.process.poll() is None
        return psutil.Process(self.process.pid).children(recursive=True) if is_up else []

    def kill(self):
        if self.process:
            for each in [*self.family(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self.process.wait()
            self.process = None


def seaweedfs(folder):
    options = ["-ip=127.0.0.1", "-s3", "-volume.max=0", "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    return Server(folder, ["weed", "server", f"-dir={folder}", *options], S3)


def postgres(folder):
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    if user:  # PostgreSQL refuses root
        shutil.chown(folder, **user)
    subprocess.run(["initdb", "--no-sync", "--username=mlflow", folder / "data"], check=True, cwd=folder, **user)
    return Server(folder, ["postgres", "-D", "data", "-k", folder, "-h", "127.0.0.1"], POSTGRES, **user)


def mlflow(folder):
    store = ["--backend-store-uri", "postgresql+psycopg2://mlflow@127.0.0.1/postgres"]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return Server(folder, [BIN / "mlflow", "server", "--workers", 1, *store], MLFLOW, quiet)


def ray_node(folder, python, number, hidden=None):
    """Number 0 is the head. Each has a home, a cache and an address of its own, and a worker cannot see `hidden`."""
    folder.mkdir()
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    command = [python, "-m", "ray.scripts.scripts", "start", "--block", f"--temp-dir={folder}"]
    command += [f"--node-ip-address=127.0.0.{number + 2}", "--object-store-memory=200000000"]
    command += ["--min-worker-port=0", "--max-worker-port=0"]
    if number:
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
        command = [*hide, *command, f"--address=127.0.0.2:{GCS}", "--num-cpus=1", "--dashboard-agent-listen-port=0"]
    else:
        command += ["--head", "--num-cpus=0"]
    environment = {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache"), "RAY_health_check_period_ms": "500"}
    return Server(folder, command, DASHBOARD, environment | {"PATH": f"{python.parent}:/usr/bin:/bin"})
