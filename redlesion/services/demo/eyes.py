"""The demo's simulated photographs. Analysis is slow, so patients share a small set."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.rules import MACULA_AT_RISK, is_referable
from redlesion.domain.verdicts import Verdict
from redlesion.imaging import simulate
from redlesion.services.demo.samples import DemoPhotograph, analyse_files


@dataclass(frozen=True)
class Appearance:
    """A retina's pigmentation as RGB gains, and the camera's field diameter and frame width in pixels."""

    seed: int
    pigment: tuple[float, float, float]
    field: int
    width: int
    blur: float = 0.0


@dataclass(frozen=True)
class Scenario:
    """One person's eyes at one visit. A grade of None simulates a cataract.

    `subtle` draws the fewest lesions that give the grade; `dust` adds dust on the lens.
    """

    appearance: Appearance
    right: Grade | None
    left: Grade | None
    exposure: float = 1.0
    subtle: bool = False
    dust: bool = False

    def get_grade(self, eye: Eye) -> Grade | None:
        return self.right if eye is Eye.RIGHT else self.left


_ORANGE = Appearance(1, (1.0, 1.0, 1.0), 1411, 1411)
_PALE = Appearance(2, (1.08, 1.22, 1.3), 1200, 1600)
_DARK = Appearance(3, (0.72, 0.74, 0.8), 1300, 1500)
_RED = Appearance(4, (0.98, 0.84, 0.7), 1000, 1330, blur=0.8)
_OLIVE = Appearance(5, (0.88, 0.98, 0.95), 1100, 1100, blur=0.5)
NONE, MILD, MODERATE, SEVERE, PROLIFERATIVE = Grade

BORDERLINE = "pale, faint"
"""The scenario whose right eye's lesions are faded until the model in use calls it borderline."""

_MAX_BISECTIONS = 6

SCENARIOS = {
    "orange, healthy": Scenario(_ORANGE, NONE, NONE),
    "orange, mild": Scenario(_ORANGE, MILD, NONE),
    "orange, moderate": Scenario(_ORANGE, MODERATE, MILD),
    "orange, severe": Scenario(_ORANGE, SEVERE, MODERATE),
    "pale, healthy": Scenario(_PALE, NONE, NONE),
    "pale, mild": Scenario(_PALE, MILD, MILD),
    "dark, healthy": Scenario(_DARK, NONE, NONE),
    "dark, moderate": Scenario(_DARK, MILD, MODERATE),
    "dark, proliferative": Scenario(_DARK, SEVERE, PROLIFERATIVE),
    "red, healthy": Scenario(_RED, NONE, NONE),
    "red, dim": Scenario(_RED, MILD, MODERATE, exposure=0.55, subtle=True),
    "olive, healthy": Scenario(_OLIVE, NONE, NONE),
    "olive, dusty": Scenario(_OLIVE, NONE, NONE, dust=True),
    "olive, cataract": Scenario(_OLIVE, NONE, None),
    BORDERLINE: Scenario(_PALE, MODERATE, NONE),
}


_MACULAR_RISKS = {
    NONE: 0,
    MILD: 0,
    MODERATE: 1,
    SEVERE: MACULA_AT_RISK,
    PROLIFERATIVE: MACULA_AT_RISK,
    None: None,
}


def analyse_scenarios(report_progress: Callable[[float], None]) -> dict[str, list[DemoPhotograph]]:
    """Render and analyse both eyes of every scenario. Returns them by scenario name."""
    requested = list(itertools.product(SCENARIOS, (Eye.RIGHT, Eye.LEFT)))
    photographs: dict[str, list[DemoPhotograph]] = {name: [] for name in SCENARIOS}
    analysed_files = analyse_files(
        itertools.starmap(render_photograph, requested), len(requested), report_progress
    )
    for (name, eye), (data, analysis) in zip(requested, analysed_files, strict=True):
        grade = SCENARIOS[name].get_grade(eye)
        truth = Verdict.from_findings(grade, 0 if SCENARIOS[name].subtle else _MACULAR_RISKS[grade])
        photographs[name].append(DemoPhotograph(f"simulated-{eye}.jpg", data, analysis, eye, truth))
    photographs[BORDERLINE][0] = _fade_until_borderline(photographs[BORDERLINE][0])
    return photographs


