"""Find the disc, the fovea and the side with the landmark network."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from redlesion.domain.grades import Eye
from redlesion.image_model.outputs import View
from redlesion.inference.runtimes import Network

SIDE = 192
"""The side of the thumbnail that the network takes, in pixels."""

SUBJECTS = (View.ORDINARY, View.SWAPPED, View.MONOCHROME, View.NO_RETINA)
OUTPUTS = (*SUBJECTS, "disc in view", "fovea in view", "left eye", "disc radius")
"""All are logits but the last, which is the logarithm of the radius over `TYPICAL_DISC_RADIUS`."""

TYPICAL_DISC_RADIUS = 0.075
"""As a fraction of the field's diameter."""

CONTRACT = {
    "outputs": list(map(str, OUTPUTS)),
    "preprocessing": f"{SIDE} px thumbnail, logarithm less its mean",
}

_BLACK_OFFSET = 8  # grey levels; it limits the noise of a dark channel
_PEAK_RADIUS = 0.07  # fraction of the field over which a peak's probability is summed
_MIN_PEAK_PROBABILITY = 0.1
_FOVEA_DISTANCE = (1.5, 4.0)  # from the disc, in disc diameters
_MAX_FOVEA_ANGLE = np.radians(25)  # from the horizontal; the labelled training eyes reach 20°
_CONFIDENT_SIDE = 0.95
_OVERRULING_SIDE = 0.995  # a recorded side that the network contradicts this surely is not used


@dataclass(frozen=True)
class Landmarks:
    """x, y and radius as fractions of the thumbnail's side. What is out of view or in doubt is None.

    `subject` is the most probable of `SUBJECTS`: a second opinion on whether this is a colour retina.
    """

    subject: View
    disc: np.ndarray | None
    disc_radius: float
    fovea: np.ndarray | None
    eye: Eye | None


def normalise_exposure(thumbnail: np.ndarray) -> np.ndarray:
    """Return the uint8 logarithm less its mean, so that exposure hardly matters and colour is kept."""
    is_inside = thumbnail.any(axis=2, keepdims=True)
    logs = np.log(thumbnail.astype(np.float32) + _BLACK_OFFSET)
    mean = (logs * is_inside).sum() / max(1, 3 * is_inside.sum())
    return ((logs - mean) * 64 * is_inside + 128.5).clip(0, 255).astype(np.uint8)


def find_landmarks(network: Network, thumbnail: np.ndarray, known_eye: Eye | None = None) -> Landmarks:
    """Average the outputs for a `SIDE`-sided RGB `thumbnail` and for its mirror image, the other eye."""
    image = normalise_exposure(thumbnail)
    (heat, outputs), (mirrored_heat, mirrored_outputs) = network(image), network(image[:, ::-1].copy())
    mirrored_outputs[OUTPUTS.index("left eye")] *= -1
    return decode_landmarks(
        (heat + mirrored_heat[..., ::-1]) / 2, (outputs + mirrored_outputs) / 2, known_eye
    )


def decode_landmarks(heat: np.ndarray, outputs: np.ndarray, known_eye: Eye | None = None) -> Landmarks:
    """Locate the landmarks. The fovea is searched for only on the temporal side of the disc.

    Args:
        heat: `(2, size, size)` logits of the disc and the fovea.
        outputs: One value for each of `OUTPUTS`.
        known_eye: The side on record, if any. `Landmarks.eye` is still the photograph's own.
    """
    disc_in_view, fovea_in_view, left = expit(outputs[len(SUBJECTS) : -1])
    points = (np.indices(heat.shape[1:])[::-1].reshape(2, -1).T + 0.5) / heat.shape[1]
    disc_map, fovea_map = softmax(heat.reshape(2, -1), axis=1)
    radius = float(TYPICAL_DISC_RADIUS * np.exp(outputs[-1]))
    predicted_eye, confidence = (Eye.LEFT, left) if left > 0.5 else (Eye.RIGHT, 1 - left)
    side = known_eye if known_eye and confidence < _OVERRULING_SIDE else predicted_eye

    disc = _locate_peak(disc_map, points) if disc_in_view > 0.5 else None
    if disc is None:  # without a disc, only a fovea near the centre is plausible
        is_plausible = np.linalg.norm(points - 0.5, axis=1) < 0.2
    else:
        across, down = ((points - disc) / (2 * radius)).T
        distance, temporal = np.hypot(across, down), across if side is Eye.LEFT else -across
        is_level = abs(np.arctan2(down, temporal)) < _MAX_FOVEA_ANGLE
        is_plausible = is_level & (distance > _FOVEA_DISTANCE[0]) & (distance < _FOVEA_DISTANCE[1])
    fovea = _locate_peak(fovea_map * is_plausible, points) if fovea_in_view > 0.5 else None
    is_confirmed = disc is not None and fovea is not None and side is predicted_eye
    eye = predicted_eye if is_confirmed or confidence > _CONFIDENT_SIDE else None
    return Landmarks(SUBJECTS[outputs[: len(SUBJECTS)].argmax()], disc, radius, fovea, eye)


def _locate_peak(probabilities: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Return the centre of mass around the maximum, or None if too little probability lies there."""
    is_near = np.linalg.norm(points - points[probabilities.argmax()], axis=1) < _PEAK_RADIUS
    mass = probabilities[is_near].sum()
    return probabilities[is_near] @ points[is_near] / mass if mass > _MIN_PEAK_PROBABILITY else None
