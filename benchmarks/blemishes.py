"""Measure the CPU time that sensor-artifact detection adds to an import, by store size.

    python -m benchmarks.blemishes [--sizes 0 100000]

Simulated eyes are analysed once. Their results are then stored repeatedly, each time with the retina
shifted and a random subset of 40 fixed dust points added.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from sqlalchemy import literal, select

from redlesion.domain.lesions import Candidates, Lesion, LesionKind
from redlesion.engine import get_shared_engine
from redlesion.imaging import simulate
from redlesion.imaging.fingerprint import Fingerprint
from redlesion.services import access
from redlesion.services.cameras import fitting, registry
from redlesion.services.jobs import jobs
from redlesion.storage.schema import photographs, sightings
from redlesion.storage.store import Store
from tests import filler
from tests.stores import upload_photograph

IMPORTED = 300
SPECKS = np.random.default_rng(0).integers(300, 1100, (40, 2))


def add_dust(analysis, random):
    shift, scene = random.normal(0, 40, 2), analysis.scene
    seen = SPECKS[random.random(len(SPECKS)) < 0.15].tolist()
    dust = [Lesion(LesionKind.MICROANEURYSM, 0.8, x, y, (x - 3, y - 3, x + 3, y + 3), 30) for x, y in seen]
    candidates, lesions = (
        Candidates.from_lesions([*dust, *replace(marks, points=marks.points + shift)])
        for marks in (analysis.candidates, analysis.lesions)
    )
    disc, fovea = (replace(at, x=at.x + shift[0], y=at.y + shift[1]) for at in (scene.disc, scene.fovea))
    return replace(
        analysis, scene=replace(scene, disc=disc, fovea=fovea), candidates=candidates, lesions=lesions
    )


def measure_storage_time(size, jpeg, analyses):
    """Return seconds per photograph for storing and for camera fitting, and the number of artifacts found."""
    random, fit, durations = np.random.default_rng(1), fitting.apply_camera, []

    def time_fitting(*arguments):
        started = time.process_time()
        fitted = fit(*arguments)
        durations.append(time.process_time() - started)
        return fitted

    with tempfile.TemporaryDirectory() as home, Store(Path(home)) as store:
        actor = access.create_operator_actor(store)
        filler.populate_store(store, size)
        with store.write() as db:  # all that is on record came from the same camera
            first = analyses[0]
            camera = registry.find_or_add_camera(
                db, Fingerprint.from_header(jpeg, first.width, first.height, first.scene.field_diameter)
            )
            rows = select(photographs.c.id, literal(camera.id), literal(bytes(16)))
            db.execute(sightings.insert().from_select(["photograph_id", "camera_id", "points"], rows))
        results = [add_dust(analyses[n % len(analyses)], random) for n in range(IMPORTED)]
        started = time.process_time()
        queued = [
            upload_photograph(actor, f"P{n}", data=jpeg + bytes(n)).photograph_id for n in range(IMPORTED)
        ]
        with mock.patch.object(fitting, "apply_camera", time_fitting):
            for number, result in zip(queued, results, strict=True):
                jobs.finish_job(store, jobs.AnalysisJob(number, ""), result)
        storing = time.process_time() - started
        return (
            storing / IMPORTED,
            sum(durations) / IMPORTED,
            len(registry.list_cameras(actor)[0][0].blemishes),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 100_000], help="photographs on record")
    sizes, engine = parser.parse_args().sizes, get_shared_engine()
    jpegs = [simulate.simulate_grade(grade, seed).jpeg() for seed, grade in enumerate((0, 0, 0, 0, 1, 2, 3))]
    engine.analyse(jpegs[0])
    started = time.process_time()
    analyses = [engine.analyse(jpeg) for jpeg in jpegs]
    analysing = (time.process_time() - started) / len(jpegs)
    for size in sizes:
        storing, fit, found = measure_storage_time(size, jpegs[0], analyses)
        rest = analysing + storing - fit
        print(
            f"{size:,} on record: {fit * 1000:.1f} ms a photograph on top of {rest * 1000:.0f} ms, "
            f"or {fit / rest:.1%}; {found} of {len(SPECKS)} specks found"
        )


if __name__ == "__main__":
    main()
