import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.domain.lesions import KINDS, Lesion, LesionKind
from redlesion.imaging.outlines import trace_outline
from redlesion.imaging.photograph import Photograph

NOISE = np.random.default_rng(0).integers(80, 110, (300, 400, 3), np.uint8)


@pytest.mark.parametrize(("kind", "level"), [(LesionKind.HAEMORRHAGE, 40), (LesionKind.HARD_EXUDATE, 170)])
@pytest.mark.parametrize("reduction", [1, 2])
def test_outline_follows_a_concave_lesion(kind, level, reduction):
    expected = np.zeros(NOISE.shape[:2], np.uint8)
    expected[100:200, 100:135] = expected[165:200, 100:200] = 1
    pixels = np.where(expected[..., None], np.uint8(level), NOISE)[::reduction, ::reduction]
    lesion = Lesion(kind, 0.9, 115, 180, (100, 100, 200, 200), int(expected.sum()))
    outline = trace_outline(Photograph(pixels, 400, 300), lesion)
    traced = cv2.fillPoly(np.zeros_like(expected), [outline.round().astype(np.int32)], 1)
    assert (traced & expected).sum() / (traced | expected).sum() > 0.85


@given(
    st.sampled_from(KINDS),
    st.tuples(st.integers(-5, 405), st.integers(-5, 305)),
    st.tuples(st.integers(1, 200), st.integers(1, 200)),
    st.integers(0, 50_000),
)
def test_outline_lies_inside_any_box(kind, origin, size, area):
    end = tuple(np.add(origin, size))
    outline = trace_outline(Photograph(NOISE, 400, 300), Lesion(kind, 0.9, *origin, (*origin, *end), area))
    assert len(outline) and (outline >= origin).all() and (outline <= end).all()
