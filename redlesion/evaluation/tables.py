"""The accuracy tables of the Model page and of docs/accuracy.md.

`python -m redlesion.evaluation.tables` prints those of the models in use as Markdown.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from redlesion.domain.lesions import KINDS
from redlesion.evaluation.figures import BY_EYE, BY_PATIENT, POOLED, UNSEEN_CAMERAS, Figures
from redlesion.inference.cards import get_model_name
from redlesion.metrics.intervals import MetricEstimate
from redlesion.metrics.proportions import Proportion
from redlesion.paths import MODELS


@dataclass(frozen=True)
class TableLayout:
    """A table with a row per source.

    Attributes:
        columns: The metric under each heading.
        subset: Selects each source's section "SOURCE, subset" in place of its main section.
    """

    title: str
    columns: Mapping[str, str]
    subset: str = ""


@dataclass(frozen=True)
class AccuracyTable:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]

    def to_markdown(self) -> str:
        lines = (f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows))
        return "\n".join([f"### {self.title}", "", *lines])


_REFERRAL_COLUMNS = {"Sensitivity": "sensitivity", "Specificity": "specificity"}
_GROUP_COLUMNS = _REFERRAL_COLUMNS | {
    "Mild disease found": "mild found",
    "Healthy, graded none": "healthy graded none",
    "Graded": "graded",
}

REFERRAL_BY_PHOTOGRAPH = TableLayout("Referral, by photograph", _REFERRAL_COLUMNS | {"Graded": "graded"})
REFERRAL_BY_PATIENT = TableLayout("Referral, by patient", _GROUP_COLUMNS, BY_PATIENT)
MISSED_RETINOPATHY = TableLayout(
    "Retinopathy that was missed",
    {name.capitalize(): f"missed, {name}" for name in ("mild", "moderate", "severe", "proliferative")},
)
MISSED_OTHER_DISEASE = TableLayout(
    "Other findings that were missed",
    {
        "Other disease, not referred": "other disease, not referred",
        "Detachment or artery occlusion, not referred": "detachments and artery occlusions, not referred",
        "Poor photographs, cleared": "poor photographs cleared",
    },
)
LAYOUTS = (
    REFERRAL_BY_PHOTOGRAPH,
    TableLayout("Referral, by eye", _GROUP_COLUMNS, BY_EYE),
    REFERRAL_BY_PATIENT,
    TableLayout(
        "Referral for retinopathy alone",
        {name: f"{metric}, for retinopathy" for name, metric in _REFERRAL_COLUMNS.items()}
        | {
            "AUC": "referable AUC",
            "AUC before the clinical rules": "referable AUC, before the clinical rules",
        },
    ),
    TableLayout(
        "Grades",
        {
            "Quadratic kappa": "quadratic kappa",
            "Accuracy": "accuracy",
            "Healthy, graded none": "healthy eyes graded none",
            "Mild, graded mild": "mild recall",
        },
    ),
    MISSED_RETINOPATHY,
    MISSED_OTHER_DISEASE,
    TableLayout(
        "Borderline decisions",
        {
            "Borderline photographs": "borderline",
            "Wrong referral decisions that are borderline": "wrong referral decisions that are borderline",
            "The same, for retinopathy alone": "wrong retinopathy referrals that are borderline",
        },
    ),
    TableLayout(
        "Other disease",
        {
            "Other disease, flagged": "other disease, flagged as such",
            "Healthy, flagged": "healthy eyes flagged as other disease",
            "Laser scars recognised": "laser scars recognised",
            "Only laser scars, flagged": "only laser scars, flagged as other disease",
        },
    ),
    TableLayout(
        "Emergency priority",
        {
            "Detachments and artery occlusions": "detachments and artery occlusions given emergency",
            "With preretinal haemorrhages": "all emergencies given emergency",
            "Healthy and mild eyes": "healthy and mild eyes given emergency",
        },
    ),
    TableLayout(
        "Gradability",
        {
            "Good photographs, graded": "good photographs graded",
            "Poor photographs, graded": "poor photographs given a grade",
        },
    ),
    TableLayout(
        "Cameras that no model has seen, within a source",
        _REFERRAL_COLUMNS
        | {"Graded": "graded", "Other disease, not referred": "other disease, not referred"},
        UNSEEN_CAMERAS,
    ),
    TableLayout(
        "Pixels: AUPR",
        {kind.label.capitalize(): f"AUPR, {kind.code}" for kind in KINDS} | {"Mean": "AUPR, mean"},
    ),
    TableLayout("Lesions: CPM", {kind.label.capitalize(): f"CPM, {kind.code}" for kind in KINDS}),
    TableLayout(
        "Landmarks",
        {
            "Median disc error, in disc diameters": "disc error, median",
            "Median fovea error": "fovea error, median",
            "Fovea over a disc diameter wrong": "fovea over a disc diameter wrong, with no doubt shown",
            "Side right": "eye right",
            "Side wrong": "eye wrong, with no doubt shown",
            "Macular risk right": "macular risk right",
        },
    ),
)


def format_estimate(estimate: MetricEstimate | None) -> str:
    """Show a proportion with its counts. A metric that the labels do not allow is a dash."""
    if estimate is None or not estimate.n:
        return "–"
    return str(estimate if estimate.count is None else Proportion(estimate.count, estimate.n))


def build_table(figures: Figures, layout: TableLayout) -> AccuracyTable:
    """Build a row for every source that has any of the layout's metrics, then the pooled row."""
    rows = []
    titles = {source: summary.title for source, summary in figures.sources.items()}
    for source, title in (titles | {POOLED: "All photographs together"}).items():
        section = figures.sections.get(f"{source}, {layout.subset}" if layout.subset else source, {})
        estimates = [section.get(metric) for metric in layout.columns.values()]
        if any(estimates):
            rows.append((title, *map(format_estimate, estimates)))
    return AccuracyTable(layout.title, ("Test set", *layout.columns), rows)


def format_markdown(figures: Figures) -> str:
    """Return the tables of `LAYOUTS`, then a table for each section that they do not cover."""
    tables = [build_table(figures, layout) for layout in LAYOUTS]
    covered = {POOLED, *figures.sources} | {
        f"{s}, {layout.subset}" for s in figures.sources for layout in LAYOUTS
    }
    tables += [
        AccuracyTable(
            title, ("Measure", "Result"), [(name, format_estimate(e)) for name, e in section.items()]
        )
        for title, section in figures.sections.items()
        if title not in covered
    ]
    return "\n\n".join(table.to_markdown() for table in tables if table.rows) + "\n"


if __name__ == "__main__":
    print(format_markdown(Figures.read(MODELS, get_model_name())), end="")
