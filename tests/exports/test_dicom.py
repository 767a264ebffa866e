import datetime
import io
import logging
import shutil
import subprocess
import warnings
from dataclasses import replace

import highdicom
import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS
from redlesion.domain.patient import Sex
from redlesion.domain.scene import NetworkEvidence, Region
from redlesion.domain.verdicts import Verdict
from redlesion.exports import dicom, masks, pdf
from redlesion.exports.dicom_patient import UnsupportedIdentifierError, format_person_name
from redlesion.imaging.dicom import read_tags
from redlesion.imaging.loader import load_photograph
from redlesion.storage.errors import DamagedOriginalError
from tests.exports.reports import CONTEXT, PATIENT, create_photograph, create_report
from tests.imaging import encoders


def create_encoded_photograph(write, **changes):
    source = create_photograph(3, Eye.RIGHT)
    data = write(load_photograph(source.read_original()).pixels)
    return replace(source, read_original=lambda: data, **changes)


def create_camera_photograph(patient_id, **more):
    details = {"SpecificCharacterSet": "GB18030", "PatientName": "Wang^XiaoDong=王^小东", "PatientSex": "M"}
    study = {"StudyDate": "20250308", "StudyTime": "101500", "AccessionNumber": "A1"}
    return create_encoded_photograph(
        lambda pixels: encoders.encode_dicom(pixels, PatientID=patient_id, **(details | study | more))
    )


def create_dilated_photograph():
    agent, drop = pydicom.Dataset(), pydicom.Dataset()
    drop.CodeValue, drop.CodingSchemeDesignator, drop.CodeMeaning = "9190005", "SCT", "托吡卡胺"
    agent.MydriaticAgentCodeSequence = [drop]
    taken = {"AcquisitionDate": "20250308", "AcquisitionTime": "101742.5"}
    return create_camera_photograph("007", PupilDilated="YES", MydriaticAgentSequence=[agent], **taken)


def create_malformed_photograph():
    times = {"StudyDate": "00000000", "StudyTime": "10:15:00", "AcquisitionDate": "2025.03.08"}
    with warnings.catch_warnings(action="ignore"):
        return create_camera_photograph(
            "007", PatientSex="U", PupilDilated="Yes", PixelSpacing=[0.01], **times
        )


def create_other_disease_photograph():
    sick = create_photograph(0, Eye.RIGHT)
    scene = replace(sick.scene, evidence=NetworkEvidence(other_disease=(Region(400, 500, 120),)))
    return replace(
        sick,
        verdict=Verdict.from_findings(Grade.NONE, 0, other_disease=True),
        machine=replace(sick.machine, scene=scene),
    )


CHINESE = replace(PATIENT, name="Wang, XiaoDong (王 小东)")
VISITS = {
    "signed": lambda: create_report(signed=True),
    "healthy, unassigned": lambda: create_report(create_photograph(0, Eye.RIGHT), patient=None),
    "from DICOM": lambda: create_report(create_camera_photograph("007"), patient=CHINESE),
    "dilated": lambda: create_report(create_dilated_photograph(), patient=replace(CHINESE, issuer="NORTH")),
    "malformed header": lambda: create_report(create_malformed_photograph(), patient=CHINESE),
    "with context": lambda: create_report(
        create_photograph(1, Eye.LEFT), patient=replace(CHINESE, issuer="1.2.826.0.1"), context=CONTEXT
    ),
    "other disease": lambda: create_report(create_other_disease_photograph()),
    "turned": lambda: create_report(create_encoded_photograph(encoders.ENCODERS["JPEG, orientation 6"])),
    "eye unknown": lambda: create_report(
        create_encoded_photograph(encoders.encode_png, eye=None),
        patient=replace(PATIENT, name="\\=" + "王" * 99),
    ),
}


def export_datasets(visit):
    return [pydicom.dcmread(io.BytesIO(file.data)) for file in dicom.write_visit(visit)]


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("name", VISITS)
def test_dciodvfy_reports_no_error(name, tmp_path):
    for file in dicom.write_visit(VISITS[name]()):
        (tmp_path / "object").write_bytes(file.data)
        output = subprocess.run(["dciodvfy", tmp_path / "object"], capture_output=True).stderr.decode(
            errors="replace"
        )
        assert any(
            iod in output for iod in ("OphthalmicPhotography8", "SCImage", "Segmentation", "EncapsulatedPDF")
        )
        assert [line for line in output.splitlines() if "Error" in line] == [], file.name


