"""The Python functions that users call. They do no arithmetic."""
