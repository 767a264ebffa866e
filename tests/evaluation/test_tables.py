from redlesion.domain.lesions import Settings
from redlesion.evaluation import tables
from redlesion.evaluation.figures import Figures, SourceSummary
from redlesion.evaluation.sections import score_source
from redlesion.metrics.intervals import estimate_proportion
from tests.evaluation.predictions import create_prediction


def create_figures():
    sources = {
        "good": [create_prediction(grade, grade, source="good", patient=str(grade)) for grade in (0, 2, 3)],
        "bad": [create_prediction(2, 0, source="bad")],
    }
    sections = {s.title: s.estimates for group in sources.values() for s in score_source(group, Settings())}
    sections["stress test"] = {"cleared": estimate_proportion([True, False])}
    return Figures(
        "model", sections, {name: SourceSummary(name.title(), len(g), 0) for name, g in sources.items()}
    )


def test_tables_list_every_source_and_every_other_section():
    figures = create_figures()
    assert [row[:3] for row in tables.build_table(figures, tables.REFERRAL_BY_PHOTOGRAPH).rows] == [
        ("Good", "2 of 2, 100% (16–100%)", "1 of 1, 100% (2–100%)"),
        ("Bad", "0 of 1, 0% (0–98%)", "–"),
    ]
    assert [row[0] for row in tables.build_table(figures, tables.REFERRAL_BY_PATIENT).rows] == ["Good"]
    assert "### stress test" in tables.format_markdown(figures)


def test_figures_round_trip_for_their_own_model_only(tmp_path):
    figures = create_figures()
    figures.write(tmp_path)
    assert Figures.read(tmp_path, "model") == figures
    assert Figures.read(tmp_path, "retrained") == Figures("retrained")
