"""`figures.json`: every estimate of one evaluation. The Model page and the accuracy tables read it."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from redlesion.metrics.intervals import MetricEstimate, estimate_proportion

FIGURES_NAME = "figures.json"

Estimates = dict[str, MetricEstimate]
"""By metric name."""

BY_EYE, BY_PATIENT, UNSEEN_CAMERAS = "by eye", "by patient", "cameras that no model has seen"
"""A source's additional sections are titled "SOURCE, " and one of these."""

POOLED = "all sources"


@dataclass(frozen=True)
class SourceSummary:
    """`title` is shown to users. `unseen_camera_count` photographs are from cameras never trained on."""

    title: str
    photograph_count: int
    unseen_camera_count: int


@dataclass(frozen=True)
class Figures:
    """`sections` are keyed by title. Each of `sources` has a section under its own name."""

    model: str
    sections: Mapping[str, Estimates] = field(default_factory=dict)
    sources: Mapping[str, SourceSummary] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: Path, model: str) -> "Figures":
        """Read `figures.json` in `directory`. The result is empty unless the file describes `model`."""
        path = directory / FIGURES_NAME
        if not path.exists() or (record := json.loads(path.read_bytes()))["model"] != model:
            return cls(model)
        sections = {
            title: {name: _parse_estimate(values) for name, values in estimates.items()}
            for title, estimates in record["figures"].items()
        }
        return cls(model, sections, {name: SourceSummary(**s) for name, s in record["sources"].items()})

    def write(self, directory: Path) -> None:
        record = {
            "model": self.model,
            "sources": {name: asdict(summary) for name, summary in self.sources.items()},
            "figures": {
                title: {name: _serialize_estimate(estimate) for name, estimate in estimates.items()}
                for title, estimates in self.sections.items()
            },
        }
        (directory / FIGURES_NAME).write_text(json.dumps(record, indent=1) + "\n", "utf-8")

    def merge(self, newer: "Figures") -> "Figures":
        """Return the union with `newer`, whose sections replace those of the same title."""
        return Figures(self.model, {**self.sections, **newer.sections}, {**self.sources, **newer.sources})

    def get_by_source(self, metric: str) -> Estimates:
        """Return `metric` by photograph for every source that has it."""
        return {name: self.sections[name][metric] for name in self.sources if metric in self.sections[name]}


def estimate_proportions(flags: Mapping[str, Iterable[object]]) -> Estimates:
    """Estimate the fraction of true flags under each name, and omit the names that have no flags."""
    estimates = {name: estimate_proportion(values) for name, values in flags.items()}
    return {name: estimate for name, estimate in estimates.items() if estimate.n}


def _serialize_estimate(estimate: MetricEstimate) -> dict[str, float | None]:
    values = {key: value for key, value in asdict(estimate).items() if value is not None}
    return {key: value if math.isfinite(value) else None for key, value in values.items()}


def _parse_estimate(values: Mapping) -> MetricEstimate:
    value, low, high = (math.nan if values[key] is None else values[key] for key in ("value", "low", "high"))
    return MetricEstimate(value, low, high, values["n"], values.get("count"))
