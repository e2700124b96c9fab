"""The engine for rows that come in chunks: spilled to disk, or spread over Spark's executors."""
