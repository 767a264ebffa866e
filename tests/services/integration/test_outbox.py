import base64
import itertools
from dataclasses import replace

import pytest
from pydicom import uid
from pynetdicom import AE, evt

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services import access, audit_trail, patients
from redlesion.services.intake import filing
from redlesion.services.integration import outbox
from redlesion.services.integration.destinations import (
    DeliveryError,
    DestinationKind,
    DicomArchive,
    FhirServer,
)
from redlesion.services.integration.outbox import DeliveryStatus
from redlesion.services.jobs.runner import run_due_jobs
from redlesion.storage import backup, job_queue, schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import RecordsError
from redlesion.storage.store import Store
from tests.services.integration.peers import FhirStandIn, Orthanc
from tests.stores import add_analysed_photograph, count_rows, create_account_actor, sign_visit

DICOM, FHIR = DestinationKind
FAILED, WITHDRAWN, WAITING, SENT = DeliveryStatus
sqlite_only = pytest.mark.parametrize("url", [None], ids=["sqlite"])
_serial = itertools.count()


@pytest.fixture(scope="module")
def jpeg():
    return simulate.photograph().jpeg()


@pytest.fixture
def add_visit(admin, jpeg):
    def add(patient="P1", eye=Eye.LEFT):
        return add_analysed_photograph(admin, Grade.NONE, patient, eye, data=jpeg + b"%d" % next(_serial))

    return add


@pytest.fixture
def fhir_server(admin):
    with FhirStandIn() as server:
        outbox.set_destination(admin, FHIR, FhirServer(server.base_url, "Bearer secret-token"))
        yield server
        server.shutdown()


def count_by_status(actor):
    return {status: count for status, count in outbox.count_deliveries(actor).items() if count}


@sqlite_only
def test_orthanc_gets_a_visit_after_an_outage_and_again_when_corrected(admin, store, add_visit, tmp_path):
    archive = Orthanc(tmp_path, AcceptedTransferSyntaxes=[uid.ImplicitVRLittleEndian])
    outbox.set_destination(admin, DICOM, archive.destination)
    visit = sign_visit(admin, add_visit().id)
    failed_after = schema.get_utc_now()
    run_due_jobs(store)
    assert "cannot be reached" in outbox.list_deliveries(admin, FAILED)[0].message
    with store.read() as db:
        (job,) = job_queue.list_jobs(db)
    assert job.attempts == 1 and job.run_at >= failed_after + job_queue.INITIAL_BACKOFF
    assert not audit_trail.list_events(admin, action=Action.EXPORTED)
    try:
        archive.start()
        outbox.set_destination(admin, DICOM, replace(archive.destination, ae_title="WRONG"))
        with pytest.raises(DeliveryError, match="Called AE title not recognised"):
            outbox.check_destination(admin, DICOM)
        outbox.set_destination(admin, DICOM, archive.destination)
        run_due_jobs(store)
        assert count_by_status(admin) == {SENT: 1}
        first = archive.find_instances("P1")
        assert sorted(archive.get_tags(each)["Modality"] for each in first) == ["DOC", "OP", "SEG"]

        with store.write() as db:  # as if the process had been killed before it recorded the success
            db.execute(schema.deliveries.update().values(state="pending"))
        outbox.retry_deliveries(admin)
        run_due_jobs(store)
        assert sorted(archive.find_instances("P1")) == sorted(first)

        sign_visit(admin, visit.id, Grade.MODERATE)
        run_due_jobs(store)
        assert [len(archive.find_instances("P1", Modality=each)) for each in ("DOC", "OP")] == [2, 1]
    finally:
        archive.stop()
    assert count_by_status(admin) == {SENT: 2}
    exports = audit_trail.list_events(admin, action=Action.EXPORTED)
    assert {(event.visit_id, event.detail) for event in exports} == {
        (visit.id, f"outbox to {archive.destination.address}")
    }


@sqlite_only
def test_a_failure_status_is_retried_and_an_unsupported_class_is_reported(admin, store, add_visit):
    entity, statuses = AE("ARCHIVE"), iter([0xA700, 0xB000])
    entity.add_supported_context(uid.EncapsulatedPDFStorage)
    handlers = [(evt.EVT_C_STORE, lambda _: next(statuses))]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        outbox.set_destination(admin, DICOM, DicomArchive("127.0.0.1", server.server_address[1], "ARCHIVE"))
        sign_visit(admin, add_visit().id)
        run_due_jobs(store)
        assert "A700 (Refused: Out of Resources)" in outbox.list_deliveries(admin, FAILED)[0].message
        outbox.retry_deliveries(admin)
        run_due_jobs(store)
    finally:
        server.shutdown()
    assert "Segmentation Storage" in outbox.list_deliveries(admin, SENT)[0].message


