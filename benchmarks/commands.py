"""How long the command takes to answer."""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import race

if __name__ == "__main__":
    command = [str(Path(sys.executable).with_name("polyplab")), "--help"]
    race("polyplab --help", {"polyplab": lambda: subprocess.run(command, capture_output=True, check=True)}, rounds=10)
