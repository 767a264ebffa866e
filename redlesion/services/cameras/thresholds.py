"""Preview, adopt and undo a camera's referral threshold, and the clinic's targets for calibration."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from redlesion.domain.rules import ReferralReason
from redlesion.grading.assess import load_grader
from redlesion.grading.calibration import DEFAULT_SENSITIVITY_TARGET, THRESHOLDS, Calibration, CameraSample
from redlesion.inference.cards import get_model_name
from redlesion.services import preferences
from redlesion.services.access import Actor
from redlesion.services.cameras import registry, regrading
from redlesion.services.cameras.registry import Camera
from redlesion.services.reading.loading import get_preference
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.errors import RecordsError
from redlesion.storage.schema import get_utc_now, photographs, results, sightings, thresholds, visits

SENSITIVITY_TARGET_RANGE = (0.8, 0.99)


@dataclass(frozen=True)
class CalibrationTargets:
    """The required lower bound on sensitivity, and a reader's time per visit."""

    sensitivity_target: float = DEFAULT_SENSITIVITY_TARGET
    minutes_a_visit: float = 3.0


@dataclass(frozen=True)
class Adoption:
    id: int
    camera_id: int
    model: str
    value: float
    evidence: str
    adopted_at: datetime
    adopted_by: str
    undone_at: datetime | None


@dataclass(frozen=True)
class ThresholdChange:
    """The ids of the unsigned visits in which the machine would newly find, or no longer find, disease.

    `hidden` are those whose machine result is hidden from readers. They may be counted, but not named.
    """

    newly_referred: tuple[int, ...] = ()
    newly_cleared: tuple[int, ...] = ()
    hidden: frozenset[int] = frozenset()

    @property
    def visible_ids(self) -> list[int]:
        return [each for each in (*self.newly_referred, *self.newly_cleared) if each not in self.hidden]

    def __str__(self) -> str:
        return f"{len(self.newly_referred):,} more referred, {len(self.newly_cleared):,} no longer referred"


def get_targets(actor: Actor) -> CalibrationTargets:
    with actor.read(Role.GRADER) as db:
        return _read_targets(db)


def set_targets(actor: Actor, new: CalibrationTargets) -> None:
    """Save the targets. Adopted thresholds stay in force."""
    if not SENSITIVITY_TARGET_RANGE[0] <= new.sensitivity_target <= SENSITIVITY_TARGET_RANGE[1]:
        raise RecordsError(
            "The target for sensitivity is from {:.0%} to {:.0%}.".format(*SENSITIVITY_TARGET_RANGE)
        )
    if not 0 < new.minutes_a_visit <= 60:
        raise RecordsError("Reading a visit takes more than 0 minutes, and at most 60.")
    with actor.write(Role.ADMINISTRATOR) as db:
        detail = f"sensitivity target {new.sensitivity_target:.0%}; {new.minutes_a_visit:g} minutes a visit"
        preferences.set_preference(actor, db, "calibration", asdict(new), detail)


def build_calibration(actor: Actor, sample: CameraSample) -> Calibration:
    with actor.read(Role.GRADER) as db:
        return _build_calibration(db, sample)


def get_sample_camera(actor: Actor, sample: CameraSample) -> Camera | None:
    """Return the camera that took the sample, or None if it is not on record."""
    with actor.read(Role.GRADER) as db:
        return _find_camera(db, sample)


def preview_threshold(actor: Actor, sample: CameraSample, value: float) -> ThresholdChange:
    """Return the unsigned visits whose referral would change if `value` were adopted. Stores nothing."""
    assessment = results.c.record["assessment"]
    probability = assessment["referral_probability"].as_float()
    latest_id = select(func.max(results.c.id)).where(results.c.photograph_id == photographs.c.id)
    latest = photographs.join(results, results.c.id == latest_id.correlate(photographs).scalar_subquery())
    with actor.read(Role.GRADER) as db:
        if (camera := _find_camera(db, sample)) is None:
            return ThresholdChange()
        current = _build_calibration(db, sample).current_threshold
        crossing = (
            select(photographs.c.id, photographs.c.visit_id, assessment["reasons"].label("reasons"))
            .select_from(latest.join(sightings, sightings.c.photograph_id == photographs.c.id))
            .where(sightings.c.camera_id == camera.id, regrading.IS_UNSIGNED, results.c.model == sample.model)
            .where(probability >= min(value, current), probability < max(value, current))
        )
        rows = db.execute(crossing).all()
        # A visit does not change if it shows disease that the threshold has no effect on.
        threshold_reasons = {ReferralReason.RETINOPATHY, ReferralReason.UNGRADABLE}
        unchanged_ids = {row.visit_id for row in rows if set(row.reasons) - threshold_reasons}
        crossing_rows = crossing.subquery()
        others = (
            select(photographs.c.visit_id)
            .select_from(latest)
            .where(
                results.c.disease_seen,
                photographs.c.visit_id.in_(select(crossing_rows.c.visit_id)),
                photographs.c.id.not_in(select(crossing_rows.c.id)),
            )
        )
        visit_ids = tuple(sorted({row.visit_id for row in rows} - unchanged_ids - set(db.scalars(others))))
        hidden_ids = select(visits.c.id).where(
            visits.c.sealed, visits.c.id.in_(select(crossing_rows.c.visit_id))
        )
        hidden = frozenset(db.scalars(hidden_ids))
    return (
        ThresholdChange(newly_referred=visit_ids, hidden=hidden)
        if value < current
        else ThresholdChange(newly_cleared=visit_ids, hidden=hidden)
    )


