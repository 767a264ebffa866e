"""Our whole analysis against the open peer's network alone, and a GPU's results against the CPU's."""

import copy
import importlib.util
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch

from redlesion.domain.analysis import Analysis
from redlesion.domain.lesions import Candidates
from redlesion.engine import Engine
from redlesion.imaging import simulate
from redlesion.inference.networks import get_fast_dtype

_INSTRUCTION_SETS = ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8")
_PHOTOGRAPHS_PER_WORKER = 12
_MAX_PROBABILITY_DIFFERENCE = 0.1
_MIN_MARK_AGREEMENT = 0.9


def simulate_large_jpeg() -> bytes:
    """Return a simulated diseased eye, laid out as a 4288 × 2848 camera frames it."""
    pixels = cv2.resize(simulate.simulate_grade(3).pixels, (3420, 3420), interpolation=cv2.INTER_CUBIC)[
        286:-286
    ]
    framed = cv2.copyMakeBorder(pixels, 0, 0, 434, 434, cv2.BORDER_CONSTANT)
    return cv2.imencode(".jpg", framed[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def run_benchmark(photographs: Sequence[bytes], rounds: int, device: str | None = None) -> Iterator[str]:
    """Yield the report's lines as they are measured.

    Raises:
        ValueError: A photograph is rejected, `device` cannot be used, or its results differ from the CPU's.
    """
    engine = Engine(device)
    if device not in (None, engine.device):
        raise ValueError(f"the device {device} cannot be used")
    analyses = list(engine.analyse_many(photographs))
    if reason := next((analysis.reason for analysis in analyses if analysis.scene is None), None):
        raise ValueError(f"a photograph was rejected, so its time would mean nothing: {reason}")
    yield f"{_describe_hardware(engine.device)}, torch {torch.__version__}, {engine.model}"
    if engine.device != "cpu":
        yield compare_analyses(list(Engine("cpu").analyse_many(photographs)), analyses)
    yield from _measure_latency(engine, photographs, rounds)
    batch = [photographs[i % len(photographs)] for i in range(_PHOTOGRAPHS_PER_WORKER * engine.workers)]
    rate = len(batch) / min(_measure_seconds(lambda: list(engine.analyse_many(batch))) for _ in range(2))
    yield f"{f'ours, {engine.workers} at a time':24} {rate:6.1f} photographs a second"


def compare_analyses(expected: Sequence[Analysis], actual: Sequence[Analysis]) -> str:
    """Describe how well two runs agree on the same photographs. Raises `ValueError` if they do not."""
    pairs = list(zip(expected, actual, strict=True))
    difference = max(abs(_get_referral_probability(a) - _get_referral_probability(b)) for a, b in pairs)
    is_found = [_find_matches(a.counted, b.lesions) for pair in pairs for a, b in (pair, pair[::-1])]
    agreement = np.concatenate([*is_found, [True]]).mean()
    summary = (
        f"the same referral for {sum(a.refer == b.refer for a, b in pairs)} of {len(pairs)} photographs, "
        f"referral probabilities within {difference:.3f}, {agreement:.1%} of counted marks"
    )
    if difference > _MAX_PROBABILITY_DIFFERENCE or agreement < _MIN_MARK_AGREEMENT:
        raise ValueError(f"the results differ from the CPU's: {summary}")
    return f"agrees with the CPU: {summary}"


def _get_referral_probability(analysis: Analysis) -> float:
    probabilities = analysis.assessment and analysis.assessment.probabilities
    return sum(probabilities[2:]) if probabilities else 1.0


def _find_matches(marks: Candidates, others: Candidates) -> np.ndarray:
    """Return which of `marks` have their point in a box of `others`."""
    points = marks.points[:, None]
    is_inside = np.all((points >= others.boxes[:, :2]) & (points <= others.boxes[:, 2:]), axis=2)
    return np.any(is_inside, axis=1)


def _describe_hardware(device: str) -> str:
    capabilities = torch.cpu.get_capabilities()
    instruction_sets = " ".join(name for name in _INSTRUCTION_SETS if capabilities.get(name))
    cpu = f"{cv2.getNumberOfCPUs()} cores of {capabilities.get('cpu_name', 'a CPU')} ({instruction_sets})"
    return cpu if device == "cpu" else f"{torch.cuda.get_device_name(device)} with {cpu}"


def _measure_latency(engine: Engine, photographs: Sequence[bytes], rounds: int) -> Iterator[str]:
    """The contenders alternate, so that a busy moment slows them all alike. The first round is a warm-up."""
    peers = _build_peers(torch.device(engine.device))
    times: dict[str, list[float]] = {name: [] for name in (*peers, "ours")}
    for _ in range(rounds + 1):
        for name, peer in peers.items():
            times[name].append(_measure_seconds(peer))
        times["ours"].append(median(_measure_seconds(partial(engine.analyse, data)) for data in photographs))
    seconds = {name: median(values[1:]) for name, values in times.items()}
    yield from (f"{name:24} {seconds[name]:6.3f} s" for name in peers)
    ratios = ", ".join(f"{seconds[peer] / seconds['ours']:.1f}× {peer}" for peer in peers)
    ratios = ratios or "to time the peer too, pip install segmentation-models-pytorch"
    yield f"{'ours':24} {seconds['ours']:6.3f} s   {ratios}"


def _build_peers(device: torch.device) -> dict[str, Callable[[], object]]:
    """A U-Net on SE-ResNeXt-50 with five classes, on 1024 × 1024. Its weights do not affect its time.

    The tuned peer has channels last and, where the hardware has it, half precision.
    """
    if not importlib.util.find_spec("segmentation_models_pytorch"):
        return {}
    import segmentation_models_pytorch

    shipped = segmentation_models_pytorch.Unet("se_resnext50_32x4d", encoder_weights=None, classes=5)
    shipped, image = shipped.eval().to(device), torch.randn(1, 3, 1024, 1024, device=device)
    options: dict[str, Any] = {"dtype": get_fast_dtype(device), "memory_format": torch.channels_last}
    tuned, tuned_image = copy.deepcopy(shipped).to(**options), image.to(**options)
    return {"peer as shipped": lambda: shipped(image).cpu(), "peer tuned": lambda: tuned(tuned_image).cpu()}


def _measure_seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    with torch.inference_mode():
        function()
    return time.perf_counter() - started
