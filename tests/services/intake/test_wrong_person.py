"""The identity rules give the same result through every import channel."""

import itertools
import os
from datetime import date, datetime

import numpy as np
import pytest
from PIL import ExifTags, Image
from pydicom import uid

from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services import patients
from redlesion.services.intake import conflicts, receiving
from redlesion.storage import schema
from tests.imaging.encoders import encode_dicom, encode_jpeg
from tests.services.intake import channels
from tests.services.intake.channels import get_filed, make_dicom_header, make_files

BAKER, CHEN = "Baker_Tom_6120_R.jpg", "Chen_Li_6120_L.jpg"


@pytest.fixture
def url():
    """SQLite only: test_conflicts.py and test_uploads.py cover the same queries on PostgreSQL."""


@pytest.fixture(
    params=[channels.import_upload, channels.import_zip, channels.import_directory, channels.import_watched]
)
def run_import(request, admin, tmp_path):
    directories = (tmp_path / f"in{number}" for number in itertools.count())
    return lambda files, pattern=None: request.param(admin, next(directories), files, pattern)


@pytest.fixture(scope="module")
def pixels():
    """Two simulated photographs of one eye, the second shifted by 1% as a retake is."""
    first = simulate.photograph(3).pixels[1::2, 3::2]
    return first, np.roll(first, 7, axis=1)


@pytest.mark.parametrize("pattern", ["*_{patient}_{eye}", "{name}_{patient}_{eye}"])
def test_two_names_with_one_id_never_share_a_visit(admin, run_import, pattern):
    run_import(make_files(BAKER, CHEN), pattern)
    assert sorted(get_filed(admin).values(), key=str) == ["6120", None]
    assert conflicts.count_open_conflicts(admin) == 1


@pytest.mark.parametrize("names", [(BAKER, CHEN), ("Baker_6120_R.jpg", "Chen_6120_L.jpg")])
def test_name_in_a_path_is_checked_against_earlier_imports(admin, run_import, names):
    for name in names:
        run_import(make_files(name), "*_{patient}_{eye}")
    assert get_filed(admin) == {names[0]: "6120", names[1]: None}


def test_name_in_a_path_is_checked_against_the_record_when_a_manifest_gives_the_id(admin, run_import):
    patients.register_patient(admin, PatientDetails("6120", "Thomas Baker"))
    manifest = b"file,patient\na.jpg,6120\nb.jpg,6120\n"
    run_import(make_files("Baker Thomas/a.jpg", "Chen Li/b.jpg") | {"manifest.csv": manifest})
    assert get_filed(admin) == {"a.jpg": "6120", "b.jpg": None}


def test_list_does_not_give_its_name_to_another_persons_photographs(admin, run_import):
    run_import(make_files(BAKER), "*_{patient}_{eye}")
    run_import({"patients.csv": b"id,name\n6120,Li Chen\n"})
    assert get_filed(admin, schema.patients.c.name) == {BAKER: ""}
    assert conflicts.count_open_conflicts(admin) == 1


def test_conflict_found_in_a_list_holds_a_later_imports_files(admin, run_import):
    patients.register_patient(admin, PatientDetails("6120", "Tom Baker"))
    run_import({"patients.csv": b"id,name\n6120,Li Chen\n"})
    run_import(make_files("6120_R.jpg", "6120_L_Chen.jpg", "6120_L_Baker.jpg"), "{patient}_{eye}_*")
    assert get_filed(admin) == {"6120_R.jpg": None, "6120_L_Chen.jpg": None, "6120_L_Baker.jpg": "6120"}


def test_conflict_holds_the_files_that_precede_it_in_the_same_import(admin, run_import):
    patients.register_patient(admin, PatientDetails("007", "Al Else"))
    run_import(make_files("007_L.jpg") | {"z.dcm": make_dicom_header()}, "{patient}_{eye}")
    assert get_filed(admin) == {"007_L.jpg": None, "z.dcm": None}


def test_pattern_does_not_register_an_id_that_includes_a_name(admin, run_import):
    run_import(make_files("00501 Jurgen Muller/R.jpg", "AB 12/L.jpg"), "{patient}/{eye}")
    assert get_filed(admin) == {"R.jpg": None, "L.jpg": "AB 12"}


