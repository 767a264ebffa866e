"""One evaluation: predict, score, and write the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from redlesion.evaluation.camera_fitting import score_camera_fitting
from redlesion.evaluation.figures import Figures, SourceSummary
from redlesion.evaluation.predictions import CachedPredictor, Prediction
from redlesion.evaluation.publishing import publish_figures, publish_tradeoffs
from redlesion.evaluation.report import write_html, write_predictions
from redlesion.evaluation.samples import Sample
from redlesion.evaluation.sections import Section, score_detector, score_pooled, score_source
from redlesion.evaluation.tables import format_markdown


@dataclass
class EvaluationRun:
    """Collects sections, and passes each to `on_section` as soon as it is scored.

    Attributes:
        source_titles: The names that users see. A source without one is shown under its own name.
        predictions: By detector, then by source.
    """

    predictor: CachedPredictor
    on_section: Callable[[Section], object] = print
    source_titles: Mapping[str, str] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    predictions: dict[str, dict[str, list[Prediction]]] = field(default_factory=dict)

    def add_sections(self, *sections: Section) -> None:
        for section in sections:
            self.sections.append(section)
            self.on_section(section)

    def score_default_detector(self, samples: Sequence[Sample], *, fit_cameras: bool = False) -> None:
        """Score the whole engine on each source, and on all together if there are several."""
        engine, by_source = self.predictor.engine, self.predictions.setdefault("default", {})
        for source, source_samples in _group_by_source(samples).items():
            by_source[source] = self.predictor.predict_all(source_samples)
            self.add_sections(*score_source(by_source[source], engine.settings))
            if fit_cameras:
                self.add_sections(*score_camera_fitting(by_source[source], engine.grader))
        if len(by_source) > 1:
            self.add_sections(score_pooled(self._list_default_predictions()))

    def score_published_detector(self, detector: str, samples: Sequence[Sample]) -> None:
        """Score `detector` on the samples with masks. Raises `ValueError` if there are none."""
        masked = [sample for sample in samples if sample.masks is not None]
        if not masked:
            raise ValueError(f"{detector} is scored on lesion masks, and these photographs have none")
        by_source = self.predictions.setdefault(detector, {})
        for source, source_samples in _group_by_source(masked).items():
            by_source[source] = self.predictor.predict_all(source_samples, detector)
            self.add_sections(score_detector(detector, by_source[source], self.predictor.engine.settings))

    def build_figures(self) -> Figures:
        sources = {
            source: SourceSummary(
                self.source_titles.get(source, source),
                len(predictions),
                sum(prediction.sample.unseen_camera for prediction in predictions),
            )
            for source, predictions in self.predictions.get("default", {}).items()
        }
        return Figures(self.predictor.engine.model, {s.title: s.estimates for s in self.sections}, sources)

    def write_report(self, data_directory: Path, output_directory: Path) -> None:
        """Write `figures.json`, `tables.md`, `report.html` and the default detector's `predictions.csv`."""
        engine, figures = self.predictor.engine, self.build_figures()
        figures.write(output_directory)
        (output_directory / "tables.md").write_text(format_markdown(figures), "utf-8")
        write_html(self.sections, engine.settings, engine.model, output_directory / "report.html")
        if predictions := self._list_default_predictions():
            write_predictions(predictions, data_directory, output_directory / "predictions.csv")

    def publish(self) -> None:
        """Write the figures and the trade-off tables into the engine's model directory."""
        publish_figures(self.predictor.engine, self.build_figures())
        for detector, by_source in self.predictions.items():
            publish_tradeoffs(self.predictor.engine, detector, by_source)

    def _list_default_predictions(self) -> list[Prediction]:
        return [p for predictions in self.predictions.get("default", {}).values() for p in predictions]


def _group_by_source(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.source, []).append(sample)
    return groups
