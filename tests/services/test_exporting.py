"""From real records, through `exporting` and `redlesion export`."""

import csv
import io
import json
import os
import zipfile
from dataclasses import replace
from datetime import date

import openpyxl
import pypdfium2 as pdfium
import pytest

from redlesion.cli import main
from redlesion.commands.export import _FORMAT_HELP
from redlesion.domain.drafts import Draft, MarkEdits
from redlesion.domain.findings import Sign
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import LesionKind
from redlesion.domain.patient import PatientDetails
from redlesion.evaluation.directories import read_labelled_directory
from redlesion.imaging import simulate
from redlesion.services import access, administration, audit_trail, exporting
from redlesion.services.intake import receiving
from redlesion.services.intake.receiving import Label
from redlesion.services.jobs import jobs
from redlesion.services.reading import review
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import ForbiddenError, RecordsError
from redlesion.storage.store import Store
from tests.imaging import encoders
from tests.stores import add_analysed_photograph

SIGNED, UNASSIGNED, STRAY = 1, 2, 3


@pytest.fixture(scope="module")
def owner(tmp_path_factory, engine):
    """A signed visit with an overridden eye, an unassigned photograph, and a greyscale one."""
    with Store(tmp_path_factory.mktemp("records")) as store:
        actor, patient = (
            access.create_operator_actor(store, "Simulated Reader"),
            PatientDetails("007", "=Zoë 王", date(1961, 3, 9)),
        )
        files = [
            (
                (f"Zoë-{eye}.jpg", simulate.simulate_grade(2, eye=eye).jpeg()),
                Label(patient, date(2025, 3, 8), eye),
            )
            for eye in Eye
        ]
        files += [
            (("loose.jpg", simulate.simulate_grade(3).jpeg()), Label()),
            (("grey.jpg", encoders.encode_jpeg(simulate.photograph().pixels, "L")), Label()),
        ]
        receiving.import_files(actor, files)
        while job := jobs.claim_job(store, "test"):
            jobs.finish_job(store, job, engine.analyse(store.originals.read(job.sha256)))
        visit = review.open_case(actor, SIGNED).visit
        left = visit.photographs[0]
        edits = (
            MarkEdits()
            .reject_marks(*left.analysis.lesions)
            .add_mark(left.analysis, LesionKind.HAEMORRHAGE, 700, 400)
        )
        draft = Draft(note="A simulated note.").with_eye(Eye.LEFT, signs=frozenset([Sign.NEW_VESSELS]))
        review.sign_visit(actor, visit, draft.with_edits(left.id, edits))
        yield actor


