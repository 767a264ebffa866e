"""Shared PyTorch parts: a ResNet-18 backbone, a light decoder and a thread-safe runner."""

import copy
import itertools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from redlesion.inference.devices import resolve_device

ModuleType = TypeVar("ModuleType", bound=nn.Module)

INPUT_ZERO, INPUT_STEP = 128, 1 / 32

_MIN_INT8_SIZE = 100_000  # elements
_SCALE_SUFFIX = ".scale"


def get_default_device() -> torch.device:
    return torch.device(resolve_device())


def get_fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.float16
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32


def create_conv_bn(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class BasicBlock(nn.Module):
    """ResNet's basic block. Importing torchvision for it would add a second to every start."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = create_conv_bn(inputs, outputs, stride=stride)
        self.second = create_conv_bn(outputs, outputs)
        self.skip = nn.Identity() if stride == 1 else create_conv_bn(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


class Backbone(nn.Module):
    """ResNet-18's stem and its first stages. Returns the features at strides 2, 4, 8 and so on."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.widths = [64, 64, 128, 256, 512][: stages + 1]
        self.stem = create_conv_bn(3, 64, 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs))
            for inputs, outputs in itertools.pairwise(self.widths)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [self.stem(x).relu_()]
        x = functional.max_pool2d(features[0], 3, 2, 1)
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features


class Decoder(nn.Module):
    """Adds each level to the doubled level below it. `inputs` and `widths` run coarse to fine."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            create_conv_bn(a, b, 1) for a, b in itertools.pairwise([inputs[0], *widths])
        )
        self.lateral = nn.ModuleList(create_conv_bn(a, b, 1) for a, b in zip(inputs[1:], widths, strict=True))
        self.mix = nn.ModuleList(create_conv_bn(width, width) for width in widths)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        x = features[-1]
        for level, (narrow, lateral, mix) in enumerate(zip(self.narrow, self.lateral, self.mix, strict=True)):
            x = functional.interpolate(narrow(x), scale_factor=2.0)
            x = mix(lateral(features[-2 - level]).add_(x).relu_()).relu_()
        return x


def scale_levels(levels: Tensor) -> Tensor:
    """Convert floating-point grey levels, 0 to 255, to a network's input."""
    return (levels - INPUT_ZERO).mul_(INPUT_STEP)


def restore_levels(inputs: Tensor) -> Tensor:
    """The inverse of `scale_levels`."""
    return inputs / INPUT_STEP + INPUT_ZERO


def to_input_tensor(images: np.ndarray, device: torch.device, dtype: torch.dtype) -> Tensor:
    """`(n, rows, columns, 3)` grey levels as a channels-last batch centred on zero."""
    return scale_levels(torch.from_numpy(images).to(device).permute(0, 3, 1, 2).to(dtype))


class Runner:
    """A frozen copy of a network, with normalisation folded in, that any thread may call.

    One pass runs at a time. On a GPU, images of one size that arrive meanwhile are batched.
    """

    def __init__(
        self,
        network: nn.Module,
        device: torch.device,
        dtype: torch.dtype | None = None,
        batch: int | None = None,
    ) -> None:
        self.device, self.dtype = device, dtype or get_fast_dtype(device)
        self._batch = batch or (8 if device.type == "cuda" else 1)
        network = copy.deepcopy(network).eval()
        for module in network.modules():
            if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
                module[0], module[1] = fuse_conv_bn_eval(module[0], module[1]), nn.Identity()  # type: ignore[type-var, arg-type]
        self._network = network.to(device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()
        self._pending: list[_Request] = []

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Each output for one `(rows, columns, 3)` image, as float32 without the batch axis."""
        request = _Request(image)
        self._pending.append(request)
        with self._lock, torch.inference_mode():
            self._pending.remove(request)
            if not request.outputs:
                others = [r for r in list(self._pending) if not r.outputs and r.image.shape == image.shape]
                batch = [request, *others][: self._batch]
                images = to_input_tensor(np.stack([r.image for r in batch]), self.device, self.dtype)
                outputs = [output.cpu() for output in self._network(images)]
                for row, each in enumerate(batch):
                    each.outputs = [output[row] for output in outputs]
        return [output.float().numpy() for output in request.outputs]


@dataclass(eq=False)
class _Request:
    image: np.ndarray
    outputs: Sequence[Tensor] = ()


def to_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    """Return the state dict as compact arrays.

    Large matrices become int8 with a scale for each row, other kernels float16, and vectors stay exact.
    """
    arrays: dict[str, Tensor] = {}
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 2 and tensor.numel() > _MIN_INT8_SIZE:
            scale = tensor.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
            arrays |= {name: (tensor / scale).round().to(torch.int8), name + _SCALE_SUFFIX: scale}
        else:
            arrays[name] = tensor.half() if tensor.ndim > 1 else tensor
    return {name: tensor.cpu().numpy() for name, tensor in arrays.items()}


def from_arrays(network: ModuleType, arrays: Mapping[str, np.ndarray]) -> ModuleType:
    """Load what `to_arrays` returned into `network`, and put it in evaluation mode."""
    names = (name for name in arrays if not name.endswith(_SCALE_SUFFIX))
    network.load_state_dict(
        {name: torch.tensor(arrays[name] * arrays.get(name + _SCALE_SUFFIX, 1)) for name in names}
    )
    return network.eval()
