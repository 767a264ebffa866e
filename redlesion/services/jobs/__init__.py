"""The persistent job queue and its workers."""
