"""One typed configuration for each model, and the recipes that combine them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from redlesion.domain.grades import Grade
from redlesion.evaluation.diagnoses import LIKE_EXUDATES, OTHER_DISEASE, Finding, is_vein_occlusion
from redlesion.evaluation.samples import Sample
from redlesion.training.trainer import OptimizationConfig

LOW_RESOLUTION_SOURCES = ("odir",)
"""Sources too small to show every lesion. Their "normal" eyes are not negatives for lesions."""

_CONTROL_SOURCES = ("hrf", "jsiec")  # so many have other diseases that the camera could pass for one

_SELECTORS: dict[str, Callable[[Sample], bool]] = {
    "masked": lambda s: s.masks is not None,
    "healthy": lambda s: s.healthy and s.masks is None and s.source not in LOW_RESOLUTION_SOURCES,
    "diseased": lambda s: bool(s.grade) and s.masks is None and s.source not in LOW_RESOLUTION_SOURCES,
    "small healthy": lambda s: s.healthy and s.source in LOW_RESOLUTION_SOURCES,
    "small diseased": lambda s: bool(s.grade) and s.source in LOW_RESOLUTION_SOURCES,
    "exudate-like": lambda s: not s.grade and bool(s.findings & (LIKE_EXUDATES | {Finding.ARTEFACT})),
    "landmarks": lambda s: s.disc is not None,
    "known side": lambda s: s.eye is not None and s.source not in LOW_RESOLUTION_SOURCES,
    "no retinopathy": lambda s: s.healthy,
    "control": lambda s: s.healthy and s.source in _CONTROL_SOURCES,
    "retinopathy": lambda s: bool(s.grade),
    "severe": lambda s: s.grade == Grade.SEVERE,
    "proliferative": lambda s: s.grade == Grade.PROLIFERATIVE,
    "other disease": lambda s: bool(s.findings & OTHER_DISEASE),
    "vein occlusion": lambda s: any(map(is_vein_occlusion, s.diagnoses)),  # resembles severe retinopathy
    "emergency": lambda s: Finding.EMERGENCY in s.findings,
    "laser": lambda s: Finding.LASER in s.findings,
    "poor": lambda s: Finding.POOR in s.findings,
    "minor": lambda s: bool(s.findings & {Finding.MINOR, Finding.DRUSEN, Finding.ARTEFACT}),
}


@dataclass(frozen=True)
class SamplingConfig:
    """Which photographs fill the batches.

    Attributes:
        fractions: The fraction of the draws for each named stratum of `_SELECTORS`.
        source_exponent: Within a stratum, a source is drawn in proportion to its size to this power.
    """

    fractions: dict[str, float]
    source_exponent: float = 0.5

    def select(self, samples: Iterable[Sample]) -> list[Sample]:
        """Return the samples that are in some stratum."""
        return [sample for sample in samples if any(_SELECTORS[name](sample) for name in self.fractions)]

    def draw(self, samples: Sequence[Sample], count: int) -> list[Sample]:
        """Return up to `count` different samples, drawn by their weights with a fixed seed."""
        weights = self.compute_weights(samples)
        count = min(count, int(np.count_nonzero(weights)))
        indices = np.random.default_rng(0).choice(
            len(samples), count, replace=False, p=weights / weights.sum()
        )
        return [samples[index] for index in indices]

    def compute_weights(self, samples: Sequence[Sample]) -> np.ndarray:
        """Return each sample's probability of being drawn; 0 if it is in no stratum."""
        weights = np.zeros(len(samples))
        for name, fraction in self.fractions.items():
            rows = [index for index, sample in enumerate(samples) if _SELECTORS[name](sample)]
            sizes = Counter(samples[index].source for index in rows)
            relative = np.array(
                [sizes[samples[index].source] ** (self.source_exponent - 1) for index in rows]
            )
            weights[rows] += fraction * relative / relative.sum()
        return weights


@dataclass(frozen=True)
class LesionConfig:
    """A lesion network.

    Attributes:
        encoder: "light", a pretrained timm model's name, or None to start from the network in use.
        crop_size: The side of the crops in pixels, or None for whole fields, which the grade head needs.
        paste_probability: How often real lesions are pasted into an image.
        mine_hard_negatives: Whether to crop eyes without masks where the network in use marks them.
            All such eyes in `sampling` must be free of lesions.
        freeze_normalisation: Whether batch normalisation keeps its statistics, as a warm start can.
        initial_weight_fraction: The starting weights' fraction of the result. Such an average forgets less.
    """

    optimization: OptimizationConfig
    sampling: SamplingConfig
    encoder: str | None = None
    crop_size: int | None = None
    grade_loss_weight: float = 0.3
    peak_loss_weight: float = 4.0
    paste_probability: float = 0.1
    mine_hard_negatives: bool = False
    freeze_normalisation: bool = False
    initial_weight_fraction: float = 0


