"""`redlesion evaluate`: measure accuracy on the public test splits or on a user's labelled directory."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from redlesion.commands import CommandError, add_device_argument

if TYPE_CHECKING:
    from redlesion.evaluation.run import EvaluationRun
    from redlesion.evaluation.samples import Sample

_PARTS = ("lesions", "grades", "robustness", "cameras", "graders")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        metavar="PATH",
        help="a labelled folder, the folder of the public sets, or the manifest that train wrote",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/evaluation"),
        metavar="DIR",
        help="for the report, and the cache from which a run resumes",
    )
    parser.add_argument("--detector", default="default", metavar="NAME", help="score this detector, or all")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=_PARTS,
        default=_PARTS[:3],
        help="of the public sets (default: the first three)",
    )
    parser.add_argument("--sources", nargs="+", metavar="NAME", help="score only these public sets")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="also write the results beside the models, for the Model and Trade-offs pages",
    )
    parser.add_argument("--work", type=Path, default=Path("runs/train"), metavar="DIR", help="as for train")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.detectors import DetectorUnavailableError, list_detectors
    from redlesion.engine import get_shared_engine
    from redlesion.evaluation.predictions import CachedPredictor
    from redlesion.evaluation.run import EvaluationRun
    from redlesion.training.data.sources import has_public_sets
    from redlesion.training.data.titles import SOURCE_TITLES

    detectors = list_detectors() if arguments.detector == "all" else [arguments.detector]
    is_public = arguments.data.is_file() or has_public_sets(arguments.data)
    is_complete = is_public and not arguments.sources and {"lesions", "grades"} <= set(arguments.parts)
    if arguments.publish and "default" in detectors and not is_complete:
        raise CommandError("--publish needs every public source, with the parts lesions and grades")
    arguments.out.mkdir(parents=True, exist_ok=True)
    predictor = CachedPredictor(get_shared_engine(), arguments.out / "cache")
    evaluation = EvaluationRun(predictor, partial(print, flush=True), SOURCE_TITLES)
    try:
        (_evaluate_public_sets if is_public else _evaluate_directory)(evaluation, detectors, arguments)
    except (ValueError, DetectorUnavailableError) as error:
        raise CommandError(error) from error
    evaluation.write_report(arguments.data, arguments.out)
    if arguments.publish:
        evaluation.publish()
    print(f"The plots are in {arguments.out / 'report.html'}")
    return 0


def _evaluate_directory(
    evaluation: "EvaluationRun", detectors: list[str], arguments: argparse.Namespace
) -> None:
    from redlesion.evaluation.directories import read_valid_samples
    from redlesion.evaluation.sections import Section
    from redlesion.metrics.intervals import estimate_proportion

    samples, skipped = read_valid_samples(arguments.data)
    for path, reason in skipped.items():
        print(f"{path.name}: left out: {reason}")
    if skipped:
        measured = estimate_proportion([True] * len(samples) + [False] * len(skipped))
        title = f"{len(skipped):,} of the folder's files are left out"
        evaluation.add_sections(Section(title, {"measured": measured}))
    if count := sum(sample.masks is not None and not sample.fully_annotated for sample in samples):
        print(
            f"Photographs with masks that the labels do not call fully annotated: {count:,}. "
            "A true lesion that a mask leaves out counts as a false positive."
        )
    for detector in detectors:
        if detector == "default":
            evaluation.score_default_detector(samples)
        else:
            evaluation.score_published_detector(detector, samples)


def _evaluate_public_sets(
    evaluation: "EvaluationRun", detectors: list[str], arguments: argparse.Namespace
) -> None:
    from redlesion.evaluation.robustness import score_robustness
    from redlesion.evaluation.samples import Split

    samples, parts = _read_public_samples(arguments), set(arguments.parts)
    reported = [sample for sample in samples if sample.split in (Split.TEST, Split.EXTERNAL)]
    for detector in detectors:
        if detector != "default":
            evaluation.score_published_detector(detector, reported)
            continue
        selected = [
            s for s in reported if parts & ({"grades", "cameras"} if s.masks is None else {"lesions"})
        ]
        evaluation.score_default_detector(selected, fit_cameras="cameras" in parts)
        if "robustness" in parts:
            evaluation.add_sections(*score_robustness(evaluation.predictor, reported))
        if "graders" in parts:
            from redlesion.training.published.graders import compare_graders

            evaluation.add_sections(*compare_graders(evaluation.predictor, samples, arguments.work))


def _read_public_samples(arguments: argparse.Namespace) -> list["Sample"]:
    from redlesion.training.data.sources import read_sources
    from redlesion.training.manifest import read_manifest
    from redlesion.training.prepare import prepare

    if not arguments.data.is_file():
        samples = prepare(read_sources(arguments.data), arguments.work)
    elif arguments.data.suffix == ".jsonl":
        samples = read_manifest(arguments.data)
    else:
        raise ValueError(f"--data must be a folder or a manifest.jsonl, got the file {arguments.data}")
    known = {sample.source for sample in samples}
    if unknown := set(arguments.sources or ()) - known:
        raise ValueError(f"there is no source {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    return [sample for sample in samples if sample.source in (arguments.sources or known)]
