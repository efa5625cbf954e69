"""Shared fixtures. Nothing heavy is imported here, so the model tests run on a bare GPU machine."""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a costly fixture stay in one process."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        item.add_marker(pytest.mark.xdist_group("reports" if item.path.parent.name == "reports" else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test reaches the developer's cluster, store, MLflow server or cloud account."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "RAY_", "POLYPLAB_STORE"))]:
            patch.delenv(name)
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        for name, value in {
            "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")),
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }.items():
            patch.setenv(name, value)
        yield patch


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("POLYPLAB_TEST_DATA")):
        pytest.skip("POLYPLAB_TEST_DATA names no folder of real images")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def s3(isolated_environment):
    """A client of an S3 server on loopback."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    isolated_environment.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    yield boto3.Session().client("s3")
    server.stop()


@pytest.fixture
def bucket(s3):
    s3.create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """60 drawn frames of 30 patients. Copy it before changing it."""
    from orchestrator.datasets.drawn import draw_dataset

    draw_dataset(folder := tmp_path_factory.mktemp("drawn"), 60)
    return folder
