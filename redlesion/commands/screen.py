"""`redlesion screen`: analyse photographs and store nothing."""

import argparse
import json
import sys
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from redlesion.commands import CommandError, add_device_argument

if TYPE_CHECKING:
    from redlesion.detectors.default import Detection
    from redlesion.domain.analysis import Analysis


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="photographs, directories or ZIP files")
    parser.add_argument("--json", action="store_true", help="print one line of JSON a photograph")
    parser.add_argument(
        "--theta", type=_parse_fraction, metavar="T", help="list lesions that score T or more"
    )
    parser.add_argument(
        "--nms", type=_parse_fraction, metavar="N", help="drop a lesion that overlaps a better by over N"
    )
    parser.add_argument("--detector", default="default", metavar="NAME", help="list this detector's lesions")
    parser.add_argument("--maps", type=Path, metavar="DIR", help="write each kind's probabilities here")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="write marked photographs here")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.detectors import DetectorUnavailableError
    from redlesion.domain.grades import Status
    from redlesion.engine import get_shared_engine, map_in_order
    from redlesion.imaging.sources import SourceItem, iterate_items

    for directory in filter(None, (arguments.maps, arguments.overlays)):
        directory.mkdir(parents=True, exist_ok=True)
    engine = get_shared_engine()
    settings = engine.settings.replace(theta=arguments.theta, nms=arguments.nms)
    try:
        if arguments.detector != "default":
            engine.get_published_detector(arguments.detector)
    except DetectorUnavailableError as error:
        raise CommandError(error) from error

    def analyse_item(item: SourceItem) -> "tuple[SourceItem, Analysis, Detection | None]":
        if item.data is None:
            return item, engine.create_rejection(str(item.reason), detector=arguments.detector), None
        analysis, detection = engine.analyse_with_maps(
            item.data, detector=arguments.detector, settings=settings, progress=_show_progress
        )
        return (
            item,
            analysis,
            detection if arguments.maps else None,
        )  # it is large, and would be held in the queue

    rejected = False
    stems: set[str] = set()
    for item, analysis, detection in map_in_order(
        analyse_item, iterate_items(arguments.paths), engine.workers
    ):
        _show_progress(1, "")
        if analysis.scene and item.data:
            stem = _reserve_unique_stem(PurePath(item.base_name).stem, stems)
            if detection:
                _write_maps(detection, arguments.maps, stem)
            if arguments.overlays:
                _write_overlay(item.data, analysis, arguments.overlays / f"{stem}_overlay.jpg")
        print(
            json.dumps(analysis.to_json(item.name)) if arguments.json else _format_line(item.name, analysis),
            flush=True,
        )
        rejected |= analysis.status is Status.REJECTED
    return int(rejected)


def _parse_fraction(text: str) -> float:
    try:
        if 0 <= (value := float(text)) <= 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _show_progress(fraction: float, step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{f'{fraction:.0%} {step}' if step else '':60}\r", end="", file=sys.stderr, flush=True)


def _reserve_unique_stem(stem: str, used: set[str]) -> str:
    """Return `stem`, with a numeric suffix if it is in `used`, so that output files are not overwritten."""
    unique, number = stem, 1
    while unique.casefold() in used:
        number += 1
        unique = f"{stem}-{number}"
    used.add(unique.casefold())
    return unique


def _format_line(name: str, analysis: "Analysis") -> str:
    from redlesion.domain.lesions import KINDS
    from redlesion.domain.wording import format_eye, format_reasons

    name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    if analysis.assessment is None:
        return f"{name}: rejected: {analysis.reason}"
    verdict = f"ungradable: {analysis.reason}" if analysis.grade is None else f"grade {analysis.grade.label}"
    counted = analysis.counted
    counts = ", ".join(f"{len(counted.filter_by_kind(kind))} {kind.code}" for kind in KINDS)
    doubtful = f", {rest} doubtful" if (rest := len(analysis.lesions) - len(counted)) else ""
    eye = format_eye(analysis.scene.eye if analysis.scene else None).lower()
    assessment = analysis.assessment
    outcome = f"REFER ({format_reasons(assessment.reasons)})" if assessment.refer else "no referral"
    details = f"priority {assessment.priority}"
    if assessment.referral_probability is not None:
        details += f"; referral probability {assessment.referral_probability:.2f}"
        details += f", threshold {assessment.referral_threshold:.2f}{', borderline' * assessment.borderline}"
    return f"{name}: {outcome}; {verdict}; {eye}; {counts}{doubtful}; {details}"


def _write_maps(detection: "Detection", directory: Path, stem: str) -> None:
    import cv2

    from redlesion.domain.lesions import KINDS

    for kind in KINDS:
        levels = (detection.compute_probabilities(kind) * 65535 + 0.5).astype("uint16")
        (directory / f"{stem}_{kind}.png").write_bytes(cv2.imencode(".png", levels)[1].tobytes())


def _write_overlay(data: bytes, analysis: "Analysis", path: Path) -> None:
    from PIL import Image

    from redlesion.imaging.loader import load_photograph
    from redlesion.imaging.overlay import draw_overlay

    Image.fromarray(draw_overlay(load_photograph(data), analysis.counted, analysis.scene)).save(
        path, quality=92
    )