def _fade_until_borderline(photograph: DemoPhotograph) -> DemoPhotograph:
    """Bisect the lesions' opacity towards the referral threshold. Returns the last photograph tried."""
    low, high = 0.0, 1.0
    for _ in range(_MAX_BISECTIONS):
        opacity = (low + high) / 2
        [(data, analysis)] = analyse_files(
            [render_photograph(BORDERLINE, Eye.RIGHT, opacity)], 1, lambda _: None
        )
        if analysis.assessment and analysis.assessment.borderline:
            break
        low, high = (low, opacity) if is_referable(analysis.grade or NONE) else (opacity, high)
    return replace(photograph, data=data, analysis=analysis)


def render_photograph(name: str, eye: Eye, lesion_opacity: float = 1.0) -> bytes:
    """Render one eye of the scenario `name` as a JPEG with a SIMULATED watermark."""
    scenario, visit = SCENARIOS[name], list(SCENARIOS).index(name)
    appearance, grade = scenario.appearance, scenario.get_grade(eye)
    if grade is None:
        picture = simulate.photograph(appearance.seed, eye=eye, visit=visit, cataract=True)
    elif scenario.subtle:
        haemorrhage_count = int(is_referable(grade))
        picture = simulate.photograph(
            appearance.seed, eye=eye, visit=visit, microaneurysms=2, haemorrhages=haemorrhage_count
        )
    else:
        picture = simulate.simulate_grade(
            grade, appearance.seed, eye=eye, visit=visit, new_vessels=grade is PROLIFERATIVE
        )
    pixels = picture.pixels
    if lesion_opacity < 1:
        healthy = simulate.photograph(appearance.seed, eye=eye, visit=visit).pixels
        pixels = cv2.addWeighted(pixels, lesion_opacity, healthy, 1 - lesion_opacity, 0)
    pixels = cv2.resize(pixels, (appearance.field, appearance.field), interpolation=cv2.INTER_AREA)
    pixels = cv2.transform(pixels, np.diag(appearance.pigment) * scenario.exposure)
    if scenario.dust:
        pixels = _add_dust(pixels)
    if appearance.blur:
        pixels = cv2.GaussianBlur(pixels, (0, 0), appearance.blur)
    margin = (appearance.width - appearance.field) // 2
    pixels = cv2.copyMakeBorder(pixels, 0, 0, margin, margin, cv2.BORDER_CONSTANT)
    cv2.putText(
        pixels, "SIMULATED", (14, 38), cv2.FONT_HERSHEY_SIMPLEX, appearance.field / 1300, (200, 200, 200), 2
    )
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def _add_dust(pixels: np.ndarray) -> np.ndarray:
    """Add brown specks at fixed image coordinates."""
    attenuation = np.zeros(pixels.shape[:2], np.float32)
    for x, y, radius in np.random.default_rng(0).uniform(
        (0.25, 0.2, 0.003), (0.75, 0.8, 0.008), (7, 3)
    ) * len(pixels):
        cv2.circle(attenuation, (round(x), round(y)), round(radius), 1, cv2.FILLED)
    return (pixels * (1 - cv2.GaussianBlur(attenuation, (0, 0), 1.5)[..., None] * (0.2, 0.38, 0.35))).astype(
        np.uint8
    )


def make_unique_copy(jpeg: bytes, number: int) -> bytes:
    """Return the same image with a unique digest, by inserting a comment after the JFIF header."""
    comment, offset = f"Simulated photograph {number}".encode(), 4 + int.from_bytes(jpeg[4:6])
    return b"".join([jpeg[:offset], b"\xff\xfe", (len(comment) + 2).to_bytes(2), comment, jpeg[offset:]])
