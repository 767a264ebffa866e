"""Properties of all follow-up: blinding, roles, the audit trail, erasure, backup and exports."""

import csv
import io
import zipfile
from pathlib import Path

import pytest

from redlesion.cli import main
from redlesion.domain.care import CareState, PatientStatus
from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome
from redlesion.domain.patient import PatientDetails
from redlesion.imaging import simulate
from redlesion.services import access, audit_trail, patients
from redlesion.services.follow_up import exporting, letters, printing, recall, referrals
from redlesion.services.statistics import readers
from redlesion.services.statistics.overview import compute_overview
from redlesion.storage import backup, schema
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError
from redlesion.storage.store import Store
from tests import stores
from tests.programme import (
    TODAY,
    create_signed_visit,
    days_ago,
    extract_page_texts,
    get_due_dates,
    list_open_referrals,
    list_unsent,
    record_step,
    set_letterhead,
)


def export_table(actor, name):
    return b"".join(exporting.stream_table(actor, name, exporting.ExportSelection()))


def snapshot_follow_up(actor):
    return [
        *(
            compute_overview(actor),
            compute_overview(actor, days_ago(10), days_ago(10)),
            readers.compute_reader_statistics(actor),
        ),
        *(
            referrals.list_referrals(actor),
            referrals.count_referrals(actor),
            referrals.list_patient_referrals(actor, 1),
        ),
        *(recall.list_patients(actor, state) for state in CareState),
        recall.get_care_summary(actor, 1),
        *(letters.list_unsent_letters(actor), letters.list_patient_letters(actor, 1)),
        *(export_table(actor, name) for name in exporting.TABLES),
    ]


def test_blinding_hides_everything_but_an_urgent_referral(tmp_path):
    snapshots = []
    for number, grade in enumerate((Grade.NONE, Grade.MILD, Grade.SEVERE, None, Grade.PROLIFERATIVE)):
        with Store(tmp_path / str(number)) as store:
            first, second = (
                stores.create_account_actor(store, name, Role.ADMINISTRATOR) for name in ("ann", "bob")
            )
            visit = stores.add_analysed_visit(first, Grade.MILD, Grade.MILD, day=days_ago(10))
            stores.sign_visit(first, visit.id, grade, ask_second=True)
            snapshots.append(snapshot_follow_up(second))
            urgent = list_open_referrals(second), len(list_unsent(second))
    assert snapshots[0] == snapshots[1] == snapshots[2] == snapshots[3]
    assert urgent == ([("P1", "to_send")], 2)


@pytest.mark.parametrize("url", [None])
def test_grader_sees_only_their_own_reader_statistics(store, admin):
    create_signed_visit(admin, Grade.MODERATE)
    grader = stores.create_account_actor(store, "gil", Role.GRADER)
    with pytest.raises(ForbiddenError):
        readers.list_disagreements(grader, admin.name)
    assert readers.compute_reader_statistics(grader) == [] != readers.compute_reader_statistics(admin)


def test_follow_up_is_audited_backed_up_and_erased(store, admin, tmp_path):
    set_letterhead(admin)
    visit = create_signed_visit(
        admin, Grade.MODERATE, PatientDetails("P1", "Quentin", address="Zanzibar Road")
    )
    printing.print_letters(admin)
    record_step(admin, visit, "seen", note="Xanthelasma")
    recall.set_status(admin, visit.patient.id, PatientStatus.MOVED, TODAY)
    before = snapshot_follow_up(admin)
    details = {event.detail for event in audit_trail.list_events(admin, patient_id=visit.patient.id)}
    assert details > {"result letter printed", "referral: seen", "recall status", "referrals", "readings"}

    backup.create_backup(store, tmp_path / "backup.zip", "test")
    backup.restore_backup(tmp_path / "backup.zip", tmp_path / "restored", None, "test")
    with Store(tmp_path / "restored") as restored:
        assert snapshot_follow_up(access.create_operator_actor(restored, "Admin")) == before

    patients.erase_patient(admin, visit.patient.id)
    names = (
        "referrals",
        "referral_steps",
        "patient_statuses",
        "care_states",
        "letters",
        "tallied",
        "tallies",
    )
    assert [stores.count_rows(store, schema.metadata.tables[name]) for name in names] == [0] * len(names)
    database_bytes = b"".join(path.read_bytes() for path in store.home.glob("records*"))
    assert not any(word in database_bytes for word in (b"Quentin", b"Zanzibar", b"Xanthelasma"))
    assert audit_trail.list_events(admin, patient_id=visit.patient.id)[0].action == "erased"
    assert audit_trail.list_events(admin, patient_id=0) == audit_trail.list_events(admin, patient_id=99) == []


def test_format_0001_gets_referrals_and_statistics_but_owes_no_letters(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[2] / "storage" / "store-0001.zip").extractall(tmp_path)
    with Store(next(tmp_path.rglob("records.sqlite")).parent) as store:
        actor = access.create_operator_actor(store)
        [referred] = referrals.list_referrals(actor).rows
        assert compute_overview(actor).referred.count == 1 and referred.referral.state == "to_send"
        assert list_unsent(actor) == []
        stores.sign_visit(actor, referred.referral.visit_id, outcome=Outcome.SAME_DAY)
        assert len(list_unsent(actor)) == 2


