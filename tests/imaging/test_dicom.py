import io
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from redlesion.domain.grades import Eye
from redlesion.imaging.dicom import DicomTags, read_tags
from redlesion.imaging.loader import load_photograph, split_container
from redlesion.imaging.photograph import UnreadableError
from tests.imaging import encoders

SAMPLES = Path(pydicom.__file__).parent / "data"


def test_the_tags_are_the_files_own(small):
    data = encoders.encode_dicom(
        small,
        PatientID="007 ",
        PatientName="Doe^Jane^Q",
        PatientBirthDate="19600229",
        StudyDate="20240101",
        AcquisitionDateTime="20240102101500.5+0100",
        ImageLaterality="R",
        Laterality="L",
    )
    assert read_tags(data) == DicomTags(
        "007", "Doe, Jane Q", date(1960, 2, 29), date(2024, 1, 2), Eye.RIGHT, "2.25.1"
    )


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_what_is_missing_or_impossible_is_none(small):
    data = encoders.encode_dicom(small, PatientName="^^", PatientBirthDate="00000000", ImageLaterality="B")
    assert read_tags(data) == DicomTags(None, None, None, None, None, "2.25.1")
    assert read_tags(encoders.encode_jpeg(small)) is None and read_tags(b"") is None


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("chrFren", "Buc, Jérôme"),
        ("chrGreek", "Διονυσιος"),
        ("chrArab", "قباني, لنزار"),
        ("chrH31", "Yamada, Tarou (山田 太郎)"),
        ("chrI2", "Hong, Gildong (洪 吉洞)"),
        ("chrX2", "Wang, XiaoDong (王 小东)"),
    ],
)
def test_names_in_the_standards_character_sets(file, name):
    assert read_tags((SAMPLES / "charset_files" / f"{file}.dcm").read_bytes()).name == name


@pytest.mark.parametrize(
    "file",
    [
        "SC_rgb_jpeg_gdcm",
        "SC_rgb_gdcm_KY",
        "SC_rgb_rle_16bit",
        "SC_rgb_dcmtk_+eb+cr",
        "SC_rgb_dcmtk_+eb+cy+s2",
        "SC_rgb_jls_lossy_line",
        "SC_ybr_full_422_uncompressed",
    ],
)
def test_colour_bars_written_by_other_toolkits(file):
    pixels = load_photograph((SAMPLES / "test_files" / f"{file}.dcm").read_bytes()).pixels
    np.testing.assert_allclose(pixels[[5, 25, 45], 50], 255 * np.eye(3), atol=6)


def test_a_file_saved_without_its_preamble_is_read(small):
    dataset = pydicom.dcmread(io.BytesIO(encoders.encode_dicom(small, PatientID="7")))
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(buffer := io.BytesIO())
    np.testing.assert_array_equal(load_photograph(buffer.getvalue()).pixels, small)
    assert read_tags(buffer.getvalue()).patient_id == "7"


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_each_frame_becomes_a_file_with_the_same_tags(syntax, small):
    frames = [small, small[::-1].copy()]
    data = encoders.encode_dicom(
        *frames, syntax=syntax, SpecificCharacterSet="GB18030", PatientName="王^小东"
    )
    files = [part() for part in split_container(data)]
    np.testing.assert_array_equal([load_photograph(file).pixels for file in files], frames)
    assert [read_tags(file).name for file in files] == ["王 小东"] * 2
    assert len({pydicom.dcmread(io.BytesIO(file)).SOPInstanceUID for file in files}) == 2
    assert files == [part() for part in split_container(data)], "a second import must recognise them"


def test_each_photograph_of_a_pdf_in_dicom_keeps_the_patient_but_not_the_eye(small):
    pictures = [small, small[:, ::-1].copy()]
    document = encoders.encode_pdf(*([(pixels, encoders.CENTRED_PLACEMENT)] for pixels in pictures))
    files = [
        part()
        for part in split_container(encoders.encapsulate_pdf(document, PatientID="7", ImageLaterality="R"))
    ]
    np.testing.assert_array_equal([load_photograph(file).pixels for file in files], pictures)
    assert [(read_tags(file).patient_id, read_tags(file).eye) for file in files] == [("7", None)] * 2


def test_other_objects_get_their_cause(small):
    for data, reason in [
        (encoders.encode_dicom(*[small[..., 1]] * 3, model="MONOCHROME2"), "OCT or angiography"),
        (
            encoders.encapsulate_pdf(encoders.ENCODERS["PDF by Pillow"](small), Manufacturer="redlesion"),
            "a report",
        ),
        ((SAMPLES / "test_files" / "test-SR.dcm").read_bytes(), "no picture"),
        (encoders.encode_dicom(small, syntax=uid.DeflatedExplicitVRLittleEndian), "deflated"),
    ]:
        assert split_container(data) == []
        with pytest.raises(UnreadableError, match=reason):
            load_photograph(data)


def test_a_faulty_tag_stays_out_of_the_log(small):
    data = encoders.encode_dicom(small, StudyInstanceUID="2.25.1234567").replace(
        b"2.25.1234567", b"Jane Doe 123"
    )
    script = (
        "import logging, sys; logging.basicConfig(); from redlesion.imaging.dicom import read_tags;"
        "assert read_tags(sys.stdin.buffer.read())"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], input=data, capture_output=True, check=True).stderr
        == b""
    )
