"""The whole photograph: its kind of view, its quality, the disc and fovea, and other disease."""
