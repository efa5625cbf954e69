"""Where a study runs: the store, Parquet shards, Ray and MLflow."""

import gc

# Every process of a run starts here, and then imports millions of lasting objects. At its default, the collector
# would walk them again and again.
gc.set_threshold(max(gc.get_threshold()[0], 50_000))
