"""Run the image and landmark networks, and decode their outputs. Nothing is decided here."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import logsumexp, softmax

from redlesion.domain.grades import Eye
from redlesion.domain.scene import Disc, Point, Region
from redlesion.image_model import landmarks, outputs
from redlesion.image_model.outputs import SIDE, Fault, View
from redlesion.image_model.thumbnail import create_thumbnail
from redlesion.image_model.visibility import Visibility, measure_visibility
from redlesion.imaging.fundus import DIAMETER, Fundus
from redlesion.inference.regions import find_regions
from redlesion.inference.runtimes import Network

_LEVELS_PER_LOGIT = 40


@dataclass(frozen=True)
class ImagePredictions:
    """What is seen of a photograph as a whole. Coordinates are in the original's pixels.

    Attributes:
        views: The probability of each kind of view.
        subject: The landmark network's opinion of whether this is a colour retina.
        poor, other_disease, emergency, laser_scars: Logits.
        fault: The likeliest fault, given that the photograph is poor.
        grade_logits: Of mild or worse, moderate or worse, severe or worse, and proliferative.
        disease_regions: Where other disease or an emergency shows most, were its logit believed.
        brightness: The field's mean level, 0 to 255.
        saturation: The field's mean range over the channels, relative to `brightness`.
        grey_fraction: The fraction of the field that has no colour, and is neither black nor white.
        coverage: The fraction of the full circle that the field fills.
        resolution, is_truncated: As in `Fundus`.
    """

    views: dict[View, float]
    subject: View
    poor: float
    fault: Fault
    other_disease: float
    emergency: float
    laser_scars: float
    grade_logits: tuple[float, ...]
    disease_regions: tuple[Region, ...]
    disc: Disc | None
    fovea: Point | None
    eye: Eye | None
    brightness: float
    saturation: float
    grey_fraction: float
    coverage: float
    field_diameter: float
    field_width: float
    resolution: float
    is_truncated: bool
    visibility: Visibility

    @property
    def is_probably_poor(self) -> bool:
        return self.poor > 0


def _measure_colour_deviation(thumbnail: np.ndarray, grid_size: int) -> np.ndarray:
    """Return each cell's distance from the field's median colour, in units that serve as logits."""
    cells = cv2.resize(thumbnail, (grid_size, grid_size), interpolation=cv2.INTER_AREA).astype(np.float32)
    is_inside = cells.any(axis=2)
    return np.linalg.norm(cells - np.median(cells[is_inside], axis=0), axis=2) * is_inside / _LEVELS_PER_LOGIT


def predict_image(
    network: Network, landmark_network: Network, fundus: Fundus, known_eye: Eye | None = None
) -> ImagePredictions:
    """`known_eye` is the side on record, which guides the search for the fovea."""
    thumbnail, offset = create_thumbnail(fundus, SIDE)
    cell_logits, values = network(thumbnail)
    other_disease, emergency, laser_scars, *grade_logits = logsumexp(cell_logits, axis=(0, 1)).tolist()
    corner, stride = -offset * DIAMETER / SIDE, DIAMETER / len(cell_logits)

    small_thumbnail, small_offset = create_thumbnail(fundus, landmarks.SIDE)

    def to_original(point: np.ndarray) -> Point:
        return Point(
            *fundus.frame.to_original((point - small_offset / landmarks.SIDE) * DIAMETER).round(1).tolist()
        )

    found, disc = landmarks.find_landmarks(landmark_network, small_thumbnail, known_eye), None
    if found.disc is not None:
        centre = to_original(found.disc)
        disc = Disc(centre.x, centre.y, round(found.disc_radius * fundus.field.diameter, 1))
    disease_map = cell_logits[..., :2].max(axis=2)
    if found.subject is View.NO_RETINA and other_disease < 0:  # abnormal, but not in a way that the map shows
        disease_map = _measure_colour_deviation(thumbnail, len(cell_logits))
    pixels = fundus.colour[::16, ::16][fundus.mask[::16, ::16] > 0]
    brightness = float(pixels.sum() / max(1, pixels.size))
    channel_ranges = np.ptp(pixels, axis=1)
    is_grey = (channel_ranges <= 2) & (pixels[:, 1] > 30) & (pixels[:, 1] < 230)
    return ImagePredictions(
        views=dict(zip(View, softmax(values[outputs.VIEW_COLUMNS]).tolist(), strict=True)),
        subject=found.subject,
        poor=float(values[outputs.GLOBAL_OUTPUTS.index("poor")]),
        fault=list(Fault)[values[outputs.FAULT_COLUMNS].argmax()],
        other_disease=other_disease,
        emergency=emergency,
        laser_scars=laser_scars,
        grade_logits=tuple(grade_logits),
        disease_regions=find_regions(disease_map, corner + stride / 2, stride, fundus),
        disc=disc,
        fovea=None if found.fovea is None else to_original(found.fovea),
        eye=found.eye,
        brightness=brightness,
        saturation=float(channel_ranges.sum() / max(1, len(pixels)) / (brightness + 1)),
        grey_fraction=float(is_grey.sum() / max(1, len(pixels))),
        coverage=cv2.contourArea(fundus.field.outline) / (np.pi * fundus.field.diameter**2 / 4),
        field_diameter=fundus.field.diameter,
        field_width=fundus.field.width,
        resolution=fundus.resolution,
        is_truncated=fundus.is_truncated,
        visibility=measure_visibility(fundus),
    )
