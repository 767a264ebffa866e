"""Images that show no retina and that no model is trained on, for testing rejection."""

from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image


def load_non_fundus_images() -> dict[str, np.ndarray]:
    """scikit-image's samples, two outer eyes cut from them, a drawn screen and noise, as RGB."""
    images = {}
    for path in sorted(Path(skimage.data.data_dir).glob("*")):
        if path.suffix in (".png", ".jpg") and path.stem not in ("retina", "microaneurysms"):
            with Image.open(path) as image:
                images[path.stem] = np.asarray(image.convert("RGB"))
    images["human outer eye"] = images["astronaut"][85:117, 185:225]
    images["cat's outer eye"] = images["chelsea"][65:165, 120:230]
    images["simulated screenshot"] = _draw_screenshot(images["coffee"])
    images["noise"] = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    images["orange noise"] = (images["noise"] * (0.3, 0.15, 0.05) + (150, 70, 20)).astype(np.uint8)
    # Upscaled, so that none is rejected for its size alone.
    return {
        name: cv2.resize(p, None, fx=1000 / p.shape[1], fy=1000 / p.shape[1]) for name, p in images.items()
    }


def _draw_screenshot(image: np.ndarray) -> np.ndarray:
    """A dark window with a title bar, lines of text and a warm-coloured image."""
    screen = np.full((768, 1366, 3), 20, np.uint8)
    screen[:40] = (60, 90, 150)
    for row in range(90, 740, 36):
        cv2.putText(
            screen, f"Appointment at {row // 60}:{row % 60:02}", (30, row), 0, 0.8, (230, 230, 230), 2
        )
    screen[100:700, 430:1330] = cv2.resize(image, (900, 600))
    return screen
