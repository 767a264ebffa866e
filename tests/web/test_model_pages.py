"""The Model and Trade-offs pages show every source of a published evaluation, including the worst."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from redlesion.domain.lesions import KINDS, Settings
from redlesion.evaluation.figures import Figures, SourceSummary
from redlesion.evaluation.sections import score_source
from redlesion.grading.tradeoffs import Tradeoffs, get_tradeoffs_path
from redlesion.inference.cards import get_model_name
from redlesion.paths import MODELS
from tests.evaluation.predictions import create_prediction
from tests.web import driver
from tests.web.driver import get_table_rows, select_option

GRADES = {  # (label, machine's grade)
    "good": [(2, 2), (3, 3), (0, 0), (1, 1)],
    "bad": [(2, 2), (2, 0), (3, 0), (2, 0), (0, 2), (0, 0), (1, 0)],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serves the shipped weights with a synthetic evaluation of two sources."""
    directory = tmp_path_factory.mktemp("published")
    models = shutil.copytree(MODELS, directory / "models", ignore=shutil.ignore_patterns("*.npz"))
    by_source = {
        name: [create_prediction(*pair, source=name) for pair in pairs] for name, pairs in GRADES.items()
    }
    Figures(
        get_model_name(),
        {s.title: s.estimates for group in by_source.values() for s in score_source(group, Settings())},
        {name: SourceSummary(f"{name.title()} camera", len(group), 0) for name, group in by_source.items()},
    ).write(models)

    shipped, predictions = Tradeoffs.load_shipped(), [*by_source["good"], *by_source["bad"]]
    grid_shape = (*shipped.points.shape[:2], 1)
    replace(
        shipped,
        grades=np.array([p.sample.grade for p in predictions]),
        sources=np.array([p.sample.source for p in predictions]),
        referred=np.tile([p.is_referred for p in predictions], grid_shape),
        graded_mild=np.tile([p.analysis.grade == 1 for p in predictions], grid_shape),
    ).save(get_tradeoffs_path(models))
    for detector, source, count in (("default", "good", 4), ("two-stream", "good", 4), ("default", "bad", 7)):
        replace(shipped, title=f"{count} test photographs").save(get_tradeoffs_path(models, detector, source))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REDLESION_MODELS", str(models))
        with driver.Server(directory / "home") as running:
            yield running


def test_model_page_opens_on_every_source_and_names_the_worst(server, page):
    page.goto(f"{server.url}/model")
    expect(page.get_by_text("runs from 25% (Bad camera) to 100% (Good camera)")).to_be_visible()
    expect(get_table_rows(page, "Referral, by photograph")).to_contain_text(["2 of 2, 100%", "1 of 4, 25%"])
    expect(get_table_rows(page, "Retinopathy that was missed").last).to_contain_text("2 of 3, 67%")
    expect(page.get_by_role("heading", name="What it learned from")).to_be_visible()

    page.get_by_role("tab", name="All figures").click()
    expect(get_table_rows(page, "Grades")).to_have_count(2)
    page.get_by_role("tab", name="Model cards").click()
    select_option(page, "Card", "forest")
    expect(page).to_have_url(f"{server.url}/model?tab=model-cards&card=forest")
    page.reload()
    expect(page.get_by_role("combobox", name="Card")).to_have_value("forest")


def test_tradeoffs_list_the_worst_source_first_and_count_missed_mild_disease(server, page):
    page.goto(f"{server.url}/tradeoffs")
    rows = get_table_rows(page, "Referral in each test set")
    expect(rows).to_contain_text(["Bad camera", "Good camera"])
    expect(page.get_by_text("sensitivity is lowest on Bad camera: 1 of 4")).to_be_visible()
    expect(rows.first).to_contain_text("1 of 4, 25%")
    expect(page.get_by_text("Machine found nothing", exact=True)).to_be_visible()
    missed = page.get_by_test_id("stTable")
    expect(missed.get_by_role("columnheader").nth(1)).to_contain_text("Mild")
    expect(missed.get_by_role("cell").nth(1)).to_contain_text("1 of 2, 50%")


def test_detectors_are_compared_only_on_the_same_photographs(server, page):
    page.goto(f"{server.url}/tradeoffs")
    page.get_by_role("combobox", name="Curves").click()
    expect(page.get_by_role("option", name="Detectors on")).to_have_text(
        [f"Detectors on {kind.label}s: Good camera" for kind in KINDS]
    )
    page.get_by_role("option", name="Detectors on haemorrhages").click()
    expect(page.locator(".js-plotly-plot").first.locator(".legendtext")).to_have_text(
        ["default", "two-stream"]
    )
    expect(page.get_by_text("Every curve is from the same 4 test photographs of Good camera")).to_be_visible()
