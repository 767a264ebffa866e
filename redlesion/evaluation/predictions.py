"""Run the engine once on each labelled photograph, and cache what the metrics need."""

import hashlib
import io
import json
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from tqdm import tqdm

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Grade
from redlesion.domain.lesions import KINDS, Candidates
from redlesion.domain.rules import is_referable
from redlesion.engine import Engine
from redlesion.evaluation.degradation import Degradation
from redlesion.evaluation.matching import MatchedCandidates
from redlesion.evaluation.samples import Sample
from redlesion.inference.cards import Card
from redlesion.metrics.pixels import compute_pixel_histogram


@dataclass(frozen=True)
class Prediction:
    """The engine's result for a sample.

    Attributes:
        seconds: The duration of the analysis, from file to result.
        matches: Present if the sample has masks.
        pixel_histograms: `(len(KINDS), 2 * LEVEL_COUNT)`, a flattened `compute_pixel_histogram` per kind.
            Present if the sample has masks and pixels were scored.
    """

    sample: Sample
    analysis: Analysis
    seconds: float = 0.0
    matches: MatchedCandidates | None = None
    pixel_histograms: sparse.csr_array | None = None

    @property
    def reference_grade(self) -> int | None:
        """The label by which referral for retinopathy is scored. Maculopathy makes it at least moderate.

        None if there is no grade, or if the graders found something else, which may justify a referral.
        """
        if self.sample.grade is None or self.sample.findings:
            return None
        return max(self.sample.grade, Grade.MODERATE.value) if self.sample.maculopathy else self.sample.grade

    @property
    def is_referable(self) -> bool:
        return is_referable(self.reference_grade)

    @property
    def is_referred(self) -> bool:
        """Whether it is referred for any reason. A photograph without a grade counts as referred."""
        return self.analysis.refer is not False


def predict(
    engine: Engine,
    sample: Sample,
    *,
    detector: str = "default",
    degradation: Degradation | None = None,
    score_pixels: bool = False,
) -> Prediction:
    """Analyse `sample`, after `degradation` if one is given, and match the result against its masks.

    Raises:
        ValueError: If the sample has masks but cannot be decoded, or a mask has another size.
        OSError: If a mask cannot be read.
    """
    source = degradation.apply(sample.load_photograph()) if degradation else sample.path
    start = time.perf_counter()
    analysis, detection = engine.analyse_with_maps(source, detector=detector)
    seconds = time.perf_counter() - start
    if sample.masks is None:
        return Prediction(sample, analysis, seconds)
    if analysis.width is None or analysis.height is None:
        raise ValueError(f"{sample.path.name}: {analysis.reason}")

    # A rejected photograph has no candidates and no maps, so each of its lesions is a false negative.
    masks = sample.load_lesion_masks((analysis.height, analysis.width))
    field = detection.fundus.field if detection else None
    diameter, width = (field.diameter, field.width) if field else (analysis.width, analysis.width)
    matches = MatchedCandidates.from_masks(analysis.candidates, masks, diameter, width)
    if not score_pixels:
        return Prediction(sample, analysis, seconds, matches)
    histograms = [
        compute_pixel_histogram(
            detection.compute_probabilities(kind) if detection else np.zeros(mask.shape), mask
        )
        for kind, mask in zip(KINDS, masks, strict=True)
    ]
    return Prediction(
        sample, analysis, seconds, matches, sparse.csr_array(np.reshape(histograms, (len(KINDS), -1)))
    )


@dataclass(frozen=True)
class CachedPredictor:
    """Keeps each prediction in `cache_directory`, keyed by the model and the checksums of the inputs.

    Grades and other labels are not part of an entry, so correcting them needs no new analysis.
    """

    engine: Engine
    cache_directory: Path

    def predict_all(
        self, samples: Sequence[Sample], detector: str = "default", degradation: Degradation | None = None
    ) -> list[Prediction]:
        """Return a prediction per sample, in order. Pixels are scored for undegraded default runs."""
        variant = f"{self.engine.device} {degradation}"
        if detector != "default":
            self.engine.get_published_detector(detector)  # keeps the loading time out of `seconds`
            variant += f" {detector} {Card.read(detector, self.engine.model_directory).sha256}"
        predictions = []
        for sample in tqdm(samples, samples[0].source if samples else "", mininterval=5, leave=False):
            path = self._get_path(sample, variant)
            if (prediction := _read_entry(path, sample)) is None:
                score_pixels = detector == "default" and degradation is None
                prediction = predict(
                    self.engine, sample, detector=detector, degradation=degradation, score_pixels=score_pixels
                )
                _write_entry(path, prediction)
            predictions.append(prediction)
        return predictions

    def _get_path(self, sample: Sample, variant: str) -> Path:
        digest = hashlib.sha256(f"{variant} {sample.masks is None}".encode())
        for code, path in (("", sample.path), *sorted((sample.masks or {}).items())):
            digest.update(code.encode() + path.read_bytes())
        return self.cache_directory / self.engine.model / f"{digest.hexdigest()[:32]}.zip"


def _write_entry(path: Path, prediction: Prediction) -> None:
    analysis, matches = prediction.analysis, prediction.matches
    record = {
        "analysis": analysis.to_record(),
        "seconds": prediction.seconds,
        "matches": matches
        and [matches.hits.tolist(), [boxes.tolist() for boxes in matches.truths], matches.field_diameter],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("record.json", json.dumps(record))
        archive.writestr("candidates.npz", analysis.candidates.to_bytes())
        archive.writestr("lesions.npz", analysis.lesions.to_bytes())
        if prediction.pixel_histograms is not None:
            sparse.save_npz(buffer := io.BytesIO(), prediction.pixel_histograms)
            archive.writestr("pixels.npz", buffer.getvalue())
        archive.writestr("complete", b"")  # an interrupted write still closes a valid archive


def _read_entry(path: Path, sample: Sample) -> Prediction | None:
    """Return None if the entry is missing or incomplete."""
    members: dict[str, bytes] = {}
    with suppress(FileNotFoundError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if "complete" not in members:
        return None
    record, matches = json.loads(members["record.json"]), None
    candidates, lesions = (Candidates.from_bytes(members[f"{n}.npz"]) for n in ("candidates", "lesions"))
    if record["matches"]:
        hits, truths, diameter = record["matches"]
        boxes = tuple(np.array(kind_boxes, int).reshape(-1, 4) for kind_boxes in truths)
        matches = MatchedCandidates(candidates, np.array(hits, int), boxes, diameter)
    histograms = sparse.load_npz(io.BytesIO(members["pixels.npz"])) if "pixels.npz" in members else None
    analysis = Analysis.from_record(record["analysis"], candidates, lesions)
    return Prediction(sample, analysis, record["seconds"], matches, histograms)
