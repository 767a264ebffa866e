"""Rewrite the stored results of formats 0001 to 0007 in one record form, and flag confirmed marks.

No grade, referral reason or mark status changes. A mark's status used to follow from the grade; each
result now gets the confidence thresholds that reproduce it. Inputs that only the earlier forests could use
(visibility measures and linear grade scores) are dropped, since those forests are no longer run.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Record = dict[str, Any]

_KINDS = {"microaneurysm": "MA", "haemorrhage": "HE", "hard_exudate": "EX", "soft_exudate": "SE"}
_PAGE_SIZE = 500


def upgrade() -> None:
    _rewrite_append_only("results", sa.Column("record", sa.JSON()), _convert_analysis)
    _rewrite_append_only("read_photographs", sa.Column("lesions", sa.LargeBinary()), _flag_confirmed_marks)
    _rewrite("drafts", sa.Column("content", sa.JSON()), _convert_draft)
    _rewrite("measured_files", sa.Column("record", sa.JSON()), _convert_measured_file)


def _rewrite_append_only(table_name: str, column: sa.Column, convert: Callable[[Any], Any]) -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(f"DROP TRIGGER {table_name}_no_update" + ("" if is_sqlite else f" ON {table_name}"))
    _rewrite(table_name, column, convert)
    action = "EXECUTE FUNCTION refuse_change()"
    if is_sqlite:
        action = "BEGIN SELECT RAISE(ABORT, 'these records are only added to'); END"
    op.execute(f"CREATE TRIGGER {table_name}_no_update BEFORE UPDATE ON {table_name} {action}")


def _rewrite(table_name: str, column: sa.Column, convert: Callable[[Any], Any]) -> None:
    """Replace each value of `column` with `convert(value)`, a page of rows at a time."""
    db, last_id = op.get_bind(), 0
    table = sa.Table(table_name, sa.MetaData(), sa.Column("id", sa.Integer()), column)
    query = sa.select(table).order_by(table.c.id).limit(_PAGE_SIZE)
    while rows := db.execute(query.where(table.c.id > last_id)).all():
        converted = ((row_id, value, convert(value)) for row_id, value in rows)
        if changes := [{"row_id": row_id, column.name: new} for row_id, old, new in converted if new != old]:
            db.execute(table.update().where(table.c.id == sa.bindparam("row_id")), changes)
        last_id = rows[-1].id


def _convert_analysis(record: Record) -> Record:
    if record["scene"] is None:
        return record
    scene = _convert_scene(record["scene"])
    return record | {"scene": scene, "assessment": _convert_assessment(record["assessment"], scene)}


def _convert_measured_file(record: Record) -> Record:
    return record | {"analysis": _convert_analysis(record["analysis"])}


def _convert_scene(scene: Record) -> Record:
    if "appearance" in scene:  # format 0001 holds every measurement by name
        measures = scene["appearance"]
        faint_scores = [measures.get(f"faint {code}", 0.0) for code in _KINDS.values()]
        mark_count = measures.get("marks", 3)
    else:
        measures = scene["visibility"]
        faint_scores, mark_count = scene["unmarked"]["faint"], scene["unmarked"]["marks"]
    return {
        **{key: scene[key] for key in ("field_diameter", "disc", "fovea", "eye")},
        "quality": {
            "resolution": measures.get("resolution", 1280.0),
            "problems": scene["problems"],
            "doubts": scene["doubts"],
            "is_degraded": bool(scene["doubts"]),
        },
        "evidence": {
            "lesion_grade_logits": [],
            "image_grade_logits": [],
            "faint_scores": faint_scores,
            "mark_count": mark_count,
            "other_disease": scene.get("other_disease", []),
            "emergency": False,
            "laser_scars": False,
            "grade_regions": [],
        },
        "camera": {"blemishes": scene.get("blemishes", []), "threshold": scene.get("threshold")},
    }


def _convert_assessment(assessment: Record, scene: Record) -> Record:
    grade, risk = assessment["grade"], assessment["macular_risk"]
    implied_reasons = {  # format 0001 stored none
        "retinopathy": grade is not None and grade >= 2,
        "maculopathy": risk == 2,
        "ungradable": grade is None or risk is None,
    }
    reasons = assessment.get("reasons", [reason for reason, applies in implied_reasons.items() if applies])
    if "retinopathy" in reasons or "maculopathy" in reasons:
        counted_kinds = list(_KINDS)
    else:
        counted_kinds = ["microaneurysm"] if grade == 1 else []
    return {
        **{key: assessment[key] for key in ("grade", "macular_risk", "probabilities", "explanation")},
        "reasons": reasons,
        "emergency": False,
        "referral_probability": None,
        "referral_threshold": scene["camera"]["threshold"],
        "borderline": False,
        "confident": dict.fromkeys(counted_kinds, 0.0),
        "marks_grade": None,
        "look_at": scene["evidence"]["other_disease"],
    }


def _flag_confirmed_marks(packed: bytes) -> bytes:
    """A score of 1 used to mean that a reader drew or confirmed the mark."""
    with np.load(io.BytesIO(packed)) as archive:
        if not (confirmed := archive["scores"] >= 1).any():
            return packed
        np.savez_compressed(buffer := io.BytesIO(), **archive, confirmed=confirmed)
    return buffer.getvalue()


def _convert_draft(content: Record) -> Record:
    edits = [
        each | {"added": [mark | {"confirmed": mark["score"] >= 1} for mark in each["added"]]}
        for each in content["edits"]
    ]
    return content | {"edits": edits}
