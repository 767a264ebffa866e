"""The database schema. Every change needs a migration in db/versions.

Ids are never reused, because the audit trail still refers to those of erased rows.
"""

from redlesion.storage.schema.access import accounts, applicants, attempts
from redlesion.storage.schema.administration import audit, preferences
from redlesion.storage.schema.camera import cameras, measured_files, measurements, sightings, thresholds
from redlesion.storage.schema.columns import AnyRow, UtcDateTime, get_utc_now, metadata
from redlesion.storage.schema.follow_up import (
    care_alerts,
    care_states,
    disagreements,
    letters,
    patient_statuses,
    printings,
    referral_steps,
    referrals,
    tallied,
    tallies,
    untracked,
)
from redlesion.storage.schema.intake import (
    arrival_labels,
    batches,
    entries,
    erased,
    id_conflicts,
    photographs,
    watched,
)
from redlesion.storage.schema.integration import context_entries, deliveries, patient_attributes
from redlesion.storage.schema.people import patient_words, patients
from redlesion.storage.schema.queue import background_jobs, jobs
from redlesion.storage.schema.reading import (
    absent_eyes,
    drafts,
    findings,
    read_photographs,
    readings,
    refiled_urgent,
    results,
    visit_words,
    visits,
)

__all__ = [
    "AnyRow",
    "UtcDateTime",
    "absent_eyes",
    "accounts",
    "applicants",
    "arrival_labels",
    "attempts",
    "audit",
    "background_jobs",
    "batches",
    "cameras",
    "care_alerts",
    "care_states",
    "context_entries",
    "deliveries",
    "disagreements",
    "drafts",
    "entries",
    "erased",
    "findings",
    "get_utc_now",
    "id_conflicts",
    "jobs",
    "letters",
    "measured_files",
    "measurements",
    "metadata",
    "patient_attributes",
    "patient_statuses",
    "patient_words",
    "patients",
    "photographs",
    "preferences",
    "printings",
    "read_photographs",
    "readings",
    "referral_steps",
    "referrals",
    "refiled_urgent",
    "results",
    "sightings",
    "tallied",
    "tallies",
    "thresholds",
    "untracked",
    "visit_words",
    "visits",
    "watched",
]
