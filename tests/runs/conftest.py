from contextlib import suppress

import psutil
import pytest

from tests.helpers import generating, polyplab, write_study


def alive(processes):
    """Those that still run, each with its command line. Any may end while it is looked at."""
    commands = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                commands[process] = " ".join(process.cmdline())
    return commands


def small_study(folder, source, generator="fcvgan", task="unetpp"):
    """Every kind of stage, with two workers, and long enough to be interrupted."""
    sections = generating(source, model=generator, workers=2, steps=60)
    sections["synthetic"]["encoded"] = {"generator": "gan", "latent": "encoder"}
    sections["arms"]["=<b>pre$^$"] = {"add": "prior", "use": "pretrain"}
    return write_study(folder, **sections, task={"model": task, "width": 2, "steps": 60}, note="<script>drawn</script>")


@pytest.fixture(scope="session")
def finished(drawn, tmp_path_factory):
    """The folder of a study that ran unbroken, and what the command printed."""
    folder = tmp_path_factory.mktemp("finished")
    return folder, polyplab("run", small_study(folder, drawn), cwd=folder)
