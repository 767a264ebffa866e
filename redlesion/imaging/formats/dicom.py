"""DICOM pixel data, with one frame or several, or a PDF inside DICOM."""

import copy
import io
from functools import partial

import cv2
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.pixels.utils import get_expected_length

from redlesion.imaging import limits
from redlesion.imaging.dicom import read_dataset
from redlesion.imaging.formats import (
    PartEncoder,
    create_damaged_file_error,
    create_multiple_images_error,
    import_format_module,
    jpeg,
)
from redlesion.imaging.formats.colour_spaces import build_named_profile
from redlesion.imaging.formats.samples import to_8_bits, to_rgb
from redlesion.imaging.photograph import Photograph, UnreadableError

# Adobe's marker for "these samples are RGB". A JPEG's own markers, where it has any, overrule it.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG_FAMILY = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_DOCUMENT_KEYWORDS = ("EncapsulatedDocument", "EncapsulatedDocumentLength", "Laterality", "ImageLaterality")
_PER_FRAME_KEYWORDS = ("FrameTimeVector", "PerFrameFunctionalGroupsSequence")


def decode_image(data: bytes, min_side: int | None) -> Photograph:
    dataset = read_dataset(data)
    if document := _get_encapsulated_pdf(dataset):
        return import_format_module("pdf").decode_image(document, min_side)
    _validate_image_tags(dataset)
    if _get_frame_count(dataset) > 1:
        raise create_multiple_images_error(_get_frame_count(dataset))
    photometric = dataset.PhotometricInterpretation
    profile = dataset.get("ICCProfile") or build_named_profile(str(dataset.get("ColorSpace", "")))
    if dataset.file_meta.TransferSyntaxUID in _LOSSY_JPEG and dataset.BitsAllocated == 8:
        frame = _get_encoded_frame(dataset, 0)
        frame = frame[:2] + _RGB_MARKER + frame[2:] if photometric == "RGB" else frame
        return jpeg.decode_image(frame, min_side, 1, profile)

    if dataset.file_meta.TransferSyntaxUID in uid.JPEG2000TransferSyntaxes:
        samples, frame_profile = import_format_module("jpeg2000").decode_samples(
            _get_complete_jpeg_frame(dataset)
        )
        profile = profile or frame_profile
    else:
        samples = _decode_samples(dataset)
    if photometric == "PALETTE COLOR":
        return Photograph.from_pixels(to_rgb(apply_color_lut(samples, dataset), profile))
    if photometric.startswith("YBR_FULL"):
        pixels = to_8_bits(samples, dataset.BitsStored)[..., [0, 2, 1]]
        return Photograph.from_pixels(to_rgb(cv2.cvtColor(pixels, cv2.COLOR_YCrCb2RGB), profile))
    pixels = to_rgb(samples, profile, dataset.BitsStored if dataset.BitsStored < 16 else None)
    return Photograph.from_pixels(np.ascontiguousarray(~pixels if photometric == "MONOCHROME1" else pixels))


def split_images(data: bytes) -> list[PartEncoder]:
    header = read_dataset(data, pixels=False)
    if document := _get_encapsulated_pdf(header):
        parts = import_format_module("pdf").split_images(document)
        return [
            partial(_encode_pdf_image, _detach_buffer(header), part, index)
            for index, part in enumerate(parts)
        ]
    if _get_frame_count(header) == 1:
        return []
    _validate_image_tags(dataset := read_dataset(data))
    return [
        partial(_encode_single_frame, _detach_buffer(dataset), index)
        for index in range(_get_frame_count(dataset))
    ]


def _detach_buffer(dataset: Dataset) -> Dataset:
    dataset.buffer = None  # or each copy of the dataset would copy the whole file
    return dataset


def _get_encapsulated_pdf(dataset: Dataset) -> bytes | None:
    """Return a camera's PDF. redlesion's own report is excluded: its photographs have marks drawn."""
    if dataset.get("SOPClassUID") != uid.EncapsulatedPDFStorage or dataset.get("Manufacturer") == "redlesion":
        return None
    return dataset.get("EncapsulatedDocument")


def _get_frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _validate_image_tags(dataset: Dataset) -> None:
    if "Rows" not in dataset:
        raise UnreadableError("the DICOM file holds no picture: it is a report or an index, or is cut off")
    limits.check_pixel_count(dataset.Columns, dataset.Rows)
    if _get_frame_count(dataset) > 1 and dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        raise UnreadableError("the file is a greyscale series, such as OCT or angiography")
    limits.check_item_count(_get_frame_count(dataset), "frames")
    if not dataset.get("PixelData") or dataset.SamplesPerPixel not in (1, 3):
        raise create_damaged_file_error()
    if dataset.BitsAllocated not in (8, 16):
        raise UnreadableError(f"the DICOM file has {dataset.BitsAllocated} bits a sample, not 8 or 16")
    if dataset.file_meta.TransferSyntaxUID in uid.UncompressedTransferSyntaxes:
        _reconcile_sample_layout(dataset)


