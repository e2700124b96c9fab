"""The engine for rows in torch tensors, on any device and any number of ranks."""
