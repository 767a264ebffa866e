"""The case viewer and the comparison of visits."""
