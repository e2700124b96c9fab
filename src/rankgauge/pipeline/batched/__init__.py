"""Run the pipeline on a log that comes in batches, from spill files or from Spark."""
