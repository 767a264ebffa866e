import io
from datetime import date

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE
from sqlalchemy import select

from redlesion import cli
from redlesion.imaging import limits
from redlesion.services import audit_trail, patients
from redlesion.services.intake import receiving
from redlesion.services.integration.callers import AllowedCaller
from redlesion.services.integration.receiver import TRANSFER_SYNTAXES, DicomReceiver
from redlesion.services.reading import visits
from redlesion.storage import schema
from redlesion.storage.errors import StoreError
from tests.imaging import encoders
from tests.imaging.conftest import small  # noqa: F401
from tests.services.integration.peers import run_dcmtk
from tests.stores import assert_store_consistent, count_rows

TAGS = {
    "PatientID": "007",
    "PatientName": "Simulated^Anna",
    "StudyDate": "20250131",
    "ImageLaterality": "R",
    "AccessionNumber": "ACC-1",
}


@pytest.fixture
def url():
    return None


@pytest.fixture
def receiver(store):
    with DicomReceiver(store, "127.0.0.1", 0, "REDLESION") as running:
        yield running


@pytest.fixture
def pixels(small):  # noqa: F811
    return small


def send_files(receiver, *files):
    """Send `files` in one association, and return each (status, error comment)."""
    datasets, entity = [pydicom.dcmread(io.BytesIO(data)) for data in files], AE("CAMERA")
    for dataset in datasets:
        entity.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = entity.associate("127.0.0.1", receiver.port, ae_title="REDLESION")
    responses = [association.send_c_store(dataset) for dataset in datasets]
    association.release()
    return [(response.Status, response.get("ErrorComment", "")) for response in responses]


def load_all_visits(store):
    with store.read() as db:
        return visits.load_visits(db, db.scalars(select(schema.visits.c.id)).all())


def test_storescu_files_a_photograph_once_and_it_is_audited(receiver, store, admin, pixels, tmp_path):
    path = tmp_path / "right.dcm"
    path.write_bytes(encoders.encode_dicom(pixels, syntax=uid.JPEGBaseline8Bit, model="YBR_FULL_422", **TAGS))
    assert run_dcmtk("echoscu", receiver.port)[0] == 0
    for options in (["--propose-jpeg8"], ["--propose-jpeg8", "--combine"]):
        exit_status, log = run_dcmtk("storescu", receiver.port, *options, path)
        assert exit_status == 0 and "0x0000: Success" in log
    (visit,) = load_all_visits(store)
    assert (visit.patient.code, visit.patient.name, visit.day) == (
        "007",
        "Simulated, Anna",
        date(2025, 1, 31),
    )
    assert [photograph.eye for photograph in visit.photographs] == ["right"]
    assert visit.context.accession_numbers == ("ACC-1",)
    assert {event.who for event in audit_trail.list_events(admin)} == {"STORESCU (DICOM)"}
    assert_store_consistent(store)


def test_every_readable_transfer_syntax_is_accepted(receiver):
    entity = AE()
    for syntax in (*TRANSFER_SYNTAXES, uid.MPEG2MPML, uid.DeflatedExplicitVRLittleEndian):
        entity.add_requested_context(uid.OphthalmicPhotography8BitImageStorage, syntax)
    association = entity.associate("127.0.0.1", receiver.port, ae_title="REDLESION")
    association.release()
    assert tuple(context.transfer_syntax[0] for context in association.accepted_contexts) == TRANSFER_SYNTAXES


def test_every_dicom_encoding_that_the_loader_reads_is_stored(receiver, store, pixels):
    files = [encode(pixels) for name, encode in encoders.ENCODERS.items() if name.startswith("DICOM")]
    assert send_files(receiver, *files) == [(0, "")] * len(files)
    assert count_rows(store, schema.entries) == len(files)
    assert count_rows(store, schema.batches) == 1


def test_a_second_person_with_the_same_id_is_stored_unassigned(receiver, store, pixels):
    stranger = TAGS | {"PatientName": "Other^Ben", "SOPInstanceUID": "2.25.4"}
    files = encoders.encode_dicom(pixels, **TAGS), encoders.encode_dicom(pixels[::-1], **stranger)
    assert send_files(receiver, *files) == [(0, "")] * 2
    assert [visit.patient and visit.patient.name for visit in load_all_visits(store)] == [
        "Simulated, Anna",
        None,
    ]


def test_a_wrong_object_gets_a_status_and_the_next_is_stored(receiver, store, pixels, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    encode = encoders.encode_dicom
    refused = {
        encode(pixels, SOPClassUID=uid.CTImageStorage): (0x0122, "not a fundus photograph: CT Image"),
        encode(pixels, SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="US"): (0xC000, "Modality"),
        encode(pixels[..., 1].copy(), model="MONOCHROME2"): (0xC000, "greyscale"),
        encode(pixels, Manufacturer="redlesion"): (0xC000, "export of redlesion"),
        encode(pixels, Rows=60_000, Columns=60_000): (0xC000, "limit of 80 megapixels"),
        encode(pixels, Rows=400): (0xC000, "cut off or damaged"),
        encode(pixels.repeat(12, axis=0)): (0xC000, "limit of 1 MB"),
    }
    *responses, last = send_files(receiver, *refused, encode(pixels, **TAGS))
    for (status, comment), (expected_status, cause) in zip(responses, refused.values(), strict=True):
        assert status == expected_status and cause in comment
    assert last == (0, "")
    assert count_rows(store, schema.photographs) == count_rows(store, schema.patients) == 1


def test_a_storage_failure_is_never_answered_with_success(receiver, pixels, monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(receiving, "receive_file", fail)
    assert send_files(receiver, encoders.encode_dicom(pixels)) == [(0xA700, "The disk is full.")]


def test_an_erased_patient_is_not_restored_by_a_repeat(receiver, store, admin, pixels):
    data = encoders.encode_dicom(pixels, **TAGS)
    send_files(receiver, data)
    patients.erase_patient(admin, load_all_visits(store)[0].patient.id)
    assert send_files(receiver, data) == [(0, "")]
    assert count_rows(store, schema.photographs) == count_rows(store, schema.patients) == 0


@pytest.mark.parametrize(
    ("allowed", "called", "expected_log"),
    [
        ("CAMERA@127.0.0.0/8", "REDLESION", "Received Echo Response (Success)"),
        ("OTHER@127.0.0.1", "REDLESION", "Calling AE Title Not Recognized"),
        ("CAMERA@127.0.0.1", "ARCHIVE", "Called AE Title Not Recognized"),
        ("CAMERA@127.0.0.2", "REDLESION", "Association Request Failed"),
    ],
)
def test_only_a_listed_title_from_its_address_is_accepted(store, allowed, called, expected_log):
    with DicomReceiver(store, "127.0.0.1", 0, "REDLESION", [AllowedCaller.parse(allowed)]) as receiver:
        assert expected_log in run_dcmtk("echoscu", receiver.port, "--aetitle", "CAMERA", called=called)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "list each camera with --allow-caller"),
        (["--allow-caller", "CAMERA"], "an AE title and an IP address"),
        (["--ae-title", "SEVENTEEN-LETTERS"], "1 to 16 ASCII characters"),
        (["--port", "70000"], "Cannot listen"),
    ],
)
def test_the_command_refuses_unsafe_or_invalid_options(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REDLESION_HOME", str(tmp_path))
    assert cli.main(["receive", "--port", "0", *arguments]) == 2
    assert message in capsys.readouterr().err