@pytest.fixture
def export(owner, tmp_path, monkeypatch):
    monkeypatch.setenv("REDLESION_HOME", str(owner.store.home))
    monkeypatch.delenv("REDLESION_DATABASE_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    return lambda format, out, *options: main(["export", "--format", format, "--out", out, *options])


def read_table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def list_files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_table_has_every_photograph(export, tmp_path):
    assert export("csv", "all.csv") == 0
    left, _, loose, grey = read_table(tmp_path / "all.csv")
    assert (left["file"], left["name"], left["grade"], left["signed"]) == (
        "Zoë-left.jpg",
        "'=Zoë 王",
        "4",
        "true",
    )
    assert (left["outcome"], left["referral_reasons"]) == ("refer_urgently", "retinopathy")
    assert left["machine_grade"] != "4" and len(left["sha256"]) == 64
    assert (loose["patient"], loose["status"], loose["graded_by"]) == ("", "graded", "machine")
    assert (grey["status"], grey["grade"]) == ("rejected", "") and grey["reason"]
    assert os.name != "posix" or (tmp_path / "all.csv").stat().st_mode & 0o077 == 0


def test_workbook_has_the_rows_of_the_csv_table(export, tmp_path):
    assert export("xlsx", "out/") == export("csv", "out/") == 0
    header, *rows = openpyxl.load_workbook(tmp_path / "out/results.xlsx").active.values
    left, *_, grey = (dict(zip(header, row, strict=True)) for row in rows)
    assert len(rows) == len(read_table(tmp_path / "out/results.csv")) == 4
    assert (left["patient"], left["name"], left["grade"]) == ("007", "=Zoë 王", 4)
    assert "1411×1411" in left["camera"] and 0 <= left["referral_probability"] <= 1
    assert grey["camera"] is grey["referral_probability"] is None
    assert list_files(tmp_path) == ["out/results.csv", "out/results.xlsx"]


def test_command_offers_every_format():
    assert _FORMAT_HELP.keys() == exporting.FORMATS.keys()


def test_dicom_export_reports_a_visit_that_it_omits(tmp_path):
    with Store(tmp_path / "home") as store:
        actor = access.create_operator_actor(store)
        for seed, code in enumerate(("A\\B", "P2")):
            add_analysed_photograph(actor, patient=code, data=simulate.simulate_grade(0, seed).jpeg())
        (fault,) = exporting.save_export(actor, "dicom", str(tmp_path / "out"))
        assert fault.startswith("Visit 1 cannot be exported as DICOM")
        assert [path.name for path in (tmp_path / "out").iterdir()] == ["visit-000002"]
        with pytest.raises(RecordsError, match="Visit 1 cannot"):
            exporting.create_download(actor, "dicom", visit_ids=[1])


def test_both_dates_of_a_period_are_included(owner):
    for day, rows in ((date(2025, 3, 8), 2), (date(2025, 3, 7), 0)):
        assert exporting.create_download(owner, "csv", since=day, until=day).data.count(b"\n") == 1 + rows


def test_the_research_tables_are_the_same_each_time(export, tmp_path):
    for out in ("one.csv", "."):
        assert export("lesions", out, "--deidentify", "--patient", "007") == 0
    rows = read_table(tmp_path / "one.csv")
    assert rows == read_table(tmp_path / "lesions.csv") and "Zoë" not in str(rows)
    assert [row["eye"] for row in rows].count("left") == 1


def test_reports_export_to_a_directory_a_single_file_or_a_zip(export, tmp_path):
    assert [export("pdf", out) for out in ("reports", "all.pdf", "all.zip")] == [0, 0, 0]
    names = ["visit-000001.pdf", "visit-000002.pdf"]
    assert list_files(tmp_path / "reports") == zipfile.ZipFile(tmp_path / "all.zip").namelist() == names
    signed, loose = (
        page.get_textpage().get_text_bounded()
        for page in pdfium.PdfDocument((tmp_path / "all.pdf").read_bytes())
    )
    for words in ("=Zoë 王", "Refer urgently", "New vessels.", "Simulated Reader", "22 March 2025"):
        assert words in signed
    assert "suspected" not in signed and "Preliminary" in loose


def test_hospital_formats_and_masks(export, tmp_path):
    assert (
        export("fhir", "all.json") == export("dicom", "pacs", "--visit", "2") == export("masks", "ours") == 0
    )
    entries = json.loads((tmp_path / "all.json").read_bytes())["entry"]
    statuses = [
        e["resource"]["status"] for e in entries if e["resource"]["resourceType"] == "DiagnosticReport"
    ]
    assert statuses == ["final", "preliminary"]
    assert list_files(tmp_path / "pacs") == [
        f"visit-000002/{n}.dcm" for n in ("lesions-3", "photograph-3", "report")
    ]
    assert max(sample.grade for sample in read_labelled_directory(tmp_path / "ours")) == 4
    assert export("masks", "ours") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("pdf", "kept.pdf", "--visit", "1", "99"), "no longer on record"),
        (("pdf", "kept.pdf", "--patient", "7"), "No patient has that id"),
        (("pdf", "kept.pdf", "--deidentify"), "Only the tables"),
        (("masks", "new", "--visit", "2"), "No photograph has been signed"),
    ],
)
def test_export_error_is_one_line_and_preserves_the_old_file(arguments, message, export, tmp_path, capsys):
    (tmp_path / "kept.pdf").write_bytes(b"old")
    assert export(*arguments) == 2
    assert message in capsys.readouterr().err
    assert list_files(tmp_path) == ["kept.pdf"] and (tmp_path / "kept.pdf").read_bytes() == b"old"


def test_downloads_are_named_without_the_patient_and_audited(owner):
    report = exporting.create_download(owner, "pdf", visit_ids=[SIGNED])
    assert (report.name, report.media_type, report.data[:4]) == (
        "visit-000001.pdf",
        "application/pdf",
        b"%PDF",
    )
    bundle = exporting.create_download(owner, "dicom", visit_ids=[STRAY])
    assert zipfile.ZipFile(io.BytesIO(bundle.data)).namelist() == ["visit-000003/report.dcm"]
    events = audit_trail.list_events(owner, action=Action.EXPORTED, limit=2)
    assert [(event.visit_id, event.detail) for event in events] == [(STRAY, "dicom"), (SIGNED, "pdf")]
    with pytest.raises(RecordsError, match="The formats are"):
        exporting.create_download(owner, "xml")


@pytest.mark.parametrize(
    "format", [name for name, each in exporting.FORMATS.items() if not each.is_follow_up]
)
def test_rights(format, owner):
    if not administration.list_users(owner):
        for role in reversed(Role):
            administration.add_user(owner, role.value, role, "a long simulated password")
    grader, photographer = (
        access.sign_in(owner.store, name, "a long simulated password") for name in ("grader", "photographer")
    )
    assert exporting.create_download(grader, format, visit_ids=[SIGNED]).data
    stranger = replace(grader, generation=None)
    for actor, visit_ids in [(grader, None), (photographer, [SIGNED]), (stranger, [SIGNED])]:
        with pytest.raises(ForbiddenError):
            exporting.create_download(actor, format, visit_ids=visit_ids)
