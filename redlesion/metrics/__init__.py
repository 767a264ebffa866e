"""Accuracy metrics and their 95% confidence intervals. Pure functions of arrays, with no I/O."""