def test_manifest_does_not_override_a_dicom_patient_id(admin, run_import):
    files = {"a.dcm": make_dicom_header(), "b.dcm": make_dicom_header(PatientID="8")}
    run_import(files | {"manifest.csv": b"file,patient\na.dcm,8\nb.dcm,8\n"})
    assert get_filed(admin) == {"a.dcm": None, "b.dcm": "8"}


def test_exif_dates_a_photograph_that_has_no_other_date(admin, run_import, pixels):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:03:24 10:15:02"
    run_import({"77_R.jpg": encode_jpeg(pixels[0], exif=exif)}, "{patient}_{eye}")
    assert get_filed(admin, schema.visits.c.date) == {"77_R.jpg": date(2019, 3, 24)}


def test_old_file_with_no_date_gets_its_modification_date_and_a_warning(admin, tmp_path):
    (tmp_path / "in").mkdir()
    (file := tmp_path / "in" / "77_R.jpg").write_bytes(channels.make_jpeg_stub("old"))
    os.utime(file, (0, datetime(2019, 3, 24, 12).timestamp()))
    channels.import_directory(admin, file.parent, make_files("78_R.jpg"), "{patient}_{eye}")
    assert get_filed(admin, schema.visits.c.date) == {"77_R.jpg": date(2019, 3, 24), "78_R.jpg": date.today()}
    warnings = get_filed(admin, schema.photographs.c.caution)
    assert ("No date was given" in warnings["77_R.jpg"], warnings["78_R.jpg"]) == (True, None)


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian])
def test_photograph_saved_as_jpeg_and_dicom_is_stored_once_but_a_retake_is_kept(
    admin, run_import, pixels, syntax
):
    model = "YBR_FULL_422" if syntax.is_compressed else "RGB"
    files = {
        "77_R_1.dcm": encode_dicom(pixels[0], syntax=syntax, model=model, PatientID="77"),
        "77_R_1.jpg": encode_jpeg(pixels[0]),
        "77_R_2.jpg": encode_jpeg(pixels[1]),
        "78_R_report.html": b"<html></html>",
    }
    run_import(files, "{patient}_{eye}_*")
    assert get_filed(admin) == {"77_R_1.dcm": "77", "77_R_2.jpg": "77"}
    assert [patient.code for patient in patients.search_patients(admin)] == ["77"]


@pytest.mark.parametrize("order", [1, -1])
def test_copy_in_the_other_format_is_recognised_in_a_later_import(admin, run_import, pixels, order):
    files = [("77_R.jpg", encode_jpeg(pixels[0])), ("export.dcm", encode_dicom(pixels[0], PatientID="77"))][
        ::order
    ]
    for name, data in files:
        run_import({name: data}, "{patient}_{eye}")
    assert get_filed(admin) == {files[0][0]: "77"}


def test_jpeg_copy_does_not_bypass_the_conflict_in_its_dicom_tags(admin, run_import, pixels):
    run_import(
        {"77_R.dcm": encode_dicom(pixels[0], PatientID="78"), "77_R.jpg": encode_jpeg(pixels[0])},
        "{patient}_{eye}",
    )
    assert get_filed(admin) == {"77_R.dcm": None}


def test_received_objects_follow_the_same_rules(admin):
    first = receiving.receive_file(admin, "1.2.1.dcm", data := make_dicom_header(AccessionNumber="A1"))
    again = receiving.receive_file(admin, "1.2.1.dcm", data, first.batch_id)
    assert (again.batch_id, again.photograph_ids, again.duplicate) == (
        first.batch_id,
        first.photograph_ids,
        True,
    )
    assert get_filed(admin, schema.photographs.c.accession_number) == {"1.2.1.dcm": "A1"}

    other = receiving.receive_file(
        admin, "1.2.2.dcm", make_dicom_header(PatientName="Else^Al", PatientBirthDate="")
    )
    bare = receiving.receive_file(admin, "1.2.3.dcm", make_dicom_header(PatientName="", PatientBirthDate=""))
    assert [each.unassigned for each in (first, other, bare)] == [False, True, True]
    assert "not an image" in receiving.receive_file(admin, "notes", b"text").reason

    patients.erase_patient(admin, patients.search_patients(admin)[0].id)
    erased = receiving.receive_file(admin, "1.2.1.dcm", data)
    assert (erased.photograph_ids, erased.reason, conflicts.count_open_conflicts(admin)) == ((), None, 0)
