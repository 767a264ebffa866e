import cv2
import numpy as np
import pypdfium2 as pdfium
import pytest

from redlesion.imaging.loader import load_photograph, split_container
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders

SIGNS = [(300, 300), (300, -300), (-300, 300), (-300, -300)]
PLACEMENTS = [(x, 0, 0, y, 300, 400) for x, y in SIGNS] + [(0, x, y, 0, 300, 400) for x, y in SIGNS]


@pytest.mark.parametrize("matrix", PLACEMENTS)
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_photograph_is_oriented_as_the_page_renders_it(matrix, rotation, small):
    data = encoders.encode_pdf([(encoders.encode_with_orientation(small, 2), matrix)], rotation=rotation)
    page = pdfium.PdfDocument(data)[0].render(rev_byteorder=True).to_numpy()[..., :3]
    left, top, width, height = cv2.boundingRect((page.min(axis=2) < 250).astype(np.uint8))
    rendered = page[top : top + height, left : left + width]
    assert cv2.absdiff(cv2.resize(load_photograph(data).pixels, (width, height)), rendered).mean() < 2.5


def test_each_photograph_is_extracted_once_in_reading_order(small):
    right, left, failed = (
        encoders.encode_jpeg(small[:, ::-1].copy()),
        encoders.encode_jpeg(small),
        encoders.encode_jpeg(small * 0),
    )
    first = [(left, (250, 0, 0, 250, 300, 400)), encoders.create_logo(), (right, (250, 0, 0, 250, 50, 400))]
    data = encoders.encode_pdf(
        first,
        [encoders.create_logo(), (left, encoders.CENTRED_PLACEMENT)],
        [(failed, encoders.CENTRED_PLACEMENT)],
    )
    assert [part() for part in split_container(data)] == [right, left, failed]
    with pytest.raises(UnreadableError, match="holds 3 photographs"):
        load_photograph(data)


def test_photographs_that_touch_are_not_merged_as_strips(small):
    data = encoders.encode_pdf(
        [(small, (300, 0, 0, 300, 0, 300)), (small[::-1].copy(), (300, 0, 0, 300, 0, 0))]
    )
    np.testing.assert_array_equal(
        [load_photograph(part()).pixels for part in split_container(data)], [small, small[::-1]]
    )


def test_a_photograph_inside_a_mirrored_form_is_mirrored(small, tmp_path):
    source, document = (
        pdfium.PdfDocument(encoders.encode_pdf([(small, encoders.CENTRED_PLACEMENT)])),
        pdfium.PdfDocument.new(),
    )
    form = source.page_as_xobject(0, document).as_pageobject()
    form.set_matrix(pdfium.PdfMatrix(-1, 0, 0, 1, 600, 0))
    page = document.new_page(600, 800)
    page.insert_obj(form)
    page.gen_content()
    document.save(tmp_path / "a.pdf")
    np.testing.assert_array_equal(load_photograph((tmp_path / "a.pdf").read_bytes()).pixels, small[:, ::-1])


def test_too_many_pages_are_refused():
    with pytest.raises(UnreadableError, match="100 pages"):
        load_photograph(encoders.encode_pdf(*[[]] * 101))
