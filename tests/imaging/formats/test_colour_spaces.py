import zlib

import numpy as np
import pytest
from pydicom import uid

from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders

# From linear sRGB. Each row sums to 1, as white maps to white.
TO_DISPLAY_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
TO_BT_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
TO_ROMM = [[0.5293, 0.3301, 0.1406], [0.0984, 0.8735, 0.0281], [0.0169, 0.1177, 0.8654]]


def convert_from_srgb(pixels, matrix, gamma=None):
    values = pixels / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    linear = linear @ np.transpose(matrix)
    srgb_encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * (linear ** (1 / gamma) if gamma else srgb_encoded)).astype(np.uint8)


def encode_avif(pixels, primaries, transfer):
    data = encoders.encode_with_pillow(pixels, "AVIF", quality=95, speed=10)
    start = data.index(b"colrnclx") + 8
    return data[:start] + bytes([0, primaries, 0, transfer]) + data[start + 4 :]


def encode_heic(pixels, primaries, transfer):
    return encoders.encode_heic(pixels, color_primaries=primaries, transfer_characteristics=transfer)


def encode_cicp_png(pixels, primaries, transfer):
    data, chunk = encoders.encode_png(pixels), b"cICP" + bytes([primaries, transfer, 0, 1])
    return data[:33] + (4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:]


def compute_mean_error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("encode", [encode_avif, encode_heic, encode_cicp_png])
@pytest.mark.parametrize(("primaries", "matrix"), [(12, TO_DISPLAY_P3), (9, TO_BT_2020)])
def test_cicp_primaries_are_converted_to_srgb(encode, primaries, matrix, small):
    stored = convert_from_srgb(small, matrix)
    assert compute_mean_error(stored, small) > 5
    assert compute_mean_error(load_photograph(encode(stored, primaries, 13)).pixels, small) < 1.8


@pytest.mark.parametrize("encode", [encode_avif, encode_heic, encode_cicp_png])
def test_high_dynamic_range_is_refused(encode, small):
    with pytest.raises(UnreadableError, match="HDR"):
        load_photograph(encode(small, 9, 16))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit, uid.JPEG2000Lossless])
@pytest.mark.parametrize(
    ("name", "matrix", "gamma"),
    [("SRGB", np.eye(3), None), ("DISPLAYP3", TO_DISPLAY_P3, None), ("ROMMRGB", TO_ROMM, 1.8)],
)
def test_dicom_colour_space_is_converted_to_srgb(name, matrix, gamma, syntax, small):
    data = encoders.encode_dicom(convert_from_srgb(small, matrix, gamma), syntax=syntax, ColorSpace=name)
    assert compute_mean_error(load_photograph(data).pixels, small) < 1.8
