import numpy as np
import onnx
import pytest
import torch

from redlesion.detectors.default.network import LesionNetwork
from redlesion.inference.networks import scale_levels
from redlesion.inference.runtimes import create_int8_session
from redlesion.training import export


@pytest.mark.parametrize("ranks", [{}, {"encoder.stem.0": 8}])
def test_rewritten_graph_gives_exactly_the_results_of_the_quantised_one(monkeypatch, ranks):
    torch.manual_seed(0)
    network = LesionNetwork("resnet18", ranks).eval()
    image = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    graphs = []

    def record_and_rewrite(graph, rewrite=export.rewrite_stem_for_bytes):
        graphs.append(onnx.GraphProto.FromString(graph.SerializeToString()))
        rewrite(graph)

    monkeypatch.setattr(export, "rewrite_stem_for_bytes", record_and_rewrite)
    rewritten = export.export_convolutional_network(network, [image])
    model = onnx.load_from_string(rewritten)
    assert "Resize" not in {node.op_type for node in model.graph.node}
    model.graph.CopyFrom(graphs[0])

    floats = scale_levels(torch.from_numpy(image).permute(2, 0, 1).float()).numpy()
    expected = create_int8_session("original", model.SerializeToString())(floats)
    assert expected[0].std() > 0
    for output, expected_output in zip(
        create_int8_session("rewritten", rewritten)(image), expected, strict=True
    ):
        np.testing.assert_array_equal(output, expected_output)
