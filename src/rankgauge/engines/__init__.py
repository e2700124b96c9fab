"""The engine protocol, and its engines for rows in memory, in partitions and in tensors."""
