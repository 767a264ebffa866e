from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.golden import analyse_photographs, find_differences, read_golden


@pytest.fixture(scope="module")
def analyses(engine):
    return analyse_photographs(engine)


def test_golden_outputs_were_recorded_with_the_current_model(engine):
    assert read_golden()["model"] == engine.model, "regenerate them with `python -m tests.golden`"


def test_results_do_not_change_under_one_model_name(engine, analyses):
    differences = find_differences(engine, analyses, read_golden()["cases"])
    assert not differences, "increment PIPELINE_VERSION, then run `python -m tests.golden`"


def test_a_small_change_to_grading_is_detected(engine, analyses):
    def assess_with_scaled_scores(lesions, scene):
        return engine.grader.assess(replace(lesions, scores=lesions.scores * 0.95), scene)

    modified = SimpleNamespace(grader=SimpleNamespace(assess=assess_with_scaled_scores))
    assert find_differences(modified, analyses, read_golden()["cases"])
