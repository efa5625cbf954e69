"""Where a study runs: the store, Parquet shards, Ray and MLflow."""
