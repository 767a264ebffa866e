"""Visits whose marks are the painted lesions themselves, so that no test here depends on the detector."""

import itertools
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import KINDS, Candidates, Settings
from redlesion.domain.rules import get_referral_reasons
from redlesion.domain.scene import Disc, Point, Scene
from redlesion.grading.landmarks import compute_macular_risk
from redlesion.grading.selection import select
from redlesion.imaging import simulate
from redlesion.inference.cards import get_model_name
from redlesion.services.reading import visits
from tests import stores

DAY = date.today() - timedelta(2)
IMAGE_SIZE = 1411
_serial = itertools.count()


@cache
def _simulate_eye(eye, sick):
    counts = {"microaneurysms": 8, "haemorrhages": 6, "hard_exudates": 18} if sick else {"microaneurysms": 3}
    picture = simulate.photograph(eye=eye, macular=True, **counts)
    scores = (0.95 - 0.5 * (at % 8) / 8 for at in itertools.count())
    return picture.jpeg(), Candidates.from_lesions(
        replace(each, score=next(scores)) for each in picture.lesions
    )


def make_photograph(eye, /, *, sick=True, assessment=None, **scene):
    """A sick eye has exudate at the macula. A healthy one has three marks that the machine doubts.

    `assessment` and `scene` override fields of the Assessment and the Scene.
    """
    jpeg, candidates = _simulate_eye(eye, sick)
    disc = Disc(200 if eye is Eye.LEFT else IMAGE_SIZE - 200, 640, 100)
    seen = replace(Scene(1380, disc, Point(705, 700), eye), **scene)
    lesions = select(candidates, Settings(), seen.field_diameter)
    grade, risk = Grade.MODERATE if sick else Grade.NONE, compute_macular_risk(lesions, seen)
    reasons = get_referral_reasons(grade, risk, other_disease=bool(seen.evidence.other_disease))
    found = Assessment(
        grade,
        risk,
        reasons,
        confident=dict.fromkeys(KINDS if sick else (), 0.0),
        look_at=seen.evidence.other_disease,
        explanation=("Made up.",),
    )
    # A result of the model in use would be regraded with its real camera's settings when it is stored.
    model = "made-up" if "camera" in scene or assessment else get_model_name()
    analysis = Analysis(
        Status.GRADED,
        None,
        IMAGE_SIZE,
        IMAGE_SIZE,
        "default",
        model,
        Settings(),
        seen,
        replace(found, **assessment or {}),
    )
    return jpeg + str(next(_serial)).encode(), replace(analysis, candidates=candidates, lesions=lesions)


def add_visit(actor, patient, *photographs, day=DAY):
    """A visit of these photographs, or of a sick right eye and a healthy left one. Returns its id."""
    for data, analysis in photographs or (make_photograph(Eye.RIGHT), make_photograph(Eye.LEFT, sick=False)):
        visit = stores.add_analysed_photograph(
            actor, None, patient, analysis.scene.eye, analysis=analysis, data=data, day=day
        )
    return visit.id


def load_visit(server, visit_id):
    with server.open_store() as actor, actor.store.read() as db:
        return visits.get_visit(db, visit_id)
