"""The objectives of a log that is spilled to disk or on Spark."""