@dataclass(frozen=True)
class CompressionConfig:
    """A factorised copy of the lesion network, which learns from crops of `photograph_count` photographs.

    Attributes:
        max_multiplications: For a whole square working frame. A network within it is not compressed.
    """

    optimization: OptimizationConfig
    sampling: SamplingConfig
    max_multiplications: float
    photograph_count: int = 1600
    crop_size: int = 192


@dataclass(frozen=True)
class GradeHeadConfig:
    """The lesion network's grade heads, trained on the cached features of `photograph_count` photographs.

    Each photograph of full size is cached as it is, and flipped with a mild fault. Healthy, severe and
    proliferative eyes are also cached with a strong fault.

    Attributes:
        optimization, dropout: For the head that grades each cell.
        pooled_head_penalty: The L2 penalty of the linear head on pooled features.
    """

    optimization: OptimizationConfig
    sampling: SamplingConfig
    photograph_count: int
    dropout: float = 0.1
    pooled_head_penalty: float = 100


@dataclass(frozen=True)
class ImageConfig:
    """The image network or the landmark network.

    Attributes:
        warm_start: Whether to start from the network in use, in place of the pretrained backbone.
        frozen_block_count: If not 0, these blocks run once on each of `cached_copy_count` augmented pictures,
            and only the other blocks and the heads train.
        simulated_view_count: How many pictures of other kinds of view are simulated.
        simulated_view_fraction: Their fraction of the draws.
        shift_probability: How often the field is shifted far, as in a disc-centred photograph.
        degradation_probability: How often a fault of light or focus is simulated.
        atrophy_probability: How often a large patch of atrophy is simulated. It may cover a landmark.
    """

    optimization: OptimizationConfig
    sampling: SamplingConfig
    warm_start: bool = False
    frozen_block_count: int = 0
    cached_copy_count: int = 0
    drop_path_rate: float = 0.1
    simulated_view_count: int = 5000
    simulated_view_fraction: float = 0.14
    shift_probability: float = 0.12
    degradation_probability: float = 0.16
    atrophy_probability: float = 0.025


@dataclass(frozen=True)
class ForestConfig:
    """The forests, and what their thresholds aim at.

    Attributes:
        source_exponent: A source's eyes of one class weigh in total as their count to this power.
        miss_cost: How many points of specificity a point of sensitivity is worth.
        max_false_mild_rate: The fraction of each source's healthy patients that may be graded mild.
        false_through_rate: The fraction of poor photographs of healthy eyes that may be referred as diseased.
        borderline_fraction: The fraction of photographs to be called borderline.
        severe_threshold: Below 0.5, since grading a severe eye moderate delays its referral.
    """

    tree_count: int = 200
    min_samples_leaf: int = 4
    max_features: float = 0.35
    fold_count: int = 5
    source_exponent: float = 0.3
    target_sensitivity: float = 0.96
    target_specificity: float = 0.87
    miss_cost: float = 1.5
    max_false_mild_rate: float = 0.1
    false_through_rate: float = 0.05
    borderline_fraction: float = 0.2
    severe_threshold: float = 0.44


Config = TypeVar("Config", LesionConfig, CompressionConfig, GradeHeadConfig, ImageConfig)

FOREST = ForestConfig()

LESION_TEACHER = LesionConfig(
    OptimizationConfig(steps=4000, batch_size=24, learning_rate=4e-4),
    SamplingConfig({"masked": 0.8, "healthy": 0.16, "exudate-like": 0.04}, source_exponent=0.55),
    encoder="convnext_tiny.fb_in22k",
    crop_size=512,
    grade_loss_weight=0,
    peak_loss_weight=2.0,
)

LESION_NETWORK = LesionConfig(
    OptimizationConfig(steps=8000, batch_size=12, learning_rate=3e-3, optimizer="muon"),
    SamplingConfig(
        {
            "masked": 0.38,
            "healthy": 0.21,
            "diseased": 0.24,
            "small healthy": 0.06,
            "small diseased": 0.08,
            "exudate-like": 0.03,
        }
    ),
    encoder="light",
)

LANDMARK_NETWORK = ImageConfig(
    OptimizationConfig(steps=600, batch_size=16, learning_rate=2e-4, ema_decay=0.99, validation_count=1),
    SamplingConfig({"landmarks": 0.5, "known side": 0.5}),
    warm_start=True,
    shift_probability=0.4,
    atrophy_probability=0,
)

