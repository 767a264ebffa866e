"""Errors caused by the installation or the hardware, never by a photograph. Messages are user-facing."""


class ModelError(OSError):
    """A model is missing, damaged, or incompatible with this code."""


class DeviceError(ModelError):
    """The CPU or GPU failed to run a network."""
