"""Decide whether a received DICOM object is a readable colour photograph, before it is stored."""

from enum import IntEnum

from pydicom import Dataset, uid

from redlesion.imaging import dicom, limits, loader
from redlesion.imaging.photograph import UnreadableError

_PHOTOGRAPH_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.EncapsulatedPDFStorage,
)
# The generic classes above also carry screenshots and reports of other modalities.
_PHOTOGRAPH_MODALITIES = ("OP", "XC", "FS", "OT", "SC", "DOC", "")
_MIN_DECODED_SIDE = 64  # the pixels are discarded, so a JPEG is decoded at its smallest scale


class StoreStatus(IntEnum):
    """C-STORE response codes, from DICOM PS3.4 section B.2.3 and PS3.7 annex C."""

    SUCCESS = 0x0000
    SOP_CLASS_NOT_SUPPORTED = 0x0122
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class ObjectRefusedError(Exception):
    """The object is not stored. The message is the cause, and has no patient data."""

    def __init__(self, status: StoreStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def check_object(sop_class: uid.UID, data: bytes) -> None:
    """Raise ObjectRefusedError unless every photograph in the DICOM file `data` can be decoded."""
    if sop_class not in _PHOTOGRAPH_CLASSES:
        raise ObjectRefusedError(
            StoreStatus.SOP_CLASS_NOT_SUPPORTED, f"not a fundus photograph: {sop_class.name}"
        )
    try:
        limits.check_byte_count(len(data))
        if dicom.read_tags(data) is None:
            raise UnreadableError("the DICOM header cannot be parsed")
        _check_header(dicom.read_dataset(data, pixels=False))
        for encode_part in loader.split_container(data) or [lambda: data]:
            loader.load_photograph(encode_part(), min_side=_MIN_DECODED_SIDE)
    except UnreadableError as error:
        raise ObjectRefusedError(StoreStatus.CANNOT_UNDERSTAND, str(error)) from None


def _check_header(header: Dataset) -> None:
    if header.get("Manufacturer") == "redlesion":
        raise UnreadableError("the object is an export of redlesion, not an original")
    if str(header.get("Modality") or "").strip().upper() not in _PHOTOGRAPH_MODALITIES:
        raise UnreadableError("not a fundus photograph: its Modality is of another kind")
    if str(header.get("PhotometricInterpretation")).startswith("MONOCHROME"):
        raise UnreadableError("not a colour fundus photograph: the image is greyscale")
