"""The public data sets: their readers, the manifest and the prepared copies."""
