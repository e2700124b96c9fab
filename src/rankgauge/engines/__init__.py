"""One protocol, and three ways to hold rows: in memory, in partitions and in tensors."""
