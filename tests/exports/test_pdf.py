from dataclasses import replace

import numpy as np
import pypdfium2 as pdfium

from redlesion.domain.grades import Eye
from redlesion.domain.wording import NOTICE
from redlesion.exports import pdf
from redlesion.imaging.overlay import MARK_STYLES
from tests.exports.reports import CONTEXT, PATIENT, SIGNED, create_photograph, create_report


def extract_page_texts(data):
    return [" ".join(page.get_textpage().get_text_bounded().split()) for page in pdfium.PdfDocument(data)]


def create_named_report(name):
    return replace(
        create_report(), patient=replace(PATIENT, name=name), photographs=(), eyes={}, verdict=None
    )


def test_a_signed_report_has_what_a_doctor_needs():
    data = pdf.write_pdf([create_report(signed=True)])
    [text] = extract_page_texts(data)
    for expected in [
        *("Simulated, Zoë", "007", "9 March 1961", "8 March 2025", "Refer to an ophthalmologist"),
        *(
            "To be seen by",
            "8 April 2025",
            "Severe non-proliferative",
            "Mild non-proliferative",
            "Macular risk 2",
        ),
        *("110 haemorrhages", "Simulated Reader", "A simulated note.", "test-model", NOTICE),
    ]:
        assert expected in text
    assert "preliminary" not in text.lower()
    assert data == pdf.write_pdf([create_report(signed=True)])

    page = pdfium.PdfDocument(data)[0]
    clean, right, _, left = (image.get_bitmap().to_pil().convert("RGB") for image in page.get_objects([3]))
    for mark in MARK_STYLES.values():
        assert (np.abs(np.asarray(right, int) - mark.rgb).max(axis=2) < 40).sum() > 50
        assert not (np.abs(np.asarray(clean, int) - mark.rgb).max(axis=2) < 40).any()
    assert min(right.size + left.size) > 700


def test_an_unsigned_report_is_preliminary_and_each_visit_has_a_page():
    first, second = extract_page_texts(
        pdf.write_pdf([create_report(), create_report(create_photograph(None, Eye.LEFT), patient=None)])
    )
    assert "Preliminary" in first and "Signed by" not in first
    assert all(words in second for words in ("No patient assigned", "Ungradable", "Not photographed"))


def test_the_longest_text_and_many_photographs_still_make_one_page():
    pictures = [replace(create_photograph(3, Eye.RIGHT), eye=eye) for eye in (*Eye, None)] * 3
    notes = (("Simulated Reader", "A long note. " * 760), ("Another", "Its end."))
    long = create_report(*pictures, signed=True, notes=notes, patient=replace(PATIENT, name="W" * 200))
    [text] = extract_page_texts(pdf.write_pdf([long]))
    assert "Its end." in text and "Simulated Reader" in text and "Eye not known" in text


def test_a_corrected_report_says_so():
    assert (
        "Amended report"
        in extract_page_texts(
            pdf.write_pdf([replace(create_named_report("A"), signature=replace(SIGNED, amended=True))])
        )[0]
    )


def test_markup_in_a_name_stays_text():
    name = '#read("/x") *a* <b> $c$ \\ ]'
    assert name in extract_page_texts(pdf.write_pdf([create_named_report(name)]))[0]


def test_clinical_context_is_printed():
    (text,) = extract_page_texts(pdf.write_pdf([replace(create_named_report("A"), context=CONTEXT)]))
    for label, value in CONTEXT.format_lines():
        assert f"{label}: {value}" in text
