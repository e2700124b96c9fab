"""Find a log's files, and read each format."""
