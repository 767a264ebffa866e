"""`redlesion train`: rebuild the models, or tune them to a clinic's own masks."""

import argparse
from pathlib import Path

from redlesion.commands import CommandError, add_device_argument, log_to_stderr
from redlesion.paths import MODELS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        metavar="PATH",
        help="the public sets, a manifest that an earlier run prepared, or a labelled directory",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the models are written")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("runs/train"),
        metavar="DIR",
        help="for prepared copies and checkpoints",
    )
    parser.add_argument(
        "--recipe", choices=("cpu", "gpu", "without-ddr"), default="cpu", help="for the public sets"
    )
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="detector, image, landmarks, forest or a published method"
    )
    parser.add_argument("--prepare-only", action="store_true", help="stop once the manifest is written")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="the length of the lesion network's run; the others follow it"
    )
    parser.add_argument(
        "--fine-tune", action="store_true", help="train all of two-stream's VGG-16; needs a GPU"
    )
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from redlesion.detectors import DetectorUnavailableError

    if arguments.steps is not None and arguments.steps < 1:
        raise CommandError(f"--steps must be 1 or more, got {arguments.steps}")
    if arguments.out.resolve() == MODELS.resolve():
        raise CommandError(f"--out {arguments.out} holds the models in use; give another directory")
    try:
        with log_to_stderr("%(message)s"):
            _train(arguments)
    except (ValueError, DetectorUnavailableError) as error:
        raise CommandError(error) from error
    return 0


def _train(arguments: argparse.Namespace) -> None:
    from redlesion.evaluation.directories import read_labelled_directory
    from redlesion.training import configs, pipeline, tuning
    from redlesion.training.data.sources import has_public_sets, read_sources
    from redlesion.training.manifest import MANIFEST_NAME, read_manifest
    from redlesion.training.prepare import prepare

    if unknown := set(arguments.only or ()) - set(pipeline.PARTS):
        raise CommandError(f"there is no model {unknown.pop()!r}; choose from {', '.join(pipeline.PARTS)}")
    data, work = arguments.data, arguments.work
    is_clinic = not (data.is_file() or has_public_sets(data))
    if data.is_file():
        samples, work = read_manifest(data), data.parent
    else:
        samples = prepare(read_labelled_directory(data) if is_clinic else read_sources(data), work)
    if arguments.prepare_only:
        print(f"{work / MANIFEST_NAME} lists {len(samples):,} photographs")
        return
    if is_clinic:
        steps = arguments.steps or configs.TUNING.optimization.steps
        tuning.tune(
            samples,
            configs.scale_steps(configs.TUNING, steps / configs.TUNING.optimization.steps),
            arguments.out,
            work,
        )
    else:
        recipe = configs.RECIPES[arguments.recipe].with_steps(arguments.steps)
        samples = [sample for sample in samples if sample.source not in recipe.excluded_sources]
        pipeline.Pipeline(samples, recipe, work).run(
            arguments.only or pipeline.PARTS, arguments.out, fine_tune=arguments.fine_tune
        )
    print(f"The models are in {arguments.out}; set REDLESION_MODELS to that to use them")