def list_adoptions(actor: Actor, camera_id: int) -> list[Adoption]:
    """Return the camera's adoptions, newest first."""
    with actor.read(Role.GRADER) as db:
        query = select(thresholds).filter_by(camera_id=camera_id).order_by(thresholds.c.id.desc())
        return [Adoption(**row) for row in db.execute(query).mappings()]


def get_active_adoption(actor: Actor, camera_id: int) -> Adoption | None:
    """Return the adoption in force, or None if the model's own threshold applies."""
    model = get_model_name()
    return next((a for a in list_adoptions(actor, camera_id) if a.model == model and not a.undone_at), None)


def adopt_threshold(actor: Actor, sample: CameraSample, value: float) -> None:
    """Put `value` in force for the camera's new photographs, and queue its unsigned ones for regrading.

    Raises RecordsError, with the reason, unless the sample supports it.
    """
    if value not in THRESHOLDS:
        raise RecordsError("A threshold is a number of hundredths, from 0.01 to 0.99.")
    with actor.write(Role.ADMINISTRATOR) as db:
        if sample.model != get_model_name():
            raise RecordsError("That was measured with another model. Measure it again.")
        calibration = _build_calibration(db, sample)
        if refusal := calibration.get_refusal_reason(value):
            raise RecordsError(f"The threshold {value:.2f} is refused. {refusal}")
        camera = _find_camera(db, sample) or registry.find_or_add_camera(db, sample.camera)
        if regrading.get_threshold_value(db, camera.id, sample.model) != value:
            evidence = (
                f"{len(calibration.eyes):,} eyes from {sample.source}: {calibration.get_performance(value)}"
            )
            row = {"model": sample.model, "value": value, "evidence": evidence, "adopted_by": actor.name}
            db.execute(thresholds.insert(), row | {"camera_id": camera.id})
            actor.record_event(
                db, Action.CONFIGURED, f"camera {camera.id}: threshold {value:.2f} adopted, on {evidence}"
            )
            regrading.enqueue_regrading(db, sightings.c.camera_id == camera.id)


def undo_adoption(actor: Actor, adoption_id: int) -> None:
    """Restore the camera's previous threshold, or the model's own, and queue the regrading."""
    with actor.write(Role.ADMINISTRATOR) as db:
        active = thresholds.update().filter_by(id=adoption_id, undone_at=None)
        row = db.execute(active.values(undone_at=get_utc_now()).returning(thresholds)).first()
        if row is None:
            raise RecordsError("That threshold has been undone already.")
        actor.record_event(db, Action.CONFIGURED, f"camera {row.camera_id}: threshold {row.value:.2f} undone")
        regrading.enqueue_regrading(db, sightings.c.camera_id == row.camera_id)


def _find_camera(db: Connection, sample: CameraSample) -> Camera | None:
    return (
        registry.get_camera(db, sample.camera_id)
        if sample.camera_id
        else registry.find_camera(db, sample.camera)
    )


def _read_targets(db: Connection) -> CalibrationTargets:
    return CalibrationTargets(**get_preference(db, "calibration") or {})


def _build_calibration(db: Connection, sample: CameraSample) -> Calibration:
    camera = _find_camera(db, sample)
    adopted = regrading.get_threshold_value(db, camera.id, sample.model) if camera else None
    return Calibration(sample, _read_targets(db).sensitivity_target, load_grader().thresholds.refer, adopted)
