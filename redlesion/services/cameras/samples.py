"""The clinic's signed readings, as a sample of graded eyes for each camera."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import exists, func, select

from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.verdicts import UNGRADABLE_VERDICT
from redlesion.domain.visits import Visit
from redlesion.grading.assess import load_grader
from redlesion.grading.calibration import CameraSample, GradedEye, score_eye
from redlesion.inference.cards import get_model_name
from redlesion.metrics.proportions import Proportion
from redlesion.services.access import Actor
from redlesion.services.cameras.registry import Camera
from redlesion.services.reading import unblinded, visits
from redlesion.storage import schema
from redlesion.storage.accounts import Role
from redlesion.storage.audit import Action
from redlesion.storage.schema import photographs, read_photographs, sightings

MAX_PHOTOGRAPHS = 2000
"""The number of a camera's latest photographs that a sample is built from."""

_PAGE_SIZE = 100
_REANALYSE = "`redlesion import --reanalyse` fixes that"


def build_sample(actor: Actor, camera: Camera) -> tuple[CameraSample, Counter[str]]:
    """Return the camera's sample, and the number of excluded photographs by reason.

    Only finished readings count, and only one visit per patient, since repeat visits are correlated.
    """
    model, patients = get_model_name(), set()
    eyes: list[GradedEye] = []
    excluded: Counter[str] = Counter()
    finished_by_referral: dict[bool, list[bool]] = {True: [], False: []}
    for visit, camera_photographs in _iterate_latest_visits(actor, camera):
        finished = visit.signed and not visit.second_requested
        outlines = [photo.result.outline for photo in camera_photographs if photo.result]
        finished_by_referral[any(outline.refer for outline in outlines)].append(finished)
        if not finished:
            excluded["the reading is not finished"] += len(camera_photographs)
        elif visit.patient and visit.patient.id in patients:
            excluded["the patient's later visit is used"] += len(camera_photographs)
        elif any(outline.model != model for outline in outlines):
            excluded[f"another model analysed them ({_REANALYSE})"] += len(camera_photographs)
        else:
            patients.add(visit.patient and visit.patient.id)
            eyes += _build_graded_eyes(visit, camera_photographs)
    flaw = _describe_selection_bias(
        Proportion.from_flags(finished_by_referral[True]), Proportion.from_flags(finished_by_referral[False])
    )
    return CameraSample(camera.fingerprint, model, "signed readings", tuple(eyes), flaw, camera.id), excluded


def open_photograph(actor: Actor, photograph_id: int) -> tuple[VisitPhotograph, bytes]:
    """Return the photograph and its file, and record the view in the audit trail."""
    with actor.write(Role.GRADER) as db:
        visit = visits.get_visit_and_photograph(db, photograph_id)[0]
        actor.record_event(
            db, Action.VIEWED, "among the misses", photograph_id=photograph_id, **visits.get_audit_ids(visit)
        )
    photo = next(photo for photo in visit.photographs if photo.id == photograph_id)
    return photo, actor.store.originals.read(photo.sha256)


def describe_unmatched_photographs(actor: Actor) -> str | None:
    """Return a sentence on the signed photographs that have no camera, or None if there are none."""
    has_no_camera = ~exists().where(sightings.c.photograph_id == read_photographs.c.photograph_id)
    with actor.read(Role.GRADER) as db:
        count = db.scalar(
            select(func.count(read_photographs.c.photograph_id.distinct())).where(has_no_camera)
        )
    if not count:
        return None
    return (
        f"Signed photographs with no known camera: {count:,}. They show no retina, or an earlier release "
        f"analysed them ({_REANALYSE})."
    )


def get_mean_photographs_per_visit(actor: Actor) -> float:
    """Return the mean over the latest visits that have a patient, or 2 until there are any."""
    filed = select(photographs.c.visit_id).join(schema.visits).where(schema.visits.c.patient_id.is_not(None))
    with actor.read(Role.GRADER) as db:
        latest = db.scalars(filed.order_by(photographs.c.id.desc()).limit(MAX_PHOTOGRAPHS)).all()
    return len(latest) / len(set(latest)) if latest else 2.0


def _iterate_latest_visits(actor: Actor, camera: Camera) -> Iterator[tuple[Visit, list[VisitPhotograph]]]:
    """Yield visits, newest first, each with its photographs from this camera."""
    query = (
        select(photographs.c.id, photographs.c.visit_id)
        .select_from(sightings.join(photographs).join(schema.visits))
        .where(sightings.c.camera_id == camera.id)
    )
    with actor.read(Role.GRADER) as db:
        rows = db.execute(
            query.order_by(schema.visits.c.date.desc(), schema.visits.c.id.desc()).limit(MAX_PHOTOGRAPHS)
        )
        visit_ids = {row.id: row.visit_id for row in rows}
    ids = list(dict.fromkeys(visit_ids.values()))
    for start in range(0, len(ids), _PAGE_SIZE):
        with actor.read(Role.GRADER) as db:
            # The check for selection bias needs hidden results. Only finished readings enter the sample.
            loaded = unblinded.load_visits(db, ids[start : start + _PAGE_SIZE])
        for visit in loaded:
            yield visit, [photo for photo in visit.photographs if photo.id in visit_ids]


def _build_graded_eyes(visit: Visit, camera_photographs: Sequence[VisitPhotograph]) -> Iterator[GradedEye]:
    by_eye = defaultdict(list)
    for photo in camera_photographs:
        if photo.result:  # its candidates are not needed, and slow to unpack
            by_eye[photo.eye].append((photo.id, replace(photo.result.outline, lesions=photo.result.lesions)))
    for eye, analyses in by_eye.items():
        verdict = visit.eyes.get(eye, UNGRADABLE_VERDICT)
        yield GradedEye(
            *score_eye(load_grader(), analyses),
            verdict.grade,
            verdict.macular_risk,
            verdict.disease_seen,
            visit.id,
            unaided=not visit.current_readings[-1].saw_machine,
            machine_grade=max((each.grade for _, each in analyses if each.grade is not None), default=None),
        )


def _describe_selection_bias(referred: Proportion, cleared: Proportion) -> str:
    """Detect verification bias: readers who skip cleared visits never see the machine's misses."""
    if cleared.high >= referred.value / 2 or not referred.n:
        return ""
    return (
        f"Readers have signed {referred.value:.0%} of the visits that the machine referred, but only "
        f"{cleared.value:.0%} of those that it cleared, so its misses would not show. Read more of those."
    )
