"""Synthetic predictions, for metrics that can be checked by hand."""

from dataclasses import replace
from itertools import count
from pathlib import Path

from redlesion.domain.grades import Grade
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.samples import Sample, Split
from tests.filler import create_analysis

_counter = count()


def create_prediction(label, grade, *, source="clinic", borderline=False, result=(), **labels):
    """`grade` is the machine's, None for ungradable. `result` holds options of `create_analysis`."""
    analysis = create_analysis(None if grade is None else Grade(grade), None, **dict(result))
    probability = None if grade is None else grade / 4
    assessment = replace(analysis.assessment, borderline=borderline, referral_probability=probability)
    sample = Sample(Path(f"{next(_counter)}.jpg"), source, Split.TEST, label, **labels)
    return Prediction(sample, replace(analysis, assessment=assessment))


def get_counts(estimates, *names):
    return [(estimates[name].count, estimates[name].n) for name in names]
