"""A lab: a Ray head and two worker nodes that lack polyplab, SeaweedFS, and MLflow on PostgreSQL."""

import json
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.cluster import braked, servers
from tests.cluster.servers import BIN, until
from tests.helpers import generating, own_models, polyplab, save, write_study

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def own_network(isolated_environment, tmp_path_factory):
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] or not shutil.which("weed"):
        pytest.skip("needs the network and the servers that `make test-cluster` gives")
    for name, value in {
        "POLYPLAB_CHECKPOINT_SECONDS": "0.5",
        "RAY_USAGE_STATS_ENABLED": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        "BRAKES": str(tmp_path_factory.mktemp("brakes")),
    }.items():
        isolated_environment.setenv(name, value)


@pytest.fixture(scope="session")
def disks():
    """With a short path, since Ray puts sockets there."""
    with tempfile.TemporaryDirectory(prefix="lab", dir="/tmp", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)
        (Path(folder) / "driver").mkdir()
        yield Path(folder)


@pytest.fixture(scope="session")
def study(drawn, disks):
    """A generator on two workers, and the manual's own segmenter. The data lies outside its folder."""
    own_models(folder := disks / "driver/study")
    shutil.copy(braked.__file__, folder)
    save(folder / "both.py", "import braked, mine\nclass Shallow(braked.Braked, mine.Shallow): pass")
    sections = generating(shutil.copytree(drawn, disks / "driver/data"), model="braked:Gan", workers=2, steps=120)
    return write_study(folder, **sections, task={"model": "both:Shallow", "preset": None, "steps": 1000})


@pytest.fixture(scope="session")
def local(study, disks):
    """The store of a run on a private Ray."""
    polyplab("run", study, "--store", disks / "driver/local")
    return disks / "driver/local"


def bare_python(folder):
    """It sees the packages of this one, but for polyplab. Also gives a runtime environment that installs that."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    (next(folder.glob("bare/lib/*/site-packages")) / "others.pth").write_text(sysconfig.get_path("purelib"))
    assert subprocess.run(
        [folder / "bare/bin/python", "-c", "import infra"], cwd=folder, capture_output=True
    ).returncode
    for name in ("infra", "orchestrator", "search_spaces", "trainables"):
        shutil.copytree(ROOT / name, folder / "source" / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    offline = ["--no-index", "--no-deps"]
    subprocess.run([BIN / "pip", "wheel", *offline, "--no-build-isolation", "./source"], cwd=folder, check=True)
    packages = {"packages": [str(next(folder.glob("*.whl")))], "pip_install_options": [*offline, "--ignore-installed"]}
    return folder / "bare/bin/python", json.dumps({"pip": packages})


def make_bucket():
    with suppress(ClientError):
        return boto3.client("s3").create_bucket(Bucket="lab")


@pytest.fixture(scope="module")
def lab(disks, local):
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        addresses = {"AWS_ENDPOINT_URL": servers.S3, "MLFLOW_TRACKING_URI": servers.MLFLOW}
        for name, value in ({k: f"http://127.0.0.1:{port}" for k, port in addresses.items()} | servers.SECRETS).items():
            patch.setenv(name, value)
        patch.setenv("MLFLOW_TRACKING_USERNAME", "lab")
        patch.setenv("RAY_AUTH_MODE", "token")

        def started(server):
            stack.callback(server.kill)
            return server.start()

        (disks / "postgres").mkdir()
        s3, database = started(servers.seaweedfs(disks / "s3")), started(servers.postgres(disks / "postgres"))
        python, environment = bare_python(disks)
        database.ready()
        mlflow, head = (
            started(servers.mlflow(disks / "mlflow")),
            started(servers.ray_node(disks / "driver/head", python, 0)),
        )
        head.ready()
        workers = [started(servers.ray_node(disks / f"n{n}", python, n, disks / "driver")) for n in (1, 2)]
        s3.ready(), mlflow.ready(), until(make_bucket)
        yield SimpleNamespace(s3=s3, mlflow=mlflow, head=head, workers=workers, environment=environment, disks=disks)
