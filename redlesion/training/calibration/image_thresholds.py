"""Choose the image network's operating point. Each threshold allows a set rate of false alarms."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from redlesion.evaluation.diagnoses import Finding
from redlesion.evaluation.samples import Sample
from redlesion.image_model.gate import ImageThresholds
from redlesion.training.image_training import get_finding_labels
from redlesion.training.predictions import ImagePrediction

_UNCLEARABLE_RATE = 0.045  # of ordinary photographs, in the worst source
_OTHER_DISEASE_RATE = 0.08  # of healthy eyes, in the worst source
_OTHER_DISEASE_RATE_WHEN_POOR = 0.02  # of degraded photographs of healthy eyes
_EMERGENCY_RATE = 0.005  # of eyes that are no emergency, other diseases included
_MIN_SOURCE_SIZE = 50  # smaller sources are pooled


def choose_image_thresholds(predictions: Sequence[ImagePrediction]) -> ImageThresholds:
    def find_threshold(
        output: str, rate: float, is_negative: Callable[[Sample], bool], degraded: bool = False
    ) -> float:
        negatives = [p for p in predictions if p.is_degraded == degraded and is_negative(p.sample)]
        return _find_worst_source_quantile(negatives, output, 1 - rate)

    def is_ordinary(sample: Sample) -> bool:
        return sample.grade is not None and Finding.POOR not in sample.findings

    other_disease = find_threshold("other_disease", _OTHER_DISEASE_RATE, lambda sample: sample.healthy)
    when_poor = find_threshold(
        "other_disease", _OTHER_DISEASE_RATE_WHEN_POOR, lambda s: s.healthy, degraded=True
    )
    return ImageThresholds(
        unclearable=find_threshold("poor", _UNCLEARABLE_RATE, is_ordinary),
        other_disease=other_disease,
        other_disease_when_poor=max(other_disease, when_poor),
        emergency=find_threshold(
            "emergency", _EMERGENCY_RATE, lambda sample: get_finding_labels(sample)[1] == 0
        ),
        laser_scars=0.0,
    )


def _find_worst_source_quantile(
    predictions: Sequence[ImagePrediction], output: str, quantile: float
) -> float:
    by_source = defaultdict(list)
    for prediction in predictions:
        by_source[prediction.sample.source].append(getattr(prediction.image, output))
    groups = [values for values in by_source.values() if len(values) >= _MIN_SOURCE_SIZE]
    groups.append([value for values in by_source.values() for value in values])
    return round(max(float(np.quantile(values, quantile)) for values in groups), 2)
