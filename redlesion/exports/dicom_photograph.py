"""The Ophthalmic Photography image, for which highdicom has no writer."""

import datetime
import itertools
import re
from collections.abc import Iterable

import numpy as np
from highdicom.sr import CodedConcept
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.tag import Tag

from redlesion.domain.grades import Eye
from redlesion.exports.dicom_segmentation import CODING_SCHEME
from redlesion.exports.image_files import detect_lossy_method, extract_plain_jpeg
from redlesion.exports.report import ReportPhotograph

# The standard's code for a fundus camera makes PixelSpacing mandatory, and an invented one would mislead.
_UNCALIBRATED_CAMERA = Code("CAMERA", CODING_SCHEME, "Fundus camera with unknown pixel spacing")
_ACQUISITION_KEYWORDS = (
    *("PatientEyeMovementCommanded", "HorizontalFieldOfView", "EmmetropicMagnification"),
    *("IntraOcularPressure", "PupilDilated", "DetectorType", "RefractiveStateSequence"),
    *("IlluminationTypeCodeSequence", "LightPathFilterTypeStackCodeSequence"),
    *("ImagePathFilterTypeStackCodeSequence", "LensesCodeSequence", "AcquisitionContextSequence"),
)
_CONDITIONAL_KEYWORDS = {
    "PupilDilated": ("MydriaticAgentSequence", "DegreeOfDilation"),
    "PatientEyeMovementCommanded": ("PatientEyeMovementCommandCodeSequence",),
}
"""Attributes that are required when the key attribute is YES."""


def set_empty_attributes(dataset: Dataset, keywords: Iterable[str]) -> None:
    """Add type 2 attributes, which must be present even when empty."""
    for keyword in keywords:
        setattr(dataset, keyword, None)


def create_code_sequence(code: Code) -> list[Dataset]:
    return [CodedConcept.from_code(code)]


def add_image_modules(
    image: Dataset, photograph: ReportPhotograph, pixels: np.ndarray, day: datetime.date, source: Dataset
) -> None:
    """Add the image modules and upright `pixels`, `(height, width, 3)` uint8 RGB, to `image`.

    `source` is the original's header, empty unless it is DICOM. Ophthalmic Photography requires a
    laterality, so a photograph of an unknown eye becomes a Secondary Capture.
    """
    image.ImageType, image.PatientOrientation = ["ORIGINAL", "PRIMARY", "", "COLOR"], ["L", "F"]
    image.AcquisitionDateTime = _get_acquisition_datetime(source, day)
    time = re.sub("[+-].*", "", image.AcquisitionDateTime)[8:]
    image.ContentDate, image.ContentTime = day, source.get("ContentTime") or time or "000000"
    image.BurnedInAnnotation = source.get("BurnedInAnnotation") or "YES"  # some cameras burn in names
    image.SeriesDescription = "Fundus photograph"
    _add_pixels(image, photograph.read_original(), pixels, source)

    image.Modality = "OP"
    if photograph.eye is None or photograph.scene is None:
        image.SOPClassUID, image.ConversionType, image.Laterality = (
            uid.SecondaryCaptureImageStorage,
            "WSD",
            "",
        )
        return
    image.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    image.ImageLaterality = "L" if photograph.eye is Eye.LEFT else "R"
    image.AnatomicRegionSequence = create_code_sequence(codes.SCT.Retina)
    if spacing := source.get("PixelSpacing"):
        image.PixelSpacing = spacing
    device = codes.SCT.FundusCamera if spacing else _UNCALIBRATED_CAMERA
    image.AcquisitionDeviceTypeCodeSequence = create_code_sequence(device)
    image.NumberOfFrames, image.FrameIncrementPointer, image.FrameTime = 1, Tag("FrameTime"), 0
    image.SynchronizationFrameOfReferenceUID = "1.2.840.10008.15.1.1"  # the standard's UID for UTC
    image.SynchronizationTrigger, image.AcquisitionTimeSynchronized = "NO TRIGGER", "N"
    set_empty_attributes(image, _ACQUISITION_KEYWORDS)
    for flag, details in _CONDITIONAL_KEYWORDS.items():
        if source.get(flag) == "YES":
            set_empty_attributes(image, details)
    for keyword in (*_ACQUISITION_KEYWORDS, *itertools.chain(*_CONDITIONAL_KEYWORDS.values())):
        if keyword in image and keyword in source:
            image[keyword] = source[keyword]


def add_source_reference(image: Dataset, original: Dataset) -> None:
    if "SOPInstanceUID" in original and "SOPClassUID" in original:
        link = Dataset()
        link.ReferencedSOPClassUID = original.SOPClassUID
        link.ReferencedSOPInstanceUID = original.SOPInstanceUID
        link.PurposeOfReferenceCodeSequence = create_code_sequence(codes.DCM.AnatomicImage)  # from CID 7201
        image.ReferencedImageSequence = [link]


def _get_acquisition_datetime(source: Dataset, day: datetime.date) -> str:
    """Return the most precise source timestamp that falls on `day`, or else `day` alone."""
    day_text = f"{day:%Y%m%d}"
    date_and_time = f"{source.get('AcquisitionDate') or day_text}{source.get('AcquisitionTime') or ''}"
    timestamps = (str(source.get("AcquisitionDateTime") or ""), date_and_time, day_text)
    return max((timestamp for timestamp in timestamps if timestamp.startswith(day_text)), key=len)


def _add_pixels(image: Dataset, data: bytes, pixels: np.ndarray, source: Dataset) -> None:
    """Embed a plain JPEG without its metadata, and any other image uncompressed. Both are lossless."""
    image.Rows, image.Columns, image.SamplesPerPixel = pixels.shape
    image.BitsAllocated, image.BitsStored, image.HighBit = 8, 8, 7
    image.PixelRepresentation = image.PlanarConfiguration = 0
    if jpeg := extract_plain_jpeg(data):
        image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        image.PhotometricInterpretation = "YBR_FULL_422"
        image.add_new("PixelData", "OB", encapsulate([jpeg]))
    else:
        image.PhotometricInterpretation = "RGB"
        image.add_new("PixelData", "OB", pixels.tobytes() + bytes(pixels.size % 2))

    method = detect_lossy_method(data, source)
    image.LossyImageCompression = "01" if method else "00"
    if method:
        image.LossyImageCompressionMethod = method
        image.LossyImageCompressionRatio = (
            source.get("LossyImageCompressionRatio") or f"{pixels.size / len(data):.1f}"
        )
