"""Device and thread-count selection."""

import ctypes
import logging
import os

import cv2

from redlesion.inference.errors import DeviceError

_log = logging.getLogger(__name__)


def resolve_device(device: str | None = None) -> str:
    """Return `device`, else `REDLESION_DEVICE`, else "cuda" if it is available, else "cpu"."""
    device = device or os.environ.get("REDLESION_DEVICE", "").strip().lower()
    if not device:
        return "cuda" if _has_cuda() else "cpu"
    if device.partition(":")[0] not in ("cpu", "cuda"):
        raise DeviceError(f"device must be cpu or cuda, got {device!r}")
    if device != "cpu" and not _has_cuda():
        _log.warning("Using the CPU, since no CUDA device is available.")
        return "cpu"
    return device


def get_worker_count() -> int:
    """Return how many photographs a batch works on at once: one for each core that may be used.

    That is OpenCV's CPU count, which respects container limits, capped by `OMP_NUM_THREADS` or 32.
    """
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return min(cv2.getNumberOfCPUs(), int(requested) if requested.isdigit() and int(requested) else 32)


def get_thread_count() -> int:
    """Return the number of threads for one forward pass, which gains nothing from more than 8."""
    return min(get_worker_count(), 8)


def _has_cuda() -> bool:
    """Check for NVIDIA's driver first, which avoids importing PyTorch on most machines."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
