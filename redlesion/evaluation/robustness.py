"""Accuracy on degraded photographs, on simulated artefacts and on images that show no retina."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from redlesion.domain.grades import Status
from redlesion.domain.rules import is_referable
from redlesion.engine import Engine
from redlesion.evaluation.degradation import FAULT_STRENGTHS, Degradation, add_text_and_hot_pixels
from redlesion.evaluation.figures import Estimates, estimate_proportions
from redlesion.evaluation.lesion_scoring import score_lesions
from redlesion.evaluation.non_fundus_images import load_non_fundus_images
from redlesion.evaluation.predictions import CachedPredictor
from redlesion.evaluation.samples import Sample, hash_to_unit_interval
from redlesion.evaluation.sections import Section
from redlesion.imaging.photograph import Photograph


def score_robustness(predictor: CachedPredictor, samples: Sequence[Sample]) -> Iterator[Section]:
    """Yield a section for each kind of degradation, measured on fixed subsets of `samples`."""
    plain = [sample for sample in samples if not sample.findings]
    yield _score_downscaled(predictor, _select_subset((s for s in samples if s.masks is not None), 40))
    yield _score_faults(predictor, _select_subset((s for s in plain if is_referable(s.grade)), 20))
    yield _score_artefacts(predictor.engine, _select_subset((s for s in plain if s.healthy), 40))
    yield _score_non_fundus_images(predictor.engine)


def _select_subset(samples: Iterable[Sample], count: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: hash_to_unit_interval(sample.name))[:count]


def _score_downscaled(predictor: CachedPredictor, samples: Sequence[Sample]) -> Section:
    estimates: Estimates = {}
    for name, degradation in (("original", None), ("downscaled", Degradation("downscaled", 700))):
        matches = [p.matches for p in predictor.predict_all(samples, degradation=degradation) if p.matches]
        scores = score_lesions(matches, predictor.engine.settings)
        estimates |= {f"{metric}, {name}": value for metric, value in scores.items() if "CPM" in metric}
    return Section("a 700 px field at JPEG quality 60", dict(sorted(estimates.items())))


def _score_faults(predictor: CachedPredictor, referable: Sequence[Sample]) -> Section:
    """Measure how often a referable eye is cleared once its photograph is darkened, blurred or hazed."""
    unmasked = [replace(sample, masks=None) for sample in referable]
    cleared = {
        f"cleared, {fault} {strength}": [
            not p.is_referred
            for p in predictor.predict_all(unmasked, degradation=Degradation(fault, strength))
        ]
        for fault, strengths in FAULT_STRENGTHS.items()
        for strength in strengths
    }
    totals = {
        "cleared, original": [not p.is_referred for p in predictor.predict_all(referable)],
        "cleared, all degraded": [flag for flags in cleared.values() for flag in flags],
    }
    return Section("referable eyes in degraded photographs", estimate_proportions(totals | cleared))


def _score_artefacts(engine: Engine, healthy: Sequence[Sample]) -> Section:
    flags: dict[str, list[bool]] = {"text with a mark on it": [], "hot pixels with a mark on one": []}
    for sample in healthy:
        photograph, *masks = add_text_and_hot_pixels(sample.load_photograph(), sample.create_generator(0))
        x, y = engine.analyse(photograph).lesions.points.astype(int).T
        for values, mask in zip(flags.values(), masks, strict=True):
            values.append(bool(mask[y, x].any()))
    return Section("healthy eyes with simulated text and hot pixels", estimate_proportions(flags))


def _score_non_fundus_images(engine: Engine) -> Section:
    images = load_non_fundus_images().values()
    statuses = [engine.analyse(Photograph.from_pixels(pixels)).status for pixels in images]
    flags = {status.value: [actual is status for actual in statuses] for status in Status}
    return Section("images that show no retina", estimate_proportions(flags))
