"""Each variant of a photograph gives the reference grade and nearly the same lesions, or an error."""

import cv2
import numpy as np
import pytest

from redlesion.domain.grades import Status
from redlesion.imaging import simulate
from redlesion.imaging.loader import load_photograph
from tests.imaging import encoders


def _add_border(pixels, top, bottom, left, right, colour=0):
    return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(colour,) * 3)


def _place_on_white_page(pixels):
    return _add_border(np.where(pixels.max(axis=2, keepdims=True) > 12, pixels, 255), 200, 500, 90, 90, 255)


def _add_notch(pixels):
    centre = np.array(pixels.shape[1::-1]) / 2
    corners = centre + (centre[0] * np.array([(0.6, -0.7), (0.7, -0.8), (0.79, -0.71), (0.69, -0.61)]))
    notch = cv2.fillConvexPoly(np.zeros_like(pixels), corners.astype(np.int32), (150, 70, 35))
    return np.where(pixels.max(axis=2, keepdims=True) > 12, pixels, notch)


def _add_text(pixels):
    pixels = pixels.copy()
    for text, origin in [
        ("SIMULATED", (8, 45)),
        ("OS 45deg", (8, 95)),
        ("2024-01-02", (8, len(pixels) - 20)),
    ]:
        cv2.putText(pixels, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 1.3, (255, 255, 255), 3)
    return pixels


FIELD_VARIANTS = {
    "off-centre": (lambda p: _add_border(p, 7, 300, 801, 0), (801, 7)),
    "cut at top and bottom": (lambda p: p[130:-130], (0, -130)),
    "borderless": (lambda p: p[240:-240, 200:-200], (-200, -240)),
    "on a white page": (_place_on_white_page, (90, 200)),
    "black frame on a white page": (lambda p: _add_border(p, 200, 500, 90, 90, 255), (90, 200)),
    "with a notch": (_add_notch, (0, 0)),
    "with burnt-in text": (_add_text, (0, 0)),
    "saturated in red": (lambda p: cv2.multiply(p, (1.45, 1, 1, 1)), (0, 0)),
}
"""Each variant's transform, and the translation that it applies."""

# The other formats decode to exactly the same pixels as one of these: see test_loader.py.
FORMAT_NAMES = [
    "JPEG, orientation 7",
    "JPEG, CMYK",
    "WebP",
    "PNG with alpha",
    "TIFF, 12 bits in 16",
    "DICOM, YBR",
    "DICOM, JPEG",
    "DICOM, JPEG 2000",
    "PDF with a logo",
]


@pytest.fixture(scope="module", params=["simulated", "real"])
def pixels(request):
    if request.param == "simulated":
        return simulate.simulate_grade(2).pixels
    path = (
        request.getfixturevalue("data") / "idrid-lesions/train/images/IDRiD_03.jpg"
    )  # far from a grade threshold
    square = _add_border(load_photograph(path.read_bytes()).pixels[:, 240:3740], 326, 326, 0, 0)
    return cv2.resize(square, (1411, 1411), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def clean(pixels, engine):
    analysis = engine.analyse(encoders.encode_png(pixels))
    assert analysis.status is Status.GRADED and analysis.refer
    return analysis


def _compute_matched_fraction(lesions, points, tolerance):
    return (np.linalg.norm(lesions[:, None] - points, axis=2).min(axis=1) < tolerance).mean()


def assert_equivalent(analysis, clean, shift=(0, 0)):
    assert analysis.status is Status.GRADED, analysis.reason
    assert (analysis.grade, analysis.refer) == (clean.grade, True)
    assert analysis.scene.eye in (clean.scene.eye, None)  # cropping may take the disc out of view
    tolerance = 0.015 * clean.scene.field_diameter
    confident, confident_variant = (a.lesions[a.lesions.scores > 0.7].points for a in (clean, analysis))
    confident = confident + shift
    confident = confident[
        ((confident > tolerance) & (confident < np.array([analysis.width, analysis.height]) - tolerance)).all(
            axis=1
        )
    ]
    # A mark just over its kind's θ in one may be just under it in the other.
    plausible, plausible_variant = (
        a.candidates[a.candidates.scores > 0.35].points for a in (clean, analysis)
    )
    assert _compute_matched_fraction(confident, plausible_variant, tolerance) >= 0.85
    assert _compute_matched_fraction(confident_variant, plausible + shift, tolerance) >= 0.85


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_file_formats_give_the_same_result(name, pixels, clean, engine):
    assert_equivalent(engine.analyse(encoders.ENCODERS[name](pixels)), clean)


@pytest.mark.parametrize("name", FIELD_VARIANTS)
def test_field_variants_give_the_same_result(name, pixels, clean, engine):
    transform, shift = FIELD_VARIANTS[name]
    assert_equivalent(engine.analyse(encoders.encode_tiff(transform(pixels))), clean, shift)


def _get_green_channel(pixels):
    return pixels[..., 1].copy()


REFUSED = {
    "empty": (lambda p: b"", "empty"),
    "cut off": (lambda p: encoders.encode_jpeg(p)[:150_000], "cut off"),
    "black": (lambda p: encoders.encode_jpeg(p * 0), "black"),
    "black with grain": (
        lambda p: encoders.encode_jpeg(np.random.default_rng(0).integers(0, 4, p.shape, np.uint8)),
        "black",
    ),
    "greyscale": (lambda p: encoders.encode_jpeg(p, "L"), "grey"),
    "angiography": (
        lambda p: encoders.encode_dicom(
            np.where(_get_green_channel(p), ~_get_green_channel(p), 0), model="MONOCHROME2"
        ),
        "grey",
    ),
    "red and blue swapped": (lambda p: encoders.encode_jpeg(p[..., ::-1].copy()), "blue"),
    "too small": (
        lambda p: encoders.encode_png(cv2.resize(p, (400, 400), interpolation=cv2.INTER_AREA)),
        "small",
    ),
    "one pixel": (lambda p: encoders.encode_png(p[700:701, 700:701]), ""),
    "both eyes on one sheet": (lambda p: encoders.encode_jpeg(np.hstack([p, p[:, ::-1]])), ""),
}


@pytest.mark.parametrize("name", REFUSED)
def test_invalid_input_gets_a_reason_and_no_grade(name, pixels, engine):
    encode, cause = REFUSED[name]
    analysis = engine.analyse(encode(pixels))
    assert analysis.grade is None and analysis.status is not Status.GRADED
    assert analysis.reason and cause in analysis.reason
