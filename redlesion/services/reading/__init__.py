"""The worklist, and loading, reading and signing a visit."""
