"""Training for the published methods."""