@pytest.mark.parametrize("url", [None])
def test_legacy_audit_details_are_formatted_as_text(store, admin):
    with store.write() as db:
        admin.record_event(
            db, audit_trail.Action.CONFIGURED, "preset: {'theta': {'hard_exudate': 0.25}, 'nms_small': 0.1}"
        )
    assert audit_trail.list_events(admin)[0].detail == "preset: theta hard exudate 0.25, nms small 0.1"
    assert audit_trail.list_usernames(admin) == [admin.name]


@pytest.mark.parametrize("url", [None])
def test_the_command_exports_each_format_for_a_period(store, admin, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REDLESION_HOME", str(store.home))
    monkeypatch.chdir(tmp_path)
    photograph = {"day": days_ago(100), "data": simulate.photograph().jpeg()}
    old = stores.sign_visit(
        admin,
        stores.add_analysed_photograph(
            admin, Grade.MODERATE, PatientDetails("old", "=cmd()"), **photograph
        ).id,
    )
    record_step(admin, old, "did_not_attend", days_ago(20))
    stores.sign_visit(admin, create_signed_visit(admin, Grade.MILD, "new", 5).id, Grade.NONE)

    def run_export(format, out, *options):
        return main(["export", "--format", format, "--out", out, *map(str, options)])

    def export_rows(format, *options):
        assert run_export(format, "tables/", *options) == 0
        name = "results" if format == "csv" else format
        return list(
            csv.DictReader(io.StringIO(Path("tables", f"{name}.csv").read_text(encoding="utf-8-sig")))
        )

    readings = [
        (row["patient"], row["left_grade"], row["stands"], row["final_grade"])
        for row in export_rows("readings")
    ]
    assert readings == [("old", "2", "true", "2"), ("new", "1", "false", "0"), ("new", "0", "true", "0")]
    assert (
        len(export_rows("readings", "--since", days_ago(5)))
        == len(export_rows("csv", "--since", days_ago(99)))
        == 2
    )
    [row] = export_rows("referrals", "--until", days_ago(100))
    assert (row["name"], row["state"], row["did_not_attend_on"]) == (
        "'=cmd()",
        "did_not_attend",
        str(days_ago(20)),
    )
    assert int(row["days_late"]) > 0 and export_rows("referrals", "--since", days_ago(99)) == export_rows(
        "referrals", "--patient", "new"
    )
    day = get_due_dates(admin)["new"]
    assert [row["due"] for row in export_rows("due", "--since", day, "--until", day)] == [str(day)]
    assert export_rows("due", "--until", TODAY) == []

    assert run_export("letters", "all.pdf") == run_export("letters", "each", "--since", days_ago(5)) == 0
    assert len(extract_page_texts(Path("all.pdf").read_bytes())) == 3 and len(list_unsent(admin)) == 2
    assert [path.name for path in Path("each").iterdir()] == ["visit-000002-result.pdf"]
    assert (
        run_export("letters", "none.pdf", "--since", TODAY) == run_export("due", "x.csv", "--deidentify") == 2
    )
    assert run_export("due", "x.csv", "--since", TODAY, "--until", days_ago(1)) == 2
    assert not list(Path().glob("[nx.]*")) and capsys.readouterr().err.count("redlesion:") == 3


@pytest.mark.parametrize("url", [None])
def test_deidentified_readings_have_no_identifier_or_free_text(store, admin, tmp_path, monkeypatch):
    monkeypatch.setenv("REDLESION_HOME", str(store.home))
    details = PatientDetails("XQ-4471", "Quentin", days_ago(20_000), address="Zanzibar Road")
    visit = create_signed_visit(admin, Grade.MODERATE, details, note="Quentin's note", disease="Xanthelasma")
    stores.sign_visit(admin, visit.id, Grade.SEVERE)
    tables = {}
    for name in ("readings", "csv"):
        assert main(["export", "--format", name, "--deidentify", "--out", str(tmp_path / "table.csv")]) == 0
        tables[name] = (tmp_path / "table.csv").read_text(encoding="utf-8-sig")
    for identifier in (
        "XQ-4471",
        "Quentin",
        "Xanthelasma",
        "Admin",
        "As I see it",
        visit.day,
        TODAY,
        details.birth_date,
    ):
        assert str(identifier) not in tables["readings"]
    (first, second), (photograph, _) = (list(csv.DictReader(io.StringIO(text))) for text in tables.values())
    assert [(row["grade"], row["stands"]) for row in (first, second)] == [("2", "false"), ("3", "true")]
    assert (first["age"], first["right_other_disease"], first["reader"]) == ("54", "true", second["reader"])
    assert (first["patient"], first["shifted_date"]) == (photograph["patient"], photograph["shifted_date"])
