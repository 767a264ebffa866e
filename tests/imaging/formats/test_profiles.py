import io
from functools import partial

import imagecodecs
import numpy as np
import pypdf
import pytest
from PIL import Image, ImageCms
from pydicom import uid
from pypdf.generic import ArrayObject, DecodedStreamObject, NameObject, NumberObject

from redlesion.imaging.loader import load_photograph, split_container
from tests.imaging import encoders

SRGB, ADOBE = (bytes(imagecodecs.cms_profile(name)) for name in ("srgb", "adobergb"))


def convert_to_adobe_rgb(pixels):
    image = ImageCms.profileToProfile(Image.fromarray(pixels), io.BytesIO(SRGB), io.BytesIO(ADOBE))
    return np.asarray(image)


def encode_jpeg_with_exif_colour_space(pixels):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    return encoders.encode_jpeg(pixels, exif=exif)


def encode_jp2_with_profile(pixels, bits=8):
    samples = pixels if bits == 8 else encoders.scale_to_bit_depth(pixels, bits)
    data = bytes(imagecodecs.jpeg2k_encode(samples, 0, codecformat="jp2", bitspersample=bits))
    header, box = data.index(b"jp2h") - 4, data.index(b"colr") - 4
    length = int.from_bytes(data[header : header + 4]) + len(ADOBE) - 4
    colour = (11 + len(ADOBE)).to_bytes(4) + b"colr\2\0\0" + ADOBE
    return data[:header] + length.to_bytes(4) + data[header + 4 : box] + colour + data[box + 15 :]


def encode_pdf_with_profile(content):
    writer = pypdf.PdfWriter(
        clone_from=io.BytesIO(encoders.encode_pdf([(content, encoders.CENTRED_PLACEMENT)]))
    )
    profile = DecodedStreamObject()
    profile.set_data(ADOBE)
    profile[NameObject("/N")] = NumberObject(3)
    space = ArrayObject([NameObject("/ICCBased"), writer._add_object(profile)])
    for image in writer.pages[0]["/Resources"]["/XObject"].values():
        image.get_object()[NameObject("/ColorSpace")] = space
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


PROFILED_ENCODERS = {
    "JPEG": lambda p: encoders.encode_jpeg(p, icc_profile=ADOBE),
    "JPEG, noted in EXIF only": encode_jpeg_with_exif_colour_space,
    "PNG": lambda p: encoders.encode_with_pillow(p, "PNG", icc_profile=ADOBE),
    "PNG with alpha": lambda p: encoders.encode_with_pillow(p, "PNG", "RGBA", icc_profile=ADOBE),
    "WebP": lambda p: encoders.encode_with_pillow(p, "WEBP", lossless=True, method=0, icc_profile=ADOBE),
    "AVIF": lambda p: encoders.encode_with_pillow(p, "AVIF", quality=95, speed=10, icc_profile=ADOBE),
    "HEIC": lambda p: encoders.encode_heic(p, icc_profile=ADOBE),
    "JPEG 2000": encode_jp2_with_profile,
    **{f"JPEG 2000, {bits} bits": partial(encode_jp2_with_profile, bits=bits) for bits in (10, 12, 16)},
    "DICOM, named in ColorSpace": lambda p: encoders.encode_dicom(p, ColorSpace="ADOBERGB"),
    "TIFF": lambda p: encoders.encode_tiff(p, iccprofile=ADOBE),
    "TIFF, 12 bits in 16": lambda p: encoders.encode_tiff(
        encoders.scale_to_bit_depth(p, 12), iccprofile=ADOBE
    ),
    "DICOM": lambda p: encoders.encode_dicom(p, ICCProfile=ADOBE),
    "DICOM, JPEG": lambda p: encoders.encode_dicom(p, syntax=uid.JPEGBaseline8Bit, ICCProfile=ADOBE),
    "PDF": lambda p: encode_pdf_with_profile(encoders.encode_jpeg(p)),
    "PDF, lossless": encode_pdf_with_profile,
}


@pytest.mark.parametrize("name", PROFILED_ENCODERS)
def test_adobe_rgb_is_converted_to_srgb(name, small):
    stored = convert_to_adobe_rgb(small)
    assert np.abs(stored.astype(int) - small).mean() > 6
    assert np.abs(load_photograph(PROFILED_ENCODERS[name](stored)).pixels.astype(int) - small).mean() < 1.8


def test_a_profile_whose_first_channel_is_blue(small):
    swapped = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    data = encoders.encode_with_pillow(small[..., ::-1], "PNG", icc_profile=swapped)
    np.testing.assert_allclose(load_photograph(data).pixels, small, atol=1)


def test_linear_samples_keep_their_shadows(small):
    linear = bytes(imagecodecs.cms_profile("linearrgb"))
    shades = small / 255
    light = np.where(shades < 0.04045, shades / 12.92, ((shades + 0.055) / 1.055) ** 2.4)
    data = encoders.encode_tiff(np.round(light * 65535).astype(np.uint16), iccprofile=linear)
    np.testing.assert_allclose(load_photograph(data).pixels, small, atol=2)


@pytest.mark.parametrize(
    "profile",
    [SRGB, bytes(imagecodecs.cms_profile("gray")), ADOBE[:200], b"not a profile"],
    ids=["sRGB", "grey", "cut off", "text"],
)
def test_a_profile_that_changes_nothing_or_does_not_apply_leaves_the_pixels(profile, small):
    np.testing.assert_array_equal(
        load_photograph(encoders.encode_with_pillow(small, "PNG", icc_profile=profile)).pixels, small
    )


def test_each_picture_of_a_heic_file_becomes_a_file(small):
    pictures = [small, small[::-1].copy()]
    parts = split_container(encoders.encode_heic(*pictures))
    assert np.abs(np.array([load_photograph(part()).pixels for part in parts], int) - pictures).mean() < 1.8
