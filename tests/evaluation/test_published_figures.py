"""The shipped figures describe the shipped models, cover every source, and match the documentation."""

from redlesion.evaluation import tables
from redlesion.evaluation.figures import Figures
from redlesion.grading.tradeoffs import Tradeoffs
from redlesion.inference.cards import get_model_name
from redlesion.paths import MODELS, ROOT
from redlesion.training.data.titles import SOURCE_TITLES


def test_figures_and_tradeoffs_cover_every_source():
    figures = Figures.read(MODELS, get_model_name())
    assert set(figures.sources) == set(SOURCE_TITLES), "run `redlesion evaluate --publish`"
    assert set(figures.get_by_source("sensitivity")) <= set(Tradeoffs.load_shipped().sources)


def test_accuracy_page_has_the_tables_that_the_model_page_opens_on():
    figures = Figures.read(MODELS, get_model_name())
    text = (ROOT / "docs/accuracy.md").read_text("utf-8")
    for layout in (tables.REFERRAL_BY_PHOTOGRAPH, tables.REFERRAL_BY_PATIENT, tables.MISSED_RETINOPATHY):
        assert tables.build_table(figures, layout).to_markdown() in text
