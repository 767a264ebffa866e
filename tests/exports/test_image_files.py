import numpy as np
import pytest
from pydicom import Dataset

from redlesion.domain.grades import Eye
from redlesion.exports.image_files import detect_lossy_method, encode_without_metadata
from redlesion.imaging import dicom
from redlesion.imaging.loader import load_photograph
from tests.exports.reports import create_photograph
from tests.imaging import encoders

# These change the colour space, which loses precision but is not compression.
UNCOMPRESSED = {"TIFF, YCbCr", "DICOM, YBR", "DICOM, YBR, 16 bits", "DICOM, YBR, lossless JPEG"}
LOSSY = encoders.LOSSY_ENCODERS.keys() - UNCOMPRESSED


@pytest.fixture(scope="module")
def pixels():
    return load_photograph(create_photograph(0, Eye.LEFT).read_original()).pixels[:1400:4, :1400:4].copy()


@pytest.mark.parametrize("name", encoders.ENCODERS)
def test_lossy_compression_is_detected_and_the_copy_is_lossless(name, pixels):
    data = encoders.ENCODERS[name](pixels)
    header = dicom.read_dataset(data, pixels=False) if dicom.is_dicom(data) else Dataset()
    assert bool(detect_lossy_method(data, header)) == (name in LOSSY)
    if name.startswith("JPEG"):
        decoded = load_photograph(data).pixels
        np.testing.assert_array_equal(
            load_photograph(encode_without_metadata(data, decoded)[1]).pixels, decoded
        )


def test_irreversible_jpeg_2000_is_lossy(pixels):
    data = encoders.encode_with_pillow(pixels, "JPEG2000", irreversible=True)
    assert detect_lossy_method(data, Dataset()) == "ISO_15444_1"