def test_photograph_segmentation_and_report_round_trip():
    visit = create_report(create_photograph(3, Eye.RIGHT), signed=True)
    image, lesions, document = dicom.write_visit(visit)
    found = read_tags(image.data)
    assert (found.patient_id, found.name, found.date, found.eye) == (
        "007",
        PATIENT.name,
        visit.date,
        Eye.RIGHT,
    )
    np.testing.assert_array_equal(
        load_photograph(image.data).pixels, load_photograph(visit.photographs[0].read_original()).pixels
    )

    segmentation = highdicom.seg.segread(io.BytesIO(lesions.data))
    source = pydicom.dcmread(io.BytesIO(image.data)).SOPInstanceUID
    planes = segmentation.get_pixels_by_source_instance([source], assert_missing_frames_are_empty=True)[0]
    assert all(planes[int(row.y), int(row.x), KINDS.index(row.kind)] for row in visit.photographs[0].lesions)
    assert planes.mean() < 0.01 and segmentation.PatientName == "Simulated^Zoë"

    report_object = pydicom.dcmread(io.BytesIO(document.data))
    assert report_object.EncapsulatedDocument.rstrip(b"\0") == pdf.write_pdf([visit])
    assert report_object.VerificationFlag == "VERIFIED"
    assert report_object.StudyInstanceUID == segmentation.StudyInstanceUID == found.study_uid


def test_everything_joins_the_sources_study():
    found = export_datasets(
        create_report(create_camera_photograph("007"), create_photograph(1, Eye.LEFT), patient=CHINESE)
    )
    studies = {(o.StudyInstanceUID, o.AccessionNumber, str(o.PatientName), o.PatientSex) for o in found}
    assert studies == {("2.25.1", "A1", "Wang^XiaoDong=王^小东", "M")}
    assert found[0].ReferencedImageSequence[0].ReferencedSOPInstanceUID == "2.25.3"


@pytest.mark.parametrize(
    ("code", "more", "patient"),
    [
        ("someone else", {}, PATIENT),
        ("007", {}, PATIENT),
        ("007", {"IssuerOfPatientID": "someone else"}, replace(PATIENT, name="", issuer="NORTH")),
        ("007", {}, replace(PATIENT, name="", sex=Sex.FEMALE)),
    ],
    ids=["id", "name", "issuer", "sex"],
)
def test_refiled_photograph_leaks_no_source_identifiers(code, more, patient):
    for file in dicom.write_visit(create_report(create_camera_photograph(code, **more), patient=patient)):
        assert read_tags(file.data).study_uid != "2.25.1"
        assert b"someone else" not in file.data and b"XiaoDong" not in file.data


def test_uids_change_only_with_the_content():
    draft, again, signed = (
        [
            o.SOPInstanceUID
            for o in export_datasets(create_report(create_photograph(1, Eye.LEFT), signed=signed))
        ]
        for signed in (False, False, True)
    )
    assert draft == again
    assert [one == other for one, other in zip(draft, signed, strict=True)] == [True, False, False]


def test_every_object_has_the_issuer_and_the_sex():
    visit = create_report(
        create_photograph(1, Eye.LEFT), patient=replace(PATIENT, issuer="NORTH", sex=Sex.FEMALE)
    )
    assert [(o.IssuerOfPatientID, o.PatientSex) for o in export_datasets(visit)] == [("NORTH", "F")] * 3


@pytest.mark.parametrize("patient", [CHINESE, PATIENT], ids=["as sent", "refiled"])
def test_acquisition_attributes_are_preserved(patient):
    image = export_datasets(create_report(create_dilated_photograph(), patient=patient))[0]
    assert (image.AcquisitionDateTime, image.ContentTime) == ("20250308101742.5", "101742.5")
    assert image.PupilDilated == "YES"
    assert image.MydriaticAgentSequence[0].MydriaticAgentCodeSequence[0].CodeMeaning == "托吡卡胺"


def test_the_time_of_a_wrong_clock_is_dropped():
    assert (
        export_datasets(create_report(create_dilated_photograph(), date=datetime.date(2025, 4, 1)))[
            0
        ].AcquisitionDateTime
        == "20250401"
    )


def test_the_reference_to_the_original_has_a_code_of_cid_7201():
    image = export_datasets(create_report(create_camera_photograph("007"), patient=CHINESE))[0]
    [purpose] = image.ReferencedImageSequence[0].PurposeOfReferenceCodeSequence
    assert Code(purpose.CodeValue, purpose.CodingSchemeDesignator, purpose.CodeMeaning) in codes.CID7201


@pytest.mark.parametrize("size", [(1411, 1411), (1400, 1408)], ids=["frames share a byte", "whole bytes"])
def test_the_segmentation_holds_exactly_the_outlines(size):
    found = create_encoded_photograph(lambda pixels: encoders.encode_png(pixels[: size[0], : size[1]]))
    found = replace(found, lesions=found.lesions[found.lesions.kinds != 1])
    frames = export_datasets(create_report(found))[1].pixel_array
    planes = masks.compute_masks(load_photograph(found.read_original()).pixels, found.lesions)
    np.testing.assert_array_equal(frames, planes[[0, 2, 3]])


def test_where_an_eye_does_not_look_healthy_is_a_segment():
    lesions = export_datasets(create_report(create_other_disease_photograph()))[1]
    assert lesions.SegmentSequence[-1].SegmentLabel == "does not look healthy"
    assert np.argwhere(lesions.pixel_array).mean(axis=0) == pytest.approx((500, 400), abs=1)


