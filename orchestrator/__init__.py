"""What to run, and what it means. `orchestrator.api` is the way in."""
