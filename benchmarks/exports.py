"""Time the loader on each kind of file, each export, and a comparison, on small and large inputs.

    python -m benchmarks.exports [--quick]

The photographs are simulated. Exports go through a real store, with marks placed at random in
place of the engine's. Each figure is the best of three runs, or of one with --quick.
"""

import argparse
import io
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import Candidates
from redlesion.domain.patient import PatientDetails
from redlesion.domain.scene import Disc, Point, Scene
from redlesion.imaging import simulate
from redlesion.imaging.fundus import DIAMETER
from redlesion.imaging.loader import load_photograph
from redlesion.services import access, exporting
from redlesion.services.intake import receiving
from redlesion.services.jobs import jobs
from redlesion.services.reading import review
from redlesion.services.reading.compare import compare_photographs
from redlesion.storage.store import Store
from tests.exports.reports import create_photograph
from tests.imaging import encoders

FORMS = (
    *("JPEG", "JPEG, orientation 6", "JPEG, CMYK", "PNG", "PNG with alpha", "PNG, 16 bits", "BMP", "WebP"),
    *("PPM", "JPEG 2000", "AVIF", "HEIC"),
    *("TIFF", "TIFF, LZW", "TIFF, 12 bits in 16", "DICOM", "DICOM, YBR, 16 bits", "DICOM, JPEG"),
    *("DICOM, lossless JPEG", "DICOM, JPEG 2000", "PDF with a logo", "PDF, lossless"),
)


def create_photograph_pixels(megapixels: float, visit: int = 0) -> np.ndarray:
    side = round(1000 * megapixels**0.5)
    return cv2.resize(
        simulate.simulate_grade(2, visit=visit).pixels, (side, side), interpolation=cv2.INTER_CUBIC
    )


def create_marks(count: int, side: int) -> Candidates:
    random = np.random.default_rng(0)
    points, radii = (
        random.uniform(0.2, 0.8, (count, 2)) * side,
        random.uniform(0.002, 0.008, (count, 1)) * side,
    )
    boxes = np.hstack([points - radii, points + radii]).astype(np.int32)
    kinds, areas = random.integers(0, 4, count, np.uint8), (3 * radii[:, 0] ** 2).astype(np.int32)
    return Candidates(kinds, random.uniform(0.5, 1, count), points.astype(np.float32), boxes, areas)


def create_marked_analysis(side: int, count: int) -> Analysis:
    scene = Scene(0.98 * side, Disc(0.14 * side, 0.45 * side, 0.07 * side), Point(side / 2, side / 2), None)
    found, graded = create_marks(count, side), create_photograph(2, Eye.LEFT).machine
    return replace(graded, width=side, height=side, scene=scene, candidates=found, lesions=found)


def create_signed_visits(actor: access.Actor, code: str, visits: int, data: bytes, count: int) -> list[int]:
    """Create signed two-eye visits. Trailing bytes give each copy of `data` its own digest."""
    result = create_marked_analysis(load_photograph(data).width, count)
    for number in range(visits):
        for eye in Eye:
            label = receiving.Label(
                PatientDetails(code, "Simulated"), date(2020, 1, 1) + timedelta(30 * number), eye
            )
            receiving.import_files(actor, [(("simulated", data + f"{code}{number}{eye}".encode()), label)])
    while job := jobs.claim_job(actor.store, "benchmark"):
        jobs.finish_job(actor.store, job, result)
    ids = exporting.list_patient_visit_ids(actor, code)
    for visit_id in ids:
        review.sign_visit(actor, review.open_case(actor, visit_id).visit)
    return ids


def download_export(actor: access.Actor, format: str, visit_ids: list[int]) -> bytes:
    return exporting.create_download(actor, format, visit_ids=visit_ids).data


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="smaller inputs, to check that it runs")
    quick = parser.parse_args().quick
    usual, large, visits = (3, 4, 3) if quick else (12, 40, 50)

    def time_ms(function: Callable[[], object]) -> int:
        return round(1000 * min(timeit.repeat(function, number=1, repeat=1 if quick else 3)))

    small_pixels, large_pixels = create_photograph_pixels(2), create_photograph_pixels(large)
    print_row("load, ms", "2 megapixels", f"{large} megapixels")
    print_row(*["---"] * 3)
    for name in FORMS:
        files = (encoders.ENCODERS[name](pixels) for pixels in (small_pixels, large_pixels))
        print_row(name, *(time_ms(partial(load_photograph, data, min_side=DIAMETER)) for data in files))

    jpeg, later = (
        encoders.encode_with_pillow(create_photograph_pixels(usual, visit), "JPEG", quality=90)
        for visit in (0, 1)
    )
    loader_ms = time_ms(partial(load_photograph, jpeg, min_side=DIAMETER))
    pillow_ms = time_ms(lambda: np.asarray(Image.open(io.BytesIO(jpeg))))
    speedup = pillow_ms / loader_ms
    print(f"\nA {usual}-megapixel JPEG: {loader_ms} ms, {speedup:.1f} times as fast as Pillow at full size.")
    for count in (50, 2000):
        found = create_marks(count, load_photograph(jpeg).width)
        print(
            f"Comparing, {count} lesions: "
            f"{time_ms(partial(compare_photographs, jpeg, found, later, found))} ms."
        )

    with tempfile.TemporaryDirectory() as home, Store(Path(home)) as store:
        actor = access.create_operator_actor(store, "Simulated reader")
        cases = {
            f"{usual}-megapixel JPEGs, 50 lesions": create_signed_visits(actor, "usual", 1, jpeg, 50),
            "2,000 lesions an eye": create_signed_visits(actor, "crowded", 1, jpeg, 2000),
            f"{large}-megapixel TIFFs": create_signed_visits(
                actor, "large", 1, encoders.encode_tiff(large_pixels), 50
            ),
            f"{visits} visits": create_signed_visits(actor, "long", visits, jpeg, 50),
        }
        print()
        print_row("export, ms", *cases)
        print_row(*["---"] * (len(cases) + 1))
        for format in (name for name, each in exporting.FORMATS.items() if not each.is_follow_up):
            download_export(actor, format, [1])  # imports and fonts
            runs = (partial(download_export, actor, format, ids) for ids in cases.values())
            print_row(format, *map(time_ms, runs))


if __name__ == "__main__":
    main()
