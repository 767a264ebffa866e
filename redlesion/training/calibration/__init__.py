"""Fit the scorer, the forest and every threshold, on photographs that the networks have not seen."""
