import io
import struct
import subprocess
import sys
import zipfile
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from redlesion.imaging import limits
from redlesion.imaging.formats import jpeg
from redlesion.imaging.loader import load_photograph, split_container
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders


@pytest.fixture(scope="module")
def files(small):
    return {name: encode(small) for name, encode in encoders.ENCODERS.items()}


@pytest.mark.parametrize("name", encoders.ENCODERS)
def test_each_format_gives_the_same_upright_pixels(name, files, small):
    photograph = load_photograph(files[name])
    assert (photograph.width, photograph.height) == (320, 288)
    assert photograph.pixels.dtype == np.uint8 and photograph.pixels.flags.c_contiguous
    error = np.abs(photograph.pixels.astype(int) - small)
    assert error.max() == 0 if name in encoders.LOSSLESS_ENCODERS else error.mean() < 1.6
    assert split_container(files[name]) == []


@pytest.mark.parametrize("name", encoders.ENCODERS)
@pytest.mark.parametrize("fraction", [0.5, 0.97])
def test_a_truncated_file_is_refused(name, fraction, files):
    with pytest.raises(UnreadableError, match="cut off"):
        load_photograph(files[name][: int(fraction * len(files[name]))])


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(50_000)], ids=["closed by a repair tool", "zeros"])
@pytest.mark.parametrize("padded", [False, True])
def test_half_a_jpeg_is_refused_however_it_ends(ending, padded, files):
    data = files["JPEG"]
    if padded:
        data = data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)
        assert load_photograph(data).width == 320
    with pytest.raises(UnreadableError, match="cut off"):
        load_photograph(data[: len(data) // 2] + ending)


@pytest.mark.parametrize("at_least", [None, 288, 145, 144, 70, 1])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_a_jpeg_is_decoded_exactly_as_pillow_does(at_least, subsampling, small):
    data = encoders.encode_with_pillow(small[:, :317], "JPEG", subsampling=subsampling)
    reference = Image.open(io.BytesIO(data))
    if at_least:
        reference.draft("RGB", (at_least, at_least))
    photograph = load_photograph(data, min_side=at_least)
    np.testing.assert_array_equal(photograph.pixels, reference)
    assert (photograph.width, photograph.height) == (317, 288)


@pytest.mark.parametrize("name", ["JPEG, orientation 6", "JPEG, CMYK", "DICOM, JPEG", "PDF with a logo"])
def test_reduced_decoding_keeps_the_original_size(name, files):
    photograph = load_photograph(files[name], min_side=100)
    assert (photograph.pixels.shape, photograph.width, photograph.height) == ((144, 160, 3), 320, 288)


def test_text_burnt_in_at_full_scale_does_not_darken_12_bits(small):
    samples = encoders.scale_to_bit_depth(small, 12)
    samples[:8, :60] = 65535
    np.testing.assert_array_equal(load_photograph(encoders.encode_png(samples)).pixels[8:], small[8:])


def test_a_dark_photograph_widened_to_16_bits_stays_dark(small):
    np.testing.assert_array_equal(
        load_photograph(encoders.encode_png(encoders.scale_to_bit_depth(small // 8, 16))).pixels, small // 8
    )


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"file,patient\n", "not an image"),
        (b"BMI,weight\n22,70\n" * 9, "not an image"),
        (b"PK\x03\x04", "ZIP"),
        (encoders.encode_pdf([]), "no photograph"),
    ],
    ids=range(5),
)
def test_other_files_get_their_cause(data, reason):
    with pytest.raises(UnreadableError, match=reason):
        load_photograph(data)


def test_memory_exhaustion_is_not_reported_as_a_damaged_file(files, monkeypatch):
    def exhaust_memory(*_):
        return cv2.resize(np.zeros((1, 1, 3)), (2**30, 2**20))

    monkeypatch.setattr(jpeg, "apply_orientation", exhaust_memory)
    with pytest.raises(MemoryError):
        load_photograph(files["JPEG"])


def test_an_animation_is_refused(small):
    data = encoders.encode_with_pillow(
        small, "PNG", save_all=True, append_images=[Image.fromarray(small[::-1])]
    )
    with pytest.raises(UnreadableError, match="animation"):
        load_photograph(data)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(list(encoders.ENCODERS)), st.dictionaries(st.integers(0, 700), st.integers(0, 255)))
def test_a_damaged_header_gives_pixels_or_a_reason(files, name, changes):
    data = bytearray(files[name])
    for offset, value in changes.items():
        data[offset] = value
    try:
        pixels = load_photograph(bytes(data)).pixels
    except UnreadableError as error:
        assert str(error).startswith(("the ", "this "))
    else:
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3 and pixels.size


def test_a_jpeg_imports_no_other_format(files):
    script = (
        "import sys; from redlesion.imaging import dicom, loader, sources;"
        "data = next(sources.iterate_items([('a', sys.stdin.buffer.read())])).data;"
        "loader.load_photograph(data); dicom.read_tags(data);"
        "others = {'pydicom', 'pypdfium2', 'tifffile', 'imagecodecs', 'PIL.GifImagePlugin', 'torch'};"
        "print(*others & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=files["JPEG"]).strip() == b""


def _generate_oversized_files(files, side):
    """Small files whose headers claim `side` pixels each way."""
    size = struct.pack(">HH", 288, 320), struct.pack(">HH", side, side)
    header = b"IHDR" + struct.pack(">II", side, side) + files["PNG"][24:29]
    yield files["PNG"][:12] + header + struct.pack(">I", zlib.crc32(header)) + files["PNG"][33:]
    yield files["JPEG"].replace(*size, 1)
    yield files["PPM"].replace(b"320 288", b"%d %d" % (side, side), 1)
    yield files["BMP"][:18] + struct.pack("<II", side, side) + files["BMP"][26:]
    yield files["TIFF"].replace(struct.pack("<I", 320), struct.pack("<I", side * side // 288), 1)
    yield encoders.encode_dicom(np.zeros((8, 8, 3), np.uint8), Rows=side, Columns=side)
    yield files["DICOM, JPEG"].replace(*size, 1)
    yield files["DICOM, JPEG 2000"].replace(struct.pack(">II", 320, 288), struct.pack(">II", side, side))
    yield encoders.encode_pdf([(files["JPEG"].replace(*size, 1), encoders.CENTRED_PLACEMENT)])


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_within_a_memory_cap(files, tmp_path):
    for index, data in enumerate(
        [*_generate_oversized_files(files, 9_000), *_generate_oversized_files(files, 60_000)]
    ):
        (tmp_path / f"image-{index}").write_bytes(data)
    with (tmp_path / "long").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(1000))
        archive.filelist[0].file_size = 10**12
    page = b"<</Filter/FlateDecode>>stream\n" + zlib.compress(b" " * 10**7) + b"\nendstream\n"
    (tmp_path / "inflating.pdf").write_bytes(b"%PDF-1.4\n" + 51 * page + b"%%EOF")
    script = """
import resource, sys
import imagecodecs, psutil
from redlesion.imaging import loader, sources
from redlesion.imaging.formats import dicom, pdf, raster, tiff
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100 * 2**20,) * 2)
for item in sources.iterate_items(sys.argv[1:]):
    try:
        print(item.reason or loader.load_photograph(item.data).width)
    except ValueError as error:
        print(error)
"""
    reasons = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).splitlines()
    assert len(reasons) == 21
    assert [reason for reason in reasons if "than the limit" not in reason] == []
