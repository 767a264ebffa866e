"""Populate a store with simulated patients by bulk insert, for timing lists and searches.

The results are synthetic, and all rows share one simulated photograph.
"""

import random
from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Table, func, select

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.findings import Findings
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import Candidates, Settings
from redlesion.domain.patient import Patient
from redlesion.domain.photos import VisitPhotograph
from redlesion.domain.readings import Reading, SignedPhotograph
from redlesion.domain.results import Result
from redlesion.domain.rules import get_referral_reasons
from redlesion.domain.scene import Disc, NetworkEvidence, Point, Quality, Region, Scene
from redlesion.domain.visits import Visit
from redlesion.domain.workflow import ReadingRound
from redlesion.imaging import simulate
from redlesion.services.reading import summaries
from redlesion.storage import schema, text
from redlesion.storage.people import get_search_texts
from redlesion.storage.store import Store

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_GRADES = [*Grade, None]
_GRADE_WEIGHTS = [66, 12, 10, 4, 2, 6]
_EMPTY = Candidates.from_lesions().to_bytes()
_Rows = dict[Table, list[dict[str, Any]]]


def create_analysis(
    grade: Grade | None,
    eye: Eye | None,
    model: str = "made-up",
    *,
    macula: bool = True,
    other_disease: bool = False,
    shows_through: bool = False,
    emergency: bool = False,
) -> Analysis:
    """Return a synthetic analysis with `grade` and no lesions. A `grade` of None is ungradable."""
    reason = "too dark" if grade is None else None
    fovea, regions = Point(800, 700) if macula else None, (Region(900, 400, 150),) * other_disease
    quality = Quality(problems=(reason,) if reason else ())
    evidence = NetworkEvidence(other_disease=regions, emergency=emergency)
    scene = Scene(1400, Disc(400, 700, 100), fovea, eye, quality, evidence)
    risk = 0 if macula and not reason else None
    reasons = get_referral_reasons(
        grade, risk, other_disease=other_disease or emergency, shows_through=shows_through
    )
    assessment = Assessment(grade, risk, reasons, emergency, look_at=regions, explanation=("Made up.",))
    status = Status.UNGRADABLE if reason else Status.GRADED
    return Analysis(status, reason, 1411, 1411, "default", model, Settings(), scene, assessment)


def populate_store(store: Store, photographs: int) -> None:
    """Add that many photographs to an empty store: two a visit, two visits a patient, most signed.

    Patients have ids from SIM000001 up, and names of random syllables.
    """
    rng = random.Random(0)
    records = {(grade, eye): create_analysis(grade, eye).to_record() for grade in _GRADES for eye in Eye}
    count = photographs // 4
    with store.write_files() as db:
        sha256 = store.originals.add(simulate.photograph().jpeg())
        for first in range(1, count + 1, 1000):
            rows: _Rows = defaultdict(list)
            for number in range(first, min(first + 1000, count + 1)):
                _add_patient(rows, number, rng, records, sha256)
            for table in schema.metadata.sorted_tables:
                if rows[table]:
                    db.execute(table.insert(), rows[table])
        db.execute(schema.untracked.insert().from_select(["visit_id"], select(schema.visits.c.id)))
        if not store.is_sqlite:
            for name in ("patients", "visits", "photographs", "results", "readings"):
                db.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), photographs)))
            db.exec_driver_sql(f"ANALYZE {', '.join(schema.metadata.tables)}")  # not other tests' schemas


def _add_patient(rows: _Rows, number: int, rng: random.Random, records: dict[Any, Any], sha256: str) -> None:
    name = " ".join("".join(rng.choices(_SYLLABLES, k=size)).capitalize() for size in (2, 3))
    birth_date = date(1940, 1, 1) + timedelta(rng.randrange(20_000))
    patient = Patient(f"SIM{number:06}", name, birth_date, id=number, version=1)
    rows[schema.patients].append(vars(patient) | {"folded_code": text.fold_text(patient.code)})
    words = text.extract_keywords(get_search_texts(patient))
    rows[schema.patient_words] += [{"word": word, "owner_id": number} for word in words]
    last = date.today() - timedelta(rng.randrange(500))
    for visit_id, day in ((2 * number - 1, last - timedelta(365)), (2 * number, last)):
        photos = [
            _add_photograph(
                rows, photo_id, visit_id, eye, rng.choices(_GRADES, _GRADE_WEIGHTS)[0], records, sha256
            )
            for photo_id, eye in enumerate(Eye, 2 * visit_id - 1)
        ]
        visit = Visit(visit_id, 1, day, patient, tuple(photos))
        if day < last or rng.random() < 0.7:
            visit = _add_reading(rows, visit)
        columns = {
            "id": visit_id,
            "patient_id": number,
            "date": day,
            "due_on": visit.plan.due if day == last else None,
        }
        rows[schema.visits].append(summaries.build_summary(visit) | columns)
        rows[schema.visit_words] += [{"word": word, "owner_id": visit_id} for word in words]


def _add_photograph(rows, number, visit_id, eye, grade, records, sha256) -> VisitPhotograph:
    file, now, record = f"simulated-{number}.jpg", schema.get_utc_now(), records[grade, eye]
    result = Result(number, now, "made-up", record, _EMPTY, _EMPTY)
    rows[schema.photographs].append(
        {"id": number, "visit_id": visit_id, "sha256": sha256, "file": file, "received_by": "simulated"}
    )
    rows[schema.results].append(
        {"id": number, "photograph_id": number, "model": result.model, "grade": grade, "record": record}
        | {"disease_seen": result.verdict.disease_seen, "lesions": _EMPTY, "candidates": _EMPTY}
    )
    return VisitPhotograph(number, visit_id, file, sha256, eye, now, "", None, None, False, (result,))


def _add_reading(rows: _Rows, visit: Visit) -> Visit:
    """Add a first reading that agrees with the machine."""
    plan, columns = visit.plan, {"reading_id": visit.id}
    eyes = {eye: Findings.from_verdict(verdict) for eye, verdict in visit.eyes.items()}
    read = {p.id: SignedPhotograph(p.id, p.verdict, None, None, _EMPTY, None) for p in visit.photographs}
    signature_fields = (
        schema.get_utc_now(),
        "simulated",
        "Simulated reader",
        ReadingRound.FIRST,
        False,
        False,
        True,
        (),
    )
    reading = Reading(
        visit.id, *signature_fields, visit.photograph_eyes, visit.day, eyes, plan, plan, "", "", read
    )
    rows[schema.readings].append(
        vars(reading)
        | {"covers": reading.photograph_eyes}
        | {"visit_id": visit.id, "visit_date": visit.day, "grade": visit.verdict.grade}
        | {"outcome": plan.outcome, "due": plan.due, "proposed": plan.outcome, "proposed_due": plan.due}
    )
    rows[schema.findings] += [
        vars(found) | columns | {"eye": eye, "signs": []} for eye, found in eyes.items()
    ]
    rows[schema.read_photographs] += [
        vars(each.verdict)
        | columns
        | {"photograph_id": number, "result_id": number, "reasons": ";".join(each.verdict.reasons)}
        | {"lesions": _EMPTY}
        for number, each in read.items()
    ]
    photos = tuple(replace(photo, read=read[photo.id], signed_eye=photo.eye) for photo in visit.photographs)
    return replace(visit, photographs=photos, readings=(reading,))