def test_fhir_gets_one_report_despite_a_repeat_and_a_correction(admin, store, add_visit, fhir_server):
    known = {"resourceType": "Patient", "identifier": [{"system": "urn:oid:2.999.1", "value": "P 1&2"}]}
    fhir_server.resources["Patient/known"], fhir_server.failure_status = known, 503
    visit = sign_visit(admin, add_visit(PatientDetails("P 1&2", issuer="2.999.1")).id)
    run_due_jobs(store)
    assert "HTTP 503 Service Unavailable" in outbox.list_deliveries(admin, FAILED)[0].message
    fhir_server.failure_status = None
    outbox.retry_deliveries(admin)
    run_due_jobs(store)
    (report,) = fhir_server.list_resources("DiagnosticReport")
    assert (report["status"], report["subject"]["reference"]) == ("final", "Patient/known")
    assert base64.b64decode(report["presentedForm"][0]["data"]).startswith(b"%PDF")

    sign_visit(admin, visit.id, Grade.MODERATE)
    run_due_jobs(store)
    assert [each["status"] for each in fhir_server.list_resources("DiagnosticReport")] == ["amended"]
    assert fhir_server.list_resources("Patient") == [known]
    assert fhir_server.authorizations == ["Bearer secret-token"] * 3
    assert "secret-token" not in repr(audit_trail.list_events(admin))


@sqlite_only
def test_nothing_is_sent_until_the_last_reading(admin, store, add_visit, fhir_server):
    first, second = (create_account_actor(store, name, Role.GRADER) for name in ("gus", "gil"))
    visit = add_visit()
    assert count_by_status(admin) == {}
    sign_visit(first, visit.id)
    assert count_by_status(admin) == {WAITING: 1}
    sign_visit(first, visit.id, Grade.MODERATE, ask_second=True)
    run_due_jobs(store)
    assert (count_by_status(admin), fhir_server.resources) == ({}, {})
    sign_visit(second, visit.id, Grade.MODERATE)
    run_due_jobs(store)
    assert count_by_status(admin) == {SENT: 1}
    assert len(fhir_server.list_resources("DiagnosticReport")[0]["resultsInterpreter"]) == 2


@sqlite_only
def test_only_a_new_final_version_is_queued(admin, store, add_visit, request):
    earlier = sign_visit(admin, add_visit("P0").id)
    request.getfixturevalue("fhir_server")
    visit = sign_visit(admin, add_visit().id)
    run_due_jobs(store)
    for patient in (earlier.patient, visit.patient):
        patients.correct_details(admin, patient, PatientDetails(patient.code, address="1 New Street"))
    assert count_by_status(admin) == {SENT: 1}
    outbox.set_destination(admin, FHIR, None)
    sign_visit(admin, visit.id, Grade.MILD)
    assert count_by_status(admin) == {SENT: 1}


def test_a_visit_that_was_sent_under_the_wrong_patient_is_listed(admin, store, add_visit, fhir_server):
    visit = sign_visit(admin, add_visit().id)
    run_due_jobs(store)
    filing.move_photograph(admin, visit.photographs[0].id, add_visit("P2").patient.id)
    (delivery,) = outbox.list_deliveries(admin, WITHDRAWN)
    assert delivery.patient_code == "P1"
    outbox.resolve_withdrawal(admin, delivery.id)
    assert count_by_status(admin) == {}


@sqlite_only
def test_a_backup_keeps_a_pending_delivery_and_an_erasure_drops_it(
    admin, store, add_visit, fhir_server, tmp_path
):
    visit = sign_visit(admin, add_visit().id)
    backup.create_backup(store, tmp_path / "backup.zip", "Admin")
    patients.erase_patient(admin, visit.patient.id)
    run_due_jobs(store)
    assert (count_rows(store, schema.deliveries), fhir_server.resources) == (0, {})
    backup.restore_backup(tmp_path / "backup.zip", tmp_path / "restored", None, "Admin")
    with Store(tmp_path / "restored") as restored:
        run_due_jobs(restored)
        assert count_by_status(access.create_operator_actor(restored)) == {SENT: 1}


@pytest.mark.parametrize(
    ("destination_type", "arguments", "message"),
    [
        (FhirServer, ["http://fhir.example.org"], "needs https"),
        (FhirServer, ["fhir.example.org"], "must look like"),
        (FhirServer, ["https://user:password@fhir.example.org"], "no password"),
        (FhirServer, ["https://fhir.example.org:port"], "must look like"),
        (FhirServer, ["https://fhir.example.org", "Bearer a\r\nOther: b"], "scheme and a credential"),
        (DicomArchive, ["pacs.example.org:104", 104, "PACS"], "without a port"),
        (DicomArchive, ["", 104, "PACS"], "must be a name"),
        (DicomArchive, ["pacs.example.org", 104, ""], "1 to 16"),
    ],
)
def test_an_invalid_destination_is_refused_with_the_cause(destination_type, arguments, message):
    with pytest.raises(RecordsError, match=message):
        destination_type(*arguments)