def _reconcile_sample_layout(dataset: Dataset) -> None:
    """Correct the layout tags in place where the pixel data's length settles them.

    Converters write RGB with SamplesPerPixel 1, and omit PlanarConfiguration. pydicom would read
    surplus data as further frames.
    """
    length_ratio = len(dataset.PixelData) // get_expected_length(dataset)
    if (dataset.PhotometricInterpretation, dataset.SamplesPerPixel, length_ratio) == ("RGB", 1, 3):
        dataset.SamplesPerPixel = 3
    elif length_ratio > 1:
        raise UnreadableError(
            f"the DICOM file has {length_ratio} times the pixel data that its Rows, Columns, "
            "SamplesPerPixel and NumberOfFrames describe: export it again"
        )
    if dataset.get("PlanarConfiguration") is None:
        dataset.PlanarConfiguration = 0


def _get_encoded_frame(dataset: Dataset, index: int) -> bytes:
    """Return frame `index` without decoding it."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_transfer_syntax or (
        syntax.is_encapsulated and syntax not in (*_JPEG_FAMILY, uid.RLELossless)
    ):
        raise UnreadableError("the DICOM file is a video, or is compressed in a maker's own way")
    if syntax.is_encapsulated:
        return get_frame(dataset.PixelData, index, number_of_frames=_get_frame_count(dataset))
    length = get_expected_length(dataset) // _get_frame_count(dataset)
    return dataset.PixelData[index * length : (index + 1) * length]


def _get_complete_jpeg_frame(dataset: Dataset) -> bytes:
    frame = _get_encoded_frame(dataset, 0)
    if b"\xff\xd9" not in frame[-16:]:  # the end marker; without it the decoders pad the missing data
        raise create_damaged_file_error()
    return frame


def _decode_samples(dataset: Dataset) -> np.ndarray:
    """Decode the only frame without colour conversion, for every transfer syntax but JPEG 2000."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return pixel_array(dataset, raw=True)
    frame = _get_complete_jpeg_frame(dataset)

    import imagecodecs

    # Decoding into an array of the stated size refuses a frame of another size.
    colour = dataset.SamplesPerPixel == 3
    out = np.empty((dataset.Rows, dataset.Columns, 3)[: 2 + colour], f"uint{dataset.BitsAllocated}")
    if syntax in uid.JPEGLSTransferSyntaxes:
        # A plain buffer, since the frame alone says whether its colours are interleaved or lie in planes.
        samples = imagecodecs.jpegls_decode(frame, out=bytearray(out.nbytes))  # type: ignore[arg-type]
        if samples.shape != out.shape:
            raise create_damaged_file_error()
        return np.ascontiguousarray(samples)
    colour_space = "RGB" if colour else None
    return imagecodecs.jpeg8_decode(frame, colorspace=colour_space, outcolorspace=colour_space, out=out)


def _encode_single_frame(source: Dataset, index: int) -> bytes:
    """Encode frame `index` without recompression, with the source's tags and a derived UID."""
    dataset, frame = copy.deepcopy(source), _get_encoded_frame(source, index)
    dataset.PixelData = encapsulate([frame]) if dataset.file_meta.TransferSyntaxUID.is_encapsulated else frame
    dataset.NumberOfFrames = 1
    for keyword in _PER_FRAME_KEYWORDS:
        if keyword in dataset:
            dataset[keyword].value = dataset[keyword].value[index : index + 1]
    dataset.pop("ExtendedOffsetTable", None)
    dataset.pop("ExtendedOffsetTableLengths", None)
    return _serialize_part(dataset, index)


def _encode_pdf_image(source: Dataset, part: PartEncoder, index: int) -> bytes:
    """Encode one image of a PDF with the source's patient and date, but without its laterality."""
    import imagecodecs

    data = part()
    pixels = (
        import_format_module("jpeg" if data.startswith(b"\xff\xd8") else "raster")
        .decode_image(data, None)
        .pixels
    )
    dataset = copy.deepcopy(source)
    for keyword in _DOCUMENT_KEYWORDS:
        dataset.pop(keyword, None)
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    dataset.PixelData = encapsulate([bytes(imagecodecs.jpegls_encode(pixels))])
    return _serialize_part(dataset, index)


def _serialize_part(dataset: Dataset, index: int) -> bytes:
    instance = uid.generate_uid(entropy_srcs=[str(dataset.get("SOPInstanceUID")), f"#{index}"])
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = instance
    buffer = io.BytesIO()
    dataset.save_as(buffer)
    return buffer.getvalue()
