"""Prepared copies: each photograph cropped to its field, at no more than the working size, with its labels.

Training reads only these and the manifest, so they are all that another computer needs. Everything outside
the field of a large photograph is blanked, since some sets have patients' details burnt into a corner.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from redlesion.evaluation.samples import Sample
from redlesion.imaging.field import Field
from redlesion.imaging.fundus import DIAMETER, Fundus, normalise_fundus
from redlesion.imaging.photograph import Photograph
from redlesion.training.files import open_atomically

_JPEG_QUALITY = {True: 95, False: 90}  # by whether the photograph has masks


@dataclass(frozen=True)
class PreparedCopy:
    """`landmarks` is the disc and fovea, `(2, 2)` x, y in the working frame, or NaN if unlabelled."""

    photograph: Photograph
    fundus: Fundus
    landmarks: np.ndarray
    encoded_target: np.ndarray

    def decode_target(self) -> np.ndarray:
        """Return the lesion masks in the working frame: `(rows, columns, 4)` uint8 coverage."""
        return np.asarray(cv2.imdecode(self.encoded_target, cv2.IMREAD_UNCHANGED))


def get_copy_path(sample: Sample, work_directory: Path) -> Path:
    """Return a path that depends on the file's checksum and on the labels that the copy holds."""
    key = repr((sample.sha256, sample.disc, sample.fovea, sorted(sample.masks or ())))
    return work_directory / "prepared" / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.npz"


def write_copy(sample: Sample, photograph: Photograph, field: Field, work_directory: Path) -> None:
    fundus = normalise_fundus(photograph, field)
    frame, offset = fundus.frame, np.zeros(2, int)
    if field.diameter <= DIAMETER and sample.path.suffix == ".webp":  # already small: keep the bytes
        encoded = np.frombuffer(sample.path.read_bytes(), np.uint8)
    else:
        outline = frame.to_working(field.outline).astype(np.float32)
        field, offset = Field(outline, DIAMETER), np.floor(outline.min(axis=0)).clip(0).astype(int)
        inside = cv2.fillConvexPoly(np.zeros(frame.shape, np.uint8), outline.round().astype(np.int32), 1)
        options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY[sample.masks is not None]]
        pixels = cv2.cvtColor(cv2.copyTo(fundus.colour, inside), cv2.COLOR_RGB2BGR)
        encoded = cv2.imencode(".jpg", pixels, [*options, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
    points = np.array([point or (np.nan, np.nan) for point in (sample.disc, sample.fovea)])
    encoded_target = np.empty(0, np.uint8)
    if sample.masks is not None:
        target = sample.load_target(frame)[offset[1] :, offset[0] :]
        encoded_target = cv2.imencode(".png", target, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1]
    with open_atomically(get_copy_path(sample, work_directory)) as stream:
        np.savez_compressed(
            stream,
            encoded=encoded,
            outline=field.outline,
            diameter=field.diameter,
            landmarks=frame.to_working(points) - offset,
            encoded_target=encoded_target,
        )


def read_copy(sample: Sample, work_directory: Path) -> PreparedCopy:
    with np.load(get_copy_path(sample, work_directory)) as arrays:
        photograph = Photograph.from_pixels(np.asarray(cv2.imdecode(arrays["encoded"], cv2.IMREAD_COLOR_RGB)))
        fundus = normalise_fundus(photograph, Field(arrays["outline"], float(arrays["diameter"])))
        return PreparedCopy(photograph, fundus, arrays["landmarks"], arrays["encoded_target"])
