"""Write an evaluation into a model directory, where the Model and Trade-offs pages read it."""

from collections.abc import Mapping, Sequence

from redlesion.engine import Engine
from redlesion.evaluation.figures import Figures
from redlesion.evaluation.grade_scoring import filter_labelled
from redlesion.evaluation.predictions import Prediction
from redlesion.evaluation.tradeoff_tables import compute_tradeoffs
from redlesion.grading.tradeoffs import get_tradeoffs_path


def publish_figures(engine: Engine, figures: Figures) -> None:
    """Add `figures` to those already published for the same model."""
    Figures.read(engine.model_directory, engine.model).merge(figures).write(engine.model_directory)


def publish_tradeoffs(engine: Engine, detector: str, by_source: Mapping[str, Sequence[Prediction]]) -> None:
    """Write a lesion table for each source with masks and, for the default detector, the pooled tables."""
    for source, predictions in by_source.items():
        if count := sum(prediction.matches is not None for prediction in predictions):
            tables = compute_tradeoffs(f"{count:,} test photographs", predictions, engine.settings)
            tables.save(get_tradeoffs_path(engine.model_directory, detector, source))
    if detector == "default":
        pooled = [prediction for predictions in by_source.values() for prediction in predictions]
        title = (
            f"Test photographs of every source: {sum(p.matches is not None for p in pooled):,} with "
            f"lesion masks and {len(filter_labelled(pooled)):,} with grades"
        )
        tables = compute_tradeoffs(title, pooled, engine.settings, engine.grader)
        tables.save(get_tradeoffs_path(engine.model_directory))
