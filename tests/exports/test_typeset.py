import io
from dataclasses import replace

import pypdf
import pytest
import typst

from redlesion.exports import pdf, typeset
from tests.exports.reports import PATIENT, create_report
from tests.exports.test_pdf import create_named_report, extract_page_texts


@pytest.fixture
def no_fonts_on_the_computer(monkeypatch):
    fonts = typst.Fonts(include_system_fonts=False)
    monkeypatch.setattr(typeset, "_load_fonts", lambda: fonts)
    monkeypatch.setattr(typeset, "_has_glyph", typeset._has_glyph.__wrapped__)
    typeset._warn_missing_font.cache_clear()


@pytest.mark.parametrize("name", ["Nguyễn Łukasz Çağlar", "Иванова Διονύσιος", "שרון דבורה", "ნინო Արամ"])
def test_typsts_own_fonts_print_most_alphabets(name, no_fonts_on_the_computer):
    assert set(name) <= set(extract_page_texts(pdf.write_pdf([create_named_report(name)]))[0])


@pytest.mark.parametrize(
    ("name", "font"),
    [
        ("王小东 やまだ 김희중", "Noto Sans CJK"),
        ("রবীন্দ্রনাথ ঠাকুর", "Noto Sans Bengali"),
        ("लक्ष्मी त्रिपाठी", "Noto Sans Devanagari"),
        ("கிருஷ்ணன்", "Noto Sans Tamil"),
        ("ኃይሌ ገብረሥላሴ", "Noto Sans Ethiopic"),
        ("🧿", "Noto Emoji"),
    ],
)
def test_a_missing_font_is_named_in_place_of_boxes(name, font, no_fonts_on_the_computer, caplog):
    [text] = extract_page_texts(pdf.write_pdf([create_named_report(f"Li {name}\x01")]))
    assert f"Li [install the font {font} to print this]" in text and "007" in text
    assert font in caplog.text and name not in caplog.text


def test_many_pages_are_written_before_the_last_is_read():
    given = []

    def reports():
        for number in range(23):
            given.append(number)
            yield (
                create_report(patient=replace(PATIENT, name="Last"))
                if number == 22
                else create_named_report(f"Number {number}.")
            )

    pieces = pdf.stream_pdf(reports())
    start = next(pieces)
    assert len(given) <= 15
    data = start + b"".join(pieces)
    *texts, last = extract_page_texts(data)
    assert [f"Number {number}." in text for number, text in enumerate(texts)] == [True] * 22
    assert "Last" in last and pypdf.PdfReader(io.BytesIO(data), strict=True).pages[22].images
