"""Writing the machine's results."""

from typing import Any

from sqlalchemy import Connection

from redlesion.domain.analysis import Analysis
from redlesion.storage.schema import results


def add_result(db: Connection, photograph_id: int, analysis: Analysis) -> None:
    """Append `analysis` as the current result of the photograph with id `photograph_id`."""
    db.execute(results.insert(), build_result_row(analysis) | {"photograph_id": photograph_id})


def build_result_row(analysis: Analysis) -> dict[str, Any]:
    """Return the values of `analysis` by column of the `results` table."""
    return {
        "model": analysis.model,
        "grade": analysis.grade,
        "disease_seen": bool(analysis.assessment and analysis.assessment.disease_seen),
        "record": analysis.to_record(),
        "lesions": analysis.lesions.to_bytes(),
        "candidates": analysis.candidates.to_bytes(),
    }
