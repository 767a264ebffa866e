"""Statistics of the screening programme."""
