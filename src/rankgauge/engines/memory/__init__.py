"""The engine for rows in NumPy arrays. The others use it on each of their partitions."""
