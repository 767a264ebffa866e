import cv2
import pytest

from redlesion.imaging import simulate


@pytest.fixture(scope="session")
def small():
    """A simulated eye that is quick to encode, and not square, so that a wrong rotation is detected."""
    return cv2.resize(simulate.simulate_grade(2).pixels, (320, 288), interpolation=cv2.INTER_AREA)
