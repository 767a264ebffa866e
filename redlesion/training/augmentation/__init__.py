"""Augmentation: batched on the device, from banks of artefacts and views that are drawn once."""
