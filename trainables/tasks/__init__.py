"""Models whose accuracy a study compares."""
