"""`redlesion calibrate`: propose a referral threshold for each camera, and adopt it if asked."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from redlesion.commands import CommandError, add_device_argument

if TYPE_CHECKING:
    from redlesion.grading.calibration import CameraSample
    from redlesion.services.access import Actor
    from redlesion.storage.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The Cameras page undoes a threshold, and Trade-offs sets the target for sensitivity."
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="photographs with a labels.csv (default: the signed readings)",
    )
    parser.add_argument("--adopt", action="store_true", help="put each proposal in force")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    """Return 1 if `--adopt` was given and no camera has a proposal, otherwise 0."""
    from redlesion.services import access
    from redlesion.services.cameras import thresholds
    from redlesion.storage.store import Store

    proposal_count = 0
    with Store.open() as store:
        actor = access.create_operator_actor(store)
        for sample in _sample_directory(arguments.data) if arguments.data else _sample_readings(actor):
            if proposal := _print_calibration(actor, sample):
                proposal_count += 1
                if arguments.adopt:
                    thresholds.adopt_threshold(actor, sample, proposal)
                    print(f"  Adopted {proposal:.2f}. It grades new photographs and unsigned visits.")
        _finish_regrading(store)
    if not proposal_count:
        print("No threshold is proposed, so none has changed.")
    elif not arguments.adopt:
        print("No threshold has changed. Add --adopt to put a proposal in force.")
    return int(arguments.adopt and not proposal_count)


def _finish_regrading(store: "Store") -> None:
    """Regrade all queued photographs, even if an interrupted run still holds the job's lease."""
    from redlesion.services.cameras import regrading
    from redlesion.services.jobs.runner import run_due_jobs

    while regrading.regrade_stale(store):
        pass
    run_due_jobs(store, regrading.JOB_KIND)


def _sample_directory(directory: Path) -> Iterator["CameraSample"]:
    from tqdm import tqdm

    from redlesion.engine import get_shared_engine
    from redlesion.evaluation.labelled_directory import evaluate_directory

    with tqdm(desc="Analysing", unit="photograph", disable=None) as bar:

        def show_progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        try:
            found = evaluate_directory(get_shared_engine(), directory, show_progress)
        except ValueError as error:
            raise CommandError(error) from error
    ungraded = {
        each.sample.path: "it has no grade" for each in found.photographs if each.sample.grade is None
    }
    excluded = found.skipped | ungraded
    for path, reason in excluded.items():
        print(f"{path.name}: left out: {reason}")
    print(f"Photographs measured: {len(found.photographs) - len(ungraded):,}. Left out: {len(excluded):,}.")
    yield from found.build_camera_samples()


def _sample_readings(actor: "Actor") -> Iterator["CameraSample"]:
    from collections import Counter

    from redlesion.services.cameras import registry, samples

    found = [samples.build_sample(actor, camera) for camera, _ in registry.list_cameras(actor)]
    for reason, count in sum((excluded for _, excluded in found), Counter()).items():
        print(f"Photographs left out because {reason}: {count:,}.")
    if unknown := samples.describe_unmatched_photographs(actor):
        print(unknown)
    if not any(sample.eyes for sample, _ in found):
        print("There are no signed readings to measure. Sign some, or name a labelled folder with --data.")
    yield from (sample for sample, _ in found if sample.eyes)


def _print_calibration(actor: "Actor", sample: "CameraSample") -> float | None:
    """Print the camera's metrics at the threshold in force and at the proposal, and return the proposal."""
    from redlesion.services.cameras import thresholds

    calibration, camera = (
        thresholds.build_calibration(actor, sample),
        thresholds.get_sample_camera(actor, sample),
    )
    print(f"\n{camera.title if camera else sample.camera}\n  {calibration.sample_description}")
    adopted, proposal = calibration.adopted_threshold, calibration.proposal
    for name, value in (
        ("The model's own" if adopted else "In force (the model's own)", calibration.model_threshold),
        ("In force", adopted),
        ("Proposed", proposal),
    ):
        if value:
            performance = calibration.get_performance(value)
            print(f"  {name}: threshold {value:.2f}")
            print(f"    sensitivity          {performance.sensitivity}")
            print(f"    specificity          {performance.specificity}")
            print(f"    severe eyes cleared  {performance.severe_cleared}")
    if proposal is None:
        print(f"  No threshold is proposed. {calibration.no_proposal_reason}")
    else:
        print(f"    unsigned visits      {thresholds.preview_threshold(actor, sample, proposal)}")
    return proposal
