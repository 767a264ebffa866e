"""Image decoding, field detection, and the mapping between the original and the working frame."""
