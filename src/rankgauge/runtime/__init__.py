"""Threads, memory and errors."""
