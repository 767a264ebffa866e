import importlib
import inspect
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import pytest

from redlesion import services
from redlesion.domain.follow_up import Referral, ReferralState
from redlesion.domain.grades import Grade
from redlesion.domain.outcomes import Outcome, Plan
from redlesion.domain.patient import PatientDetails
from redlesion.domain.workflow import ReadingPolicy
from redlesion.grading.measured import MeasuredDirectory
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.services import access
from redlesion.services.cameras.registry import Camera
from redlesion.services.cameras.thresholds import CalibrationTargets
from redlesion.services.follow_up.exporting import ExportSelection
from redlesion.services.intake import batches, filing
from redlesion.services.intake.labelling import FilingRules
from redlesion.services.intake.scanning import FileSet
from redlesion.services.reading import review, worklist
from redlesion.storage.accounts import Role
from redlesion.storage.errors import ForbiddenError, NotFoundError, SignInError
from tests.cameras import create_separable_sample
from tests.stores import PASSWORD, add_analysed_photograph, create_account_actor, upload_photograph

PHOTOGRAPHER, GRADER, ADMINISTRATOR = Role
SENT = ReferralState.SENT

# Every other function of the services needs a grader.
FOR_PHOTOGRAPHERS = {
    "administration": "change_own_password",
    "cameras.registry": "list_cameras list_cleaning_advice record_cleaning",
    "intake.batches": "list_recent_batches get_batch iterate_entries",
    "intake.conflicts": "count_open_conflicts",
    "intake.execution": "create_batch execute_plan run_unattended",
    "intake.planning": "build_plan",
    "intake.receiving": "import_files receive_file",
    "intake.uploads": "find_registered propose_pattern execute_upload",
    "patients": "search_patients register_patient",
    "preferences": "get_preset get_idle_minutes get_outcome_table get_reading_policy",
    "today": "list_visits read_photograph",
}
FOR_ADMINISTRATORS = {
    "administration": (
        "list_users add_user update_user list_applicants "
        "approve_as_new_account approve_for_account reject_applicant"
    ),
    "audit_trail": "list_events list_usernames",
    "cameras.measurements": "save_measurement",
    "cameras.registry": "rename_camera",
    "cameras.splitting": "list_uploaders split_camera merge_camera",
    "cameras.thresholds": "set_targets adopt_threshold undo_adoption",
    "export_visits": "load_visits_for_export",
    "exporting": "create_download save_export",
    "follow_up.exporting": "stream_table stream_letters iter_letter_files",
    "follow_up.letters": "set_stationery",
    "intake.filing": "erase_photograph",
    "intake.merging": "merge_patients",
    "integration.outbox": (
        "get_destinations set_destination check_destination count_deliveries list_deliveries "
        "retry_deliveries resolve_withdrawal"
    ),
    "patients": "erase_patient",
    "preferences": "set_preset set_idle_minutes set_outcome_table set_reading_policy",
    "intake.reanalysis": "enqueue_reanalysis",
    "statistics.readers": "list_disagreements",
}
READING_NOTHING = {"export_visits": "build_report audit_export"}


def flatten_names(names):
    return {(module, name) for module, functions in names.items() for name in functions.split()}


def find_entry_points():
    """Each public function that takes an actor first, and does not run in its caller's transaction."""
    for found in pkgutil.walk_packages(services.__path__, "redlesion.services."):
        module = importlib.import_module(found.name)
        for name, function in inspect.getmembers(module, inspect.isfunction):
            parameters = list(inspect.signature(function).parameters)
            public = function.__module__ == found.name and not name.startswith("_")
            if public and parameters[:1] == ["actor"] and "db" not in parameters:
                yield (found.name.removeprefix("redlesion.services."), name), function


def build_arguments(visit):
    """By type or name, for the parameters that are looked at before the rights are. Any other gets None."""
    return {
        "visit": visit,
        "visit_id": visit.id,
        "patient": visit.patient,
        "patient_id": visit.patient.id,
        "photograph_id": visit.photographs[0].id,
        "details": PatientDetails("new"),
        "day": date.today(),
        "query": worklist.WorklistQuery(),
        "selection": ExportSelection(),
        "format": "csv",
        "name": "due",
        "password": PASSWORD,
        "old": PASSWORD,
        "new": PASSWORD,
        "minutes": 5,
        "policy": ReadingPolicy(),
        "keys": [],
        "files": [],
        "curves": Tradeoffs.load_shipped(),
        FileSet: FileSet(tuple),
        FilingRules: FilingRules(),
        Referral: Referral(
            1, None, None, visit.day, Plan(Outcome.SAME_DAY, visit.day), Plan(Outcome.REFER, visit.day)
        ),
        "note": "A note.",
        "state": SENT,
        "value": 0.5,
        "sample": create_separable_sample(),
        CalibrationTargets: CalibrationTargets(),
        Camera: Camera(1, "", None, (), None, None, None),
        MeasuredDirectory: MeasuredDirectory(Path(), "", (), {}, ()),
    }


def call_with_defaults(function, actor, values):
    _, *others = inspect.signature(function).parameters.values()
    needed = {
        each.name: values.get(each.annotation) or values.get(each.name)
        for each in others
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD
    }
    try:
        outcome = function(actor, **needed)
        if isinstance(outcome, Iterator):
            list(outcome)
    except Exception as error:
        return repr(error) if not isinstance(error, ForbiddenError) else type(error)


def test_every_entry_point_checks_its_caller(store, admin):
    visit, found = add_analysed_photograph(admin), dict(find_entry_points())
    assert flatten_names(FOR_PHOTOGRAPHERS) | flatten_names(FOR_ADMINISTRATORS) | flatten_names(
        READING_NOTHING
    ) <= set(found)
    photographer, grader = (
        create_account_actor(store, "p", PHOTOGRAPHER),
        create_account_actor(store, "g", GRADER),
    )
    failures = {}
    for name in found.keys() - flatten_names(READING_NOTHING):
        expected_errors = {access.create_local_actor(store): SignInError}
        if name not in flatten_names(FOR_PHOTOGRAPHERS):
            expected_errors[grader if name in flatten_names(FOR_ADMINISTRATORS) else photographer] = (
                ForbiddenError
            )
        for actor, expected_error in expected_errors.items():
            if (
                outcome := call_with_defaults(found[name], actor, build_arguments(visit))
            ) is not expected_error:
                failures[name] = outcome
    assert not failures, "\n".join(map(str, sorted(failures.items())))
    assert review.open_case(grader, visit.id).visit == visit


def test_a_photographer_sees_only_their_own_uploads_and_no_grade(store, admin):
    theirs = upload_photograph(admin)
    photographer = create_account_actor(store, "p", PHOTOGRAPHER)
    add_analysed_photograph(photographer, Grade.SEVERE, data=b"mine")
    (batch,) = batches.list_recent_batches(photographer)
    (entry,) = batches.iterate_entries(photographer, batch.id)
    assert (entry.state, entry.verdict) == ("graded", None)
    assert next(batches.iterate_entries(admin, batch.id)).verdict.grade is Grade.SEVERE
    assert filing.read_original(photographer, entry.photograph_id) == b"mine"
    with pytest.raises(ForbiddenError):
        filing.read_original(photographer, theirs.photograph_id)
    with pytest.raises(NotFoundError):
        batches.get_batch(photographer, batch.id - 1)


def test_services_do_not_import_torch():
    modules = ", ".join(
        f"redlesion.services.{name}"
        for name in ("jobs.worker", "intake.importing", "reading.worklist", "statistics.overview")
    )
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
