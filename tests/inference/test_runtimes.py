import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from redlesion import Engine
from redlesion.detectors import default
from redlesion.image_model import inspector
from redlesion.imaging import simulate
from redlesion.inference import devices
from redlesion.inference.errors import DeviceError
from redlesion.inference.networks import Runner
from redlesion.inference.runtimes import Runtime, check_agreement
from redlesion.paths import MODELS


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.onnx")), ids=lambda path: path.stem)
def test_weights_cannot_saturate_the_16_bit_sums_of_avx2(path):
    arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    largest = max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


def test_analysis_disables_telemetry_and_does_not_import_pytorch():
    code = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import redlesion
from redlesion.imaging import simulate
print(redlesion.Engine("cpu").analyse(simulate.simulate_grade(3).jpeg()).refer, "torch" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env={**os.environ, "ORT_DISABLE_TELEMETRY": "0"},
    )
    assert run.stdout.split() == ["1", "True", "False"], run.stderr


@pytest.mark.parametrize(
    ("load", "side"),
    [
        (default.load_network, 192),
        (lambda *arguments: inspector.load_networks(*arguments)[0], 280),
        (lambda *arguments: inspector.load_networks(*arguments)[1], 192),
    ],
    ids=["lesion", "image", "landmarks"],
)
def test_startup_check_accepts_only_an_equivalent_network(load, side):
    quantised, exact = load(MODELS, Runtime()), load(MODELS, Runtime(exact=True))
    assert check_agreement(exact, quantised, side)
    assert not check_agreement(lambda image: [output * 0 for output in exact(image)], quantised, side)
    assert not check_agreement(lambda image: exact(image[::-1].copy()), quantised, side)


@pytest.mark.parametrize("broken", ["nan", "out of memory"])
def test_network_failure_raises_instead_of_clearing_an_eye(monkeypatch, broken):
    engine, original_call = Engine("cpu", exact=True), Runner.__call__

    def run(runner, image):
        if broken == "out of memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [output * np.nan for output in original_call(runner, image)]

    monkeypatch.setattr(Runner, "__call__", run)
    with pytest.raises(DeviceError, match=r"non-finite|out of memory"):
        engine.analyse(simulate.simulate_grade(4).jpeg())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a computer whose GPU is unavailable")
@pytest.mark.parametrize("found", [False, True])
def test_unavailable_gpu_falls_back_to_the_cpu(monkeypatch, caplog, found):
    monkeypatch.setattr(devices, "_has_cuda", lambda: found)
    assert Engine("cuda").device == "cpu"
    assert "Using the CPU" in caplog.text


def test_unknown_device_is_named_in_the_error(monkeypatch):
    monkeypatch.setenv("REDLESION_DEVICE", "tpu")
    with pytest.raises(DeviceError, match="must be cpu or cuda, got 'tpu'"):
        Engine()
