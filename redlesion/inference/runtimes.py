"""Inference runtimes: int8 through ONNX Runtime on a CPU, and PyTorch on CUDA.

PyTorch takes seconds to import, so it is imported only if it is to be used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import onnxruntime

from redlesion.inference.cards import Card
from redlesion.inference.devices import get_thread_count
from redlesion.inference.errors import DeviceError

if TYPE_CHECKING:
    from torch import nn

Network = Callable[[np.ndarray], list[np.ndarray]]
"""A `(rows, columns, 3)` uint8 image to each output, as float32 without the batch axis. Thread-safe."""

_MIN_CORRELATION = 0.93  # of each output on CUDA and in int8; the transformer reaches 0.97 in float32


@dataclass(frozen=True)
class Runtime:
    """With `exact`, the networks run in float32 through PyTorch, as a reference for int8 and float16."""

    device: str = "cpu"
    exact: bool = False

    def load(self, card: Card, directory: Path, build: "Callable[[], nn.Module]", side: int = 192) -> Network:
        """`build` constructs the network without its weights. `side` is an input size that it takes."""
        if self.device == "cpu" and not self.exact:
            return load_int8_network(card, directory)
        import torch

        from redlesion.inference.networks import Runner, from_arrays

        network, dtype = (
            from_arrays(build(), card.load_weights(directory)),
            torch.float32 if self.exact else None,
        )
        try:
            runner = _wrap_with_checks(
                card.name, Runner(network, torch.device(self.device), dtype), RuntimeError
            )
        except (RuntimeError, AssertionError) as error:  # the second, from a PyTorch built without CUDA
            raise DeviceError(
                f"{self.device} cannot load the {card.name} ({_summarise_error(error)})"
            ) from error
        if self.device != "cpu" and not check_agreement(runner, load_int8_network(card, directory), side):
            raise DeviceError(f"the {card.name}'s outputs on {self.device} differ from those on the CPU")
        return runner


def load_int8_network(card: Card, directory: Path) -> Network:
    return create_int8_session(card.name, card.load_graph(directory))


def create_int8_session(name: str, graph: bytes) -> Network:
    onnxruntime.disable_telemetry_events()  # Windows ETW; the package's __init__ disables the rest
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # a pattern per input size doubles memory use
    # The networks of one analysis run concurrently, and a spinning thread starves the others.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name

    def run(image: np.ndarray) -> list[np.ndarray]:
        return [output[0] for output in session.run(None, {input_name: image[None]})]

    return _wrap_with_checks(name, run, Exception)  # ONNX Runtime's errors have no common base class


def check_agreement(network: Network, quantised: Network, side: int) -> bool:
    """Return whether both networks' outputs correlate, and so do the changes that some spots cause in them.

    The outputs alone can correlate through parts that do not depend on the image, such as masked corners.
    Only the changes in maps are compared: those in a vector of a few logits are mostly quantisation noise.
    """
    random = np.random.default_rng(0)
    plain = random.normal(128, 3, (side, side, 3))
    spotted = plain.copy()
    for x, y, radius in random.integers((8, 8, 2), (side - 8, side // 2, 9), (40, 3)).tolist():
        cv2.circle(spotted, (x, y), radius, (116, 83, 118) if radius % 3 else (150, 190, 140), cv2.FILLED)

    def compute_output_pairs(pixels: np.ndarray) -> list[np.ndarray]:
        image = cv2.GaussianBlur(pixels, (0, 0), 1).astype(np.uint8)
        # The quantised outputs saturate, so the others are clipped to their range.
        outputs = zip(network(image), quantised(image), strict=True)
        return [np.stack([a.clip(b.min(), b.max()), b]) for a, b in outputs]

    pairs = compute_output_pairs(spotted)
    baselines = zip(pairs, compute_output_pairs(plain), strict=True)
    changes = [pair - baseline for pair, baseline in baselines if pair[0].ndim > 1]
    with np.errstate(invalid="ignore"):  # a constant output has NaN correlation
        return all(np.corrcoef(pair.reshape(2, -1))[0, 1] > _MIN_CORRELATION for pair in pairs + changes)


def _wrap_with_checks(name: str, network: Network, error_type: type[Exception]) -> Network:
    """Raise `DeviceError` on a failure or non-finite output: NaN would detect nothing and clear every eye."""

    def run(image: np.ndarray) -> list[np.ndarray]:
        try:
            outputs = network(image)
        except error_type as error:
            raise DeviceError(
                f"this computer failed to run the {name} ({_summarise_error(error)})"
            ) from error
        if not all(np.isfinite(output.sum()) for output in outputs):
            raise DeviceError(f"the {name} produced non-finite outputs")
        return outputs

    return run


def _summarise_error(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
