"""PyTorch's networks as int8 graphs for ONNX Runtime.

Weights keep 7 bits, as ONNX Runtime advises for processors without VNNI. There, two products of a byte
and a weight are summed in 16 bits, which 8-bit weights can overflow and 7-bit ones cannot.
"""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from onnxscript import optimizer
from torch import Tensor, nn

from redlesion.detectors.default.network import LesionNetwork
from redlesion.evaluation.samples import Sample
from redlesion.image_model.outputs import SIDE
from redlesion.inference.networks import INPUT_STEP, INPUT_ZERO, scale_levels, to_input_tensor
from redlesion.training.data.prepared import read_copy
from redlesion.training.graph_rewrites import INPUT_NAME, rewrite_stem_for_bytes, rewrite_upsampling_as_copies

_QUANTISATION_IMAGE_COUNT = 12
_CPU = torch.device("cpu")
_LOGIT_RANGE = (-8.0, 8.0)  # beyond it, a probability is practically 0 or 1


def load_quantisation_images(samples: Sequence[Sample], work_directory: Path) -> list[np.ndarray]:
    """Return the middles of some equalised fields with lesions, for `export_convolutional_network`."""
    masked = [sample for sample in samples if sample.masks]
    chosen = masked[:: len(masked) // _QUANTISATION_IMAGE_COUNT + 1]
    return [read_copy(sample, work_directory).fundus.equalised[256:896, 128:1152] for sample in chosen]


def export_convolutional_network(network: nn.Module, images: Sequence[np.ndarray]) -> bytes:
    """Return the int8 graph, which takes one uint8 image with channels last.

    Each layer's range is the widest that it reaches on `images`, `(rows, columns, 3)` uint8 network inputs,
    since lesions are rare peaks. The grade heads' last layers stay in float32.
    """
    inputs = [to_input_tensor(image[None], _CPU, torch.float32).contiguous().numpy() for image in images]
    sides = {2: 32 * torch.export.Dim("rows"), 3: 32 * torch.export.Dim("columns")}
    model = _trace_network(network, torch.from_numpy(inputs[0]), sides)
    producers = {name: node for node in model.graph.node for name in node.output}
    overrides = {
        INPUT_NAME: [
            {"scale": np.array(INPUT_STEP, np.float32), "zero_point": np.array(INPUT_ZERO, np.uint8)}
        ]
    }
    float_nodes = []
    if isinstance(network, LesionNetwork):
        lesion_output, grade_output, _ = (producers[output.name] for output in model.graph.output)
        low, high = np.array(_LOGIT_RANGE, np.float32)
        overrides[lesion_output.input[0]] = [{"rmin": low, "rmax": high}]
        float_nodes = [grade_output.name, producers[grade_output.input[0]].name]
    with tempfile.TemporaryDirectory() as directory:
        quantization.quantize_static(
            model,
            path := Path(directory, "int8.onnx"),
            _CalibrationReader(inputs),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize", "Transpose"],
            nodes_to_exclude=float_nodes,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": overrides},
        )
        model = onnx.load(path)
    rewrite_stem_for_bytes(model.graph)
    rewrite_upsampling_as_copies(model.graph)
    return model.SerializeToString()


def export_image_network(network: nn.Module) -> bytes:
    """Return the int8 graph, which takes one uint8 thumbnail with channels last.

    A transformer's activation ranges vary too much to fix, so they are computed at run time.
    """
    model = _trace_network(_ByteInput(network), torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8))
    with tempfile.TemporaryDirectory() as directory:
        quantization.quantize_dynamic(
            model,
            path := Path(directory, "int8.onnx"),
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
        )
        return path.read_bytes()


class _ByteInput(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network(scale_levels(images.permute(0, 3, 1, 2).float()))


def _trace_network(network: nn.Module, example: Tensor, sides: dict | None = None) -> onnx.ModelProto:
    network = copy.deepcopy(network).cpu().eval()
    program = torch.onnx.export(
        network, (example,), input_names=[INPUT_NAME], dynamic_shapes=(sides,), verbose=False
    )
    assert program
    # A weight that is used twice is left to be transposed in use, and would then not be quantised.
    optimizer.optimize_ir(program.model, should_fold=lambda node: node.op_type == "Transpose" or None)
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with this computer's paths
        del node.metadata_props[:]
    return model


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, inputs: Sequence[np.ndarray]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({INPUT_NAME: each} for each in self._inputs), None)
