"""Shared network parts, inference runtimes, and model cards."""
