import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.imaging.field import find_field
from redlesion.imaging.photograph import Photograph, UnreadableError

RETINA = (180, 90, 40)


def create_canvas(colour=0, size=(800, 1200)):
    return np.full((*size, 3), colour, np.uint8)


def assert_field(pixels, centre, radius):
    field = find_field(Photograph.from_pixels(pixels))
    assert field.diameter == pytest.approx(2 * radius, rel=0.025)
    assert cv2.minEnclosingCircle(field.outline)[0] == pytest.approx(centre, abs=8)


@pytest.mark.parametrize("base", [(24, 16, 20), (34, 20, 12), (70, 70, 80)])
def test_a_film_base_is_not_retina(base):
    scan = cv2.rectangle(create_canvas((4, 4, 6)), (80, 60), (1120, 740), base, -1)
    cv2.circle(scan, (700, 400), 320, RETINA, -1)
    noise = np.random.default_rng(0).normal(0, 2, scan.shape)
    assert_field((scan + noise).clip(0, 255).astype(np.uint8), (700, 400), 320)


@pytest.mark.parametrize("chrome", [(60, 60, 60), (128, 128, 128), (236, 233, 216), (40, 70, 140)])
@pytest.mark.parametrize("radius", [280, 380])  # the larger is cut off by the frame
def test_a_viewers_frame_is_not_retina(chrome, radius):
    screen = create_canvas(chrome)
    screen[:40] = (0, 84, 227)
    screen[100:740, 250:1170] = cv2.circle(create_canvas(size=(640, 920)), (460, 320), radius, RETINA, -1)
    cv2.putText(screen, "File  View  Patient", (20, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2)
    assert_field(screen, (710, 420), radius)


def test_a_grey_detachment_in_a_grey_frame_stays_in_the_field():
    screen = cv2.circle(create_canvas(90), (600, 400), 350, RETINA, -1)
    folds = 150 + 40 * np.sin(np.arange(1200) / 30)[None, :, None] * np.linspace(0.3, 1, 300)[:, None, None]
    screen[:300] = np.where(screen[:300, :, :1] == 180, folds, 90)
    assert find_field(Photograph.from_pixels(screen)).outline[:, 1].min() < 60


@given(st.integers(70, 280), st.integers(-10, 30), st.sampled_from([0, 128, 255]), st.booleans())
def test_a_second_retina_of_any_size_is_never_dropped(radius, gap, background, transposed):
    page = cv2.circle(create_canvas(background), (300, 400), 290, RETINA, -1)
    cv2.circle(page, (590 + gap + radius, 400), radius, (120, 50, 30) if transposed else (90, 110, 130), -1)
    with pytest.raises(UnreadableError, match="two photographs"):
        find_field(Photograph.from_pixels(cv2.transpose(page) if transposed else page))


def test_four_retinas_are_refused():
    with pytest.raises(UnreadableError, match="two photographs"):
        find_field(
            Photograph.from_pixels(
                np.tile(cv2.circle(create_canvas(size=(400, 400)), (200, 200), 195, RETINA, -1), (2, 2, 1))
            )
        )


@pytest.mark.parametrize("colour", [(200, 40, 40), (40, 80, 200)])
def test_a_printouts_coloured_band_is_no_second_retina(colour):
    page = cv2.circle(create_canvas(255), (600, 470), 300, RETINA, -1)
    assert_field(cv2.rectangle(page, (40, 20), (1160, 120), colour, -1), (600, 470), 300)


def test_a_grey_inset_of_the_pupil_is_no_second_retina():
    pixels = cv2.circle(create_canvas(), (700, 400), 380, RETINA, -1)
    assert_field(cv2.rectangle(pixels, (20, 20), (220, 180), (140, 140, 140), -1), (700, 400), 380)


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize(("side", "left"), [(110, 1000), (150, 1000), (150, 860), (180, 830)])
def test_enlarged_details_beside_the_retina_are_no_second_retina(background, side, left):
    page = cv2.circle(create_canvas(background), (420, 400), 380, RETINA, -1)
    for top in range(20, 800 - side, side + 30):
        page[top : top + side, left : left + side] = (170, 80, 35)
    assert_field(page, (420, 400), 380)


def test_a_large_borderless_photograph_beside_the_retina_is_refused():
    page = cv2.circle(create_canvas(255), (320, 400), 300, RETINA, -1)
    page[200:600, 700:1150] = (170, 80, 35)
    with pytest.raises(UnreadableError, match="two photographs"):
        find_field(Photograph.from_pixels(page))


@pytest.mark.parametrize("band", [(370, 430), (250, 380), (480, 560)])
def test_a_retina_split_by_blood_keeps_both_parts(band):
    pixels = cv2.circle(create_canvas(), (600, 400), 380, RETINA, -1)
    pixels[slice(*band)] = 2
    assert np.ptp(find_field(Photograph.from_pixels(pixels)).outline, axis=0) == pytest.approx(
        (760, 760), rel=0.03
    )


def test_a_dark_retina_with_bright_atrophy_keeps_its_whole_field():
    pixels = cv2.circle(create_canvas(), (600, 400), 380, (22, 12, 4), -1)
    assert_field(cv2.circle(pixels, (500, 400), 220, (235, 200, 130), -1), (600, 400), 380)


def test_a_retina_that_fills_the_image_is_kept_whole():
    y, x = np.mgrid[:800, :1200]
    haze = np.clip(np.hypot(x - 600, y - 400) / 380, 0, 1)[..., None] ** 2
    pixels = (np.multiply(RETINA, 1 - haze) + 110 * haze).astype(np.uint8)
    assert find_field(Photograph.from_pixels(pixels)).width == pytest.approx(1200, abs=5)


def create_two_illuminated_regions(floor):
    y, x = np.mgrid[:800, :1200]
    light = sum(np.exp(-((x - centre_x) ** 2 + (y - 400) ** 2) / 9000) for centre_x in (420, 780))
    return ((floor + light[..., None] * (30, 15, 6)) * (np.hypot(x - 600, y - 400) < 380)[..., None]).astype(
        np.uint8
    )


def test_two_illuminated_regions_in_a_dim_retina_give_the_whole_field():
    field = find_field(Photograph.from_pixels(create_two_illuminated_regions(floor=2)))
    assert field.diameter == pytest.approx(760, rel=0.02)


def test_two_illuminated_regions_in_a_black_retina_give_a_field_inside_the_aperture():
    outline = find_field(Photograph.from_pixels(create_two_illuminated_regions(floor=0))).outline
    assert np.linalg.norm(outline - (600, 400), axis=1).max() < 385
    assert [cv2.pointPolygonTest(outline, (x, 400), False) for x in (420, 780)] == [1, 1]
