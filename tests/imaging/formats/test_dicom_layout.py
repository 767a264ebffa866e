import io

import numpy as np
import pydicom
import pytest

from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders


def encode_as_converter(pixels, **tags):
    """RGB with values of 0 to 255 in 16 bits, and no PlanarConfiguration."""
    dataset = pydicom.dcmread(io.BytesIO(encoders.encode_dicom(pixels, bits=16, **tags)))
    dataset.PixelData = pixels.astype("<u2").tobytes()
    del dataset.PlanarConfiguration
    dataset.save_as(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("samples_per_pixel", [1, 3])
def test_converted_colour_is_decoded_exactly(samples_per_pixel, small):
    data = encode_as_converter(small, SamplesPerPixel=samples_per_pixel)
    np.testing.assert_array_equal(load_photograph(data).pixels, small)


@pytest.mark.parametrize(
    "tags", [{"Rows": 144}, {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}]
)
def test_surplus_pixel_data_is_refused_with_the_contradiction(tags, small):
    with pytest.raises(UnreadableError, match="times the pixel data that its Rows"):
        load_photograph(encode_as_converter(small, **tags))
