"""A photograph's lesions as a DICOM Segmentation."""

import copy

import cv2
import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from redlesion import __version__
from redlesion.domain.lesions import KINDS
from redlesion.exports import masks
from redlesion.exports.report import ReportPhotograph
from redlesion.imaging.overlay import MARK_STYLES

CODING_SCHEME = "99REDLESION"  # a private coding scheme's name begins with 99


def build_segmentation(
    image: Dataset,
    photograph: ReportPhotograph,
    pixels: np.ndarray,
    *,
    uid: str,
    series_uid: str,
    description: str,
) -> Dataset:
    """Build one segment per lesion kind, and one for regions of other disease if there are any."""
    planes = list(masks.compute_masks(pixels, photograph.lesions))
    lesion_algorithm_type = "SEMIAUTOMATIC" if photograph.read_by_clinician else "AUTOMATIC"
    kinds = [
        (
            Code(k.code, CODING_SCHEME, f"Retinal {k.label}"),
            k.label,
            MARK_STYLES[k].rgb,
            lesion_algorithm_type,
        )
        for k in KINDS
    ]
    has_pixels = [bool(len(photograph.lesions.filter_by_kind(kind))) for kind in KINDS]
    if photograph.scene and photograph.scene.evidence.other_disease:
        planes.append(np.zeros(pixels.shape[:2], np.uint8))
        for region in photograph.scene.evidence.other_disease:
            cv2.circle(planes[-1], (int(region.x), int(region.y)), round(region.radius), 1, cv2.FILLED)
        label = "does not look healthy"
        kinds.append(
            (Code("OTHER", CODING_SCHEME, f"Region that {label}"), label, (255, 255, 255), "AUTOMATIC")
        )
        has_pixels.append(True)

    model = photograph.machine.model[:64] if photograph.machine else ""
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "redlesion", codes.DCM.ArtificialIntelligence, model
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            label,
            codes.SCT.MorphologicallyAbnormalStructure,
            code,
            algorithm_type,
            algorithm,
            anatomic_regions=[codes.SCT.Retina],
            display_color=highdicom.color.CIELabColor.from_rgb(*colour),
        )
        for number, (code, label, colour, algorithm_type) in enumerate(kinds, 1)
    ]
    dataset = highdicom.seg.Segmentation(
        [_create_placeholder_image(image)],
        np.tile(has_pixels, (1, 8, 8, 1)),
        "BINARY",
        segments,
        series_instance_uid=series_uid,
        series_number=image.SeriesNumber + 1000,
        sop_instance_uid=uid,
        instance_number=1,
        manufacturer="redlesion",
        manufacturer_model_name="redlesion",
        software_versions=__version__,
        device_serial_number="none",
        content_label="LESIONS",
        series_description=description,
        specific_character_set="ISO_IR 192",
        omit_empty_frames=any(has_pixels),  # at least one frame is required
    )
    frames = dataset.PerFrameFunctionalGroupsSequence
    numbers = [frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames]
    dataset.Rows, dataset.Columns = image.Rows, image.Columns
    dataset.PixelData = _pack_bits([planes[number - 1] for number in numbers])
    dataset.PatientOrientation = image.PatientOrientation
    # A photograph has no slice thickness, without which highdicom cannot read the measures back.
    dataset.SharedFunctionalGroupsSequence[0].pop("PixelMeasuresSequence", None)
    return dataset


def _create_placeholder_image(image: Dataset) -> Dataset:
    """Return an 8 x 8 copy of `image`'s header: highdicom takes 80 ms to validate 12-megapixel masks."""
    small = Dataset()
    small.update({element.tag: copy.copy(element) for element in image if element.keyword != "PixelData"})
    small.file_meta = image.file_meta
    small.Rows = small.Columns = 8
    if "NumberOfFrames" in image:  # highdicom requires a spacing, which `build_segmentation` removes again
        shared = Dataset()
        shared.PixelMeasuresSequence = highdicom.PixelMeasuresSequence([1, 1], None)
        small.SharedFunctionalGroupsSequence = [shared]
    return small


def _pack_bits(planes: list[np.ndarray]) -> bytes:
    """Pack binary frames at one bit per pixel, with no padding between frames."""
    runs = planes if planes[0].size % 8 == 0 else [np.concatenate(planes)]
    bits = b"".join(np.packbits(run, bitorder="little").tobytes() for run in runs)
    return bits + bytes(len(bits) % 2)
