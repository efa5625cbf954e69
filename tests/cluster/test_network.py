"""A local run tries to reach nothing but loopback."""

import re
import shutil
import subprocess

import pytest

from tests.helpers import POLYPLAB, generating, write_study

# With no route out, even a regression here could send nothing. strace still sees every attempt.
OFFLINE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_strace_sees_only_loopback(drawn, tmp_path):
    if not all(map(shutil.which, ["strace", "unshare"])) or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("needs strace, ip and a network namespace")
    study = write_study(tmp_path, **generating(drawn, workers=2, steps=2), seeds=1)
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmmsg", "-s", "0", "-o", "trace"]
    subprocess.run([*OFFLINE, *trace, POLYPLAB, "run", study], cwd=tmp_path, check=True)
    text = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', text))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1"}
    assert "htons(53)" not in text
