"""Running work on Ray: as tasks, under Ray Train, and as Ray Tune trials."""