def test_the_report_gives_its_outcome_and_reasons_as_text():
    document = export_datasets(
        create_report(create_other_disease_photograph(), create_photograph(1, Eye.LEFT))
    )[-1]
    assert document.SeriesDescription == "Retinopathy screening: Refer (preliminary)"
    advice, because = (item.TextValue for item in document.ContentSequence)
    assert advice == "Refer to an ophthalmologist. To be seen by 8 April 2025."
    assert because == "Right eye: does not look healthy."
    *_, labels = masks.write_labelled_directory(
        [create_report(create_other_disease_photograph(), signed=True)]
    )
    assert labels.data.endswith(b",0,1,refer\n")


def test_marks_that_the_signed_grade_denies_are_left_out():
    visit = create_report(
        replace(create_photograph(0, Eye.LEFT), lesions=create_photograph(3, Eye.RIGHT).lesions), signed=True
    )
    assert not export_datasets(visit)[1].pixel_array.any()
    assert not any(file.name.startswith("masks/") for file in masks.write_labelled_directory([visit]))


def test_a_photograph_in_adobe_rgb_leaves_in_srgb():
    found = create_encoded_photograph(
        lambda pixels: encoders.encode_jpeg(pixels, icc_profile=imagecodecs.cms_profile("adobergb"))
    )
    np.testing.assert_array_equal(
        export_datasets(create_report(found))[0].pixel_array, load_photograph(found.read_original()).pixels
    )


def test_a_damaged_original_is_left_out_and_the_rest_is_written():
    def missing():
        raise DamagedOriginalError("damaged")

    visit = create_report(
        replace(create_photograph(3, Eye.RIGHT), read_original=missing),
        create_photograph(1, Eye.LEFT),
        signed=True,
    )
    assert [o.Modality for o in export_datasets(visit)] == ["OP", "SEG", "DOC"]
    assert sum(file.name.startswith("images/") for file in masks.write_labelled_directory([visit])) == 1


@pytest.mark.parametrize("name", ["healthy, unassigned", "from DICOM"])
def test_export_emits_no_warnings(name, caplog, recwarn):
    visit = VISITS[name]()
    with caplog.at_level(logging.WARNING):
        list(dicom.write_visit(visit))
    assert [record.message for record in caplog.records] + [str(each.message) for each in recwarn] == []


def test_pixel_spacing_is_copied_and_never_invented():
    photographs = create_photograph(1, Eye.LEFT), create_camera_photograph("007", PixelSpacing=[0.01, 0.01])
    uncalibrated, segmentation, calibrated, *_ = export_datasets(create_report(*photographs))
    assert (uncalibrated.get("PixelSpacing"), calibrated.PixelSpacing) == (None, [0.01, 0.01])
    assert "PixelSpacing" not in {element.keyword for element in segmentation.iterall()}
    assert (
        uncalibrated.SOPClassUID
        == calibrated.SOPClassUID
        == pydicom.uid.OphthalmicPhotography8BitImageStorage
    )


def test_lossy_webp_is_labelled_lossy():
    image = export_datasets(create_report(create_encoded_photograph(encoders.ENCODERS["WebP"])))[0]
    assert (image.LossyImageCompression, image.LossyImageCompressionMethod) == ("01", "VP8")


@pytest.mark.parametrize(("issuer", "id_type"), [("1.2.826.0.1", "ISO"), ("north.example.org", "DNS")])
def test_universal_entity_id_stays_a_universal_entity_id(issuer, id_type):
    qualifiers = pydicom.Dataset()
    qualifiers.UniversalEntityID, qualifiers.UniversalEntityIDType = issuer, id_type
    photographs = [create_camera_photograph("007", IssuerOfPatientIDQualifiersSequence=[qualifiers])]
    if id_type == "ISO":  # recognisable without the original's header
        photographs.append(create_photograph(1, Eye.LEFT))
    for photograph in photographs:
        for dataset in export_datasets(create_report(photograph, patient=replace(CHINESE, issuer=issuer))):
            assert "IssuerOfPatientID" not in dataset
            assert list(dataset.IssuerOfPatientIDQualifiersSequence) == [qualifiers]


@pytest.mark.parametrize("details", [{"code": "A\\B"}, {"code": "1" * 65}, {"issuer": "NORTH\\EAST"}])
def test_identifier_that_dicom_cannot_hold_is_an_error(details):
    with pytest.raises(UnsupportedIdentifierError, match="Visit 12 cannot be exported as DICOM"):
        next(dicom.write_visit(create_report(patient=replace(PATIENT, **details))))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Yamada, Tarou (山田 太郎)", "Yamada^Tarou=山田^太郎"),
        ("山田 太郎 (やまだ たろう)", "=山田^太郎=やまだ^たろう"),
        ("王小东", "=王小东^"),
        ("홍 길동", "==홍^길동"),
        ("Doe, Jane (Jenny)", "Doe^Jane (Jenny)"),
        ("Иванова, Анна", "Иванова^Анна"),
        ("Jane Doe", "Jane Doe^"),
        ("", ""),
    ],
)
def test_each_script_goes_in_its_name_component_group(name, expected):
    assert format_person_name(name) == expected


def test_clinical_context_is_in_the_image_and_the_report():
    image, _, document = export_datasets(VISITS["with context"]())
    assert image.PupilDilated == "YES"
    assert "Visual acuity: left 6/18" in document.ContentSequence[-1].TextValue
