from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from redlesion.detectors.default.network import LesionNetwork
from redlesion.inference.networks import Runner, get_fast_dtype, to_input_tensor

CPU = torch.device("cpu")


def test_fused_and_batched_inference_matches_the_original_network():
    torch.manual_seed(0)
    network = LesionNetwork("resnet18")
    network(torch.randn(2, 3, 64, 64))  # gives the normalisation something to fold
    network.eval()
    images = [
        np.random.default_rng(i).integers(0, 256, (64, 64 + 32 * (i % 2), 3), np.uint8) for i in range(12)
    ]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(Runner(network, CPU, torch.float32, batch=4), images))
    for image, (logits, *_) in zip(images, outputs, strict=True):
        expected = network(to_input_tensor(image[None], CPU, torch.float32))[0][0]
        np.testing.assert_allclose(logits, expected.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("has", "dtype"), [({"avx2": True}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)]
)
def test_bfloat16_is_used_only_with_native_support(monkeypatch, has, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: has)
    assert get_fast_dtype(CPU) is dtype
