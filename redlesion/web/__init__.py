"""The dashboard: its server, its viewer, and what its pages share."""
