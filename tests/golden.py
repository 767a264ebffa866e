"""Golden outputs of the analysis pipeline on simulated photographs.

`python -m tests.golden` regenerates `golden.json`. It refuses to record different outputs under the same
model name: increment `PIPELINE_VERSION` first.

int8 kernels differ between CPUs, so end-to-end outputs are compared with tolerances. Grading is
deterministic, so it is also replayed on each recorded scene with fixed lesions and compared exactly.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye
from redlesion.domain.lesions import KINDS, Candidates
from redlesion.engine import Engine
from redlesion.imaging import simulate

GOLDEN_PATH = Path(__file__).with_suffix(".json")

TOLERANCES = {  # absolute, relative
    "landmarks": (8, 0),
    "probabilities": (0.08, 0),
    "score_sums": (1, 0.05),
    "replayed_probabilities": (2e-4, 0),
}
"""Outputs that are not listed must be equal."""


def create_photographs():
    moderate = simulate.simulate_grade(2, seed=1)
    small = cv2.resize(moderate.pixels, (800, 800), interpolation=cv2.INTER_AREA)
    return {
        "healthy": simulate.photograph(eye=Eye.RIGHT),
        "severe": simulate.simulate_grade(3),
        "moderate, small and dim": replace(moderate, pixels=(small * 0.7).astype(np.uint8)),
    }


def create_lesion_sets():
    """Return seeded lesion sets that range from one faint mark to many confident ones."""
    lesions, generator = Candidates.from_lesions(simulate.simulate_grade(3).lesions), np.random.default_rng(0)
    lesions = replace(lesions, scores=generator.uniform(0.3, 0.99, len(lesions)))
    return [lesions[generator.permutation(len(lesions))[:count]] for count in (0, 1, 2, 4, 8, 30, 240)]


def compute_outputs(engine, analysis, record):
    """Summarise `analysis`, and replay grading on the scene of the stored `record`."""
    line = analysis.to_json("")
    scene = Analysis.from_record(record, Candidates.from_lesions(), Candidates.from_lesions()).scene
    replayed = [engine.grader.assess(lesions, scene) for lesions in create_lesion_sets()]
    outputs = {
        **{key: line[key] for key in ("status", "eye", "refer")},
        "landmarks": [*line["disc"].values(), *line["fovea"].values()],
        "probabilities": line["grade_probabilities"] or [],
        "score_sums": [round(analysis.lesions.filter_by_kind(kind).scores.sum(), 2) for kind in KINDS],
        "replayed_verdicts": [(each.grade, each.macular_risk, each.reasons) for each in replayed],
        "replayed_probabilities": [value for each in replayed for value in each.probabilities or ()],
    }
    return json.loads(json.dumps(outputs))


def find_differences(engine, analyses, cases):
    """Return a message for each output of `analyses` that differs from the golden `cases`."""
    return [
        f"{name}: {key} is {actual}, expected {case['outputs'][key]}"
        for name, case in cases.items()
        for key, actual in compute_outputs(engine, analyses[name], case["record"]).items()
        if not _is_close(key, actual, case["outputs"][key])
    ]


def analyse_photographs(engine):
    return {name: engine.analyse(photograph.jpeg()) for name, photograph in create_photographs().items()}


def read_golden():
    return json.loads(GOLDEN_PATH.read_text("utf-8"))


def _is_close(key, actual, expected):
    if key not in TOLERANCES:
        return actual == expected
    absolute, relative = TOLERANCES[key]
    return len(actual) == len(expected) and np.allclose(actual, expected, relative, absolute)


def main():
    engine, golden = Engine("cpu"), read_golden()
    analyses = analyse_photographs(engine)
    if golden["model"] == engine.model and (found := find_differences(engine, analyses, golden["cases"])):
        sys.exit(
            "\n".join(["Results changed under the same model name. Increment PIPELINE_VERSION.", *found])
        )
    records = {name: json.loads(json.dumps(analysis.to_record())) for name, analysis in analyses.items()}
    cases = {
        name: {"record": record, "outputs": compute_outputs(engine, analyses[name], record)}
        for name, record in records.items()
    }
    GOLDEN_PATH.write_text(json.dumps({"model": engine.model, "cases": cases}, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
