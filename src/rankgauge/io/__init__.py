"""Open files, frames and Spark sources, and read their columns."""