IMAGE_NETWORK = ImageConfig(
    OptimizationConfig(steps=2500, batch_size=192, learning_rate=3e-4, layer_decay=0.8),
    SamplingConfig(
        {
            "no retinopathy": 0.24,
            "control": 0.03,
            "retinopathy": 0.21,
            "severe": 0.06,
            "proliferative": 0.09,
            "other disease": 0.21,
            "vein occlusion": 0.025,
            "emergency": 0.025,
            "laser": 0.015,
            "poor": 0.065,
            "minor": 0.03,
        },
        source_exponent=0.6,
    ),
)

CPU_LESION_NETWORK = LesionConfig(
    OptimizationConfig(steps=2400, batch_size=10, learning_rate=2e-4, ema_decay=0.995, validation_count=1),
    SamplingConfig({"masked": 0.64, "healthy": 0.31, "exudate-like": 0.05}, source_exponent=0.55),
    crop_size=192,
    grade_loss_weight=0,
    peak_loss_weight=4.0,
    paste_probability=0.2,
    mine_hard_negatives=True,
    freeze_normalisation=True,
    initial_weight_fraction=0.5,
)

COMPRESSION = CompressionConfig(
    OptimizationConfig(1100, 10, 1e-4, weight_decay=0, ema_decay=0.995, validation_count=11),
    SamplingConfig(
        {
            "masked": 0.42,
            "healthy": 0.2,
            "diseased": 0.24,
            "small healthy": 0.04,
            "small diseased": 0.05,
            "other disease": 0.05,
        },
        source_exponent=0.6,
    ),
    max_multiplications=31e9,
)

GRADE_HEADS = GradeHeadConfig(
    OptimizationConfig(steps=2400, batch_size=16, learning_rate=4e-3, ema_decay=0.995, validation_count=1),
    SamplingConfig(
        {
            "healthy": 0.34,
            "diseased": 0.37,
            "masked": 0.08,
            "small healthy": 0.08,
            "small diseased": 0.1,
            "exudate-like": 0.03,
        },
        source_exponent=0.7,
    ),
    photograph_count=2700,
)

CPU_IMAGE_NETWORK = replace(
    IMAGE_NETWORK,
    optimization=OptimizationConfig(1000, 16, 5e-5, layer_decay=0.8, ema_decay=0.99, validation_count=1),
    warm_start=True,
    frozen_block_count=4,
    cached_copy_count=11520,
    drop_path_rate=0,
    simulated_view_fraction=0.12,
)


@dataclass(frozen=True)
class Recipe:
    """Every network's configuration.

    Attributes:
        lesion_teacher: Labels the photographs that have no masks. Needed if `lesion_network` draws any.
    """

    lesion_network: LesionConfig
    image_network: ImageConfig
    lesion_teacher: LesionConfig | None = None
    grade_heads: GradeHeadConfig = GRADE_HEADS
    compression: CompressionConfig = COMPRESSION
    landmark_network: ImageConfig = LANDMARK_NETWORK
    excluded_sources: tuple[str, ...] = ()

    def with_steps(self, steps: int | None) -> "Recipe":
        """Return a copy in which the lesion network trains for `steps`, and the others in proportion."""
        factor = steps / self.lesion_network.optimization.steps if steps else 1
        configs = {name: config for name, config in vars(self).items() if hasattr(config, "optimization")}
        return replace(self, **{name: scale_steps(config, factor) for name, config in configs.items()})


def scale_steps(config: Config, factor: float) -> Config:
    steps = max(1, round(config.optimization.steps * factor))
    return replace(config, optimization=replace(config.optimization, steps=steps))


_GPU_RECIPE = Recipe(LESION_NETWORK, IMAGE_NETWORK, LESION_TEACHER)

RECIPES = {
    "cpu": Recipe(CPU_LESION_NETWORK, CPU_IMAGE_NETWORK),
    "gpu": _GPU_RECIPE,
    "without-ddr": replace(_GPU_RECIPE, excluded_sources=("ddr", "ddr-lesions")),
}
"""The first continues from the networks in use. The others inherit only the landmark network."""

TUNING = replace(
    CPU_LESION_NETWORK,
    optimization=OptimizationConfig(steps=300, batch_size=4, learning_rate=1e-4, ema_decay=0.98),
    sampling=SamplingConfig({"masked": 0.75, "healthy": 0.25}),
    crop_size=256,
    peak_loss_weight=2.0,
    paste_probability=0.1,
    mine_hard_negatives=False,
    freeze_normalisation=False,
    initial_weight_fraction=0,
)
"""For tuning the lesion network to a clinic's own masks."""
