"""Bring referrals, care states and the letter queue up to date with changed visits and patients."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from redlesion.domain.visits import Visit
from redlesion.services.follow_up import care_records, owed_letters, referral_records


def update_follow_up(db: Connection, visits: Sequence[Visit], patient_ids: Collection[int]) -> None:
    """Run before commit, after the visits' summary columns have been rewritten.

    Args:
        visits: The changed visits, unblinded.
        patient_ids: The patients who have changed or lost a visit, and the owners of `visits`.
    """
    referrals = referral_records.reconcile_referrals(db, visits)
    referral_records.withdraw_orphaned_referrals(db)
    summaries = care_records.load_care_summaries(db, patient_ids)
    care_records.index_care_summaries(db, summaries)
    owed_letters.update_letter_queue(db, visits, referrals, summaries)
