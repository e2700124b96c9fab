"""Open the sources that Spark reads."""
