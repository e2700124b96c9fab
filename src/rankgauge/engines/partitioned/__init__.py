"""The engine for rows in partitions, which are spilled to disk or on Spark."""
