"""What is trained: generators, tasks, metrics and the loop that they share."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the hub's client reads it once, on import
