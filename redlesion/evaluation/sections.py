"""Group predictions into the sections of a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from redlesion.domain.lesions import Settings
from redlesion.evaluation import grade_scoring, image_scoring, lesion_scoring
from redlesion.evaluation.figures import BY_EYE, BY_PATIENT, POOLED, UNSEEN_CAMERAS, Estimates
from redlesion.evaluation.predictions import Prediction
from redlesion.metrics.intervals import bootstrap_metric


@dataclass(frozen=True)
class Section:
    """A table of the report. Its plots are drawn from `predictions`."""

    title: str
    estimates: Estimates
    predictions: Sequence[Prediction] = ()

    def __str__(self) -> str:
        return "\n".join([self.title, *(f"  {name:54} {value}" for name, value in self.estimates.items())])


def score_source(predictions: Sequence[Prediction], settings: Settings) -> Iterator[Section]:
    """Yield every metric that one source's labels allow: by photograph, then by eye and by patient."""
    source, matches = predictions[0].sample.source, [p.matches for p in predictions if p.matches]
    estimates = (
        lesion_scoring.score_pixels(predictions)
        | lesion_scoring.score_lesions(matches, settings)
        | lesion_scoring.score_calibration(matches, settings)
        | _score_decisions(predictions)
        | _score_duration(predictions)
    )
    yield Section(source, estimates, predictions)
    unseen = [p for p in predictions if p.sample.unseen_camera]
    subsets = {
        BY_EYE: grade_scoring.score_eyes(predictions),
        BY_PATIENT: grade_scoring.score_patients(predictions),
        UNSEEN_CAMERAS: _score_decisions(unseen) if len(unseen) < len(predictions) else {},
    }
    yield from (Section(f"{source}, {name}", subset) for name, subset in subsets.items() if subset)


def score_pooled(predictions: Sequence[Prediction]) -> Section:
    """Score the photographs of all sources together, each with the same weight."""
    return Section(POOLED, _score_decisions(predictions))


def score_detector(detector: str, predictions: Sequence[Prediction], settings: Settings) -> Section:
    """Score a published detector on one source's photographs with masks."""
    estimates = lesion_scoring.score_lesions([p.matches for p in predictions if p.matches], settings)
    title = f"{predictions[0].sample.source}, {detector}"
    return Section(title, estimates | _score_duration(predictions), predictions)


def _score_decisions(predictions: Sequence[Prediction]) -> Estimates:
    return (
        grade_scoring.score_photographs(predictions)
        | grade_scoring.score_borderline(predictions)
        | image_scoring.score_findings(predictions)
        | image_scoring.score_landmarks(predictions)
    )


def _score_duration(predictions: Sequence[Prediction]) -> Estimates:
    durations = [prediction.seconds for prediction in predictions]
    return {"seconds a photograph": bootstrap_metric(grade_scoring.compute_median, durations)}
