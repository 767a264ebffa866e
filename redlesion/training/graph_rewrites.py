"""Rewrites of a quantised graph that keep its results exactly, and suit ONNX Runtime's fast kernels."""

import copy

import numpy as np
import onnx
from onnx import numpy_helper

INPUT_NAME = "image"


def rewrite_stem_for_bytes(graph: onnx.GraphProto) -> None:
    """Feed the stem the image's bytes, which are already what quantising the input would give.

    ONNX Runtime's fast convolution needs channels in fours. So each 2 × 2 pixels become one of 12
    channels, and the 7 × 7 kernel of stride 2 becomes one of 4 × 4. The sums are the same, in half the time.
    """
    node, constant = onnx.helper.make_node, numpy_helper.from_array
    first, second, *_ = (each for each in graph.node if each.op_type == "Conv")
    kernel, *quantisation = _find_weights(graph, first)
    if kernel.dims[3] > 1:
        _replace_kernel(first, kernel, _fold_rows(_fold_columns(numpy_helper.to_array(kernel))))
    else:
        # A factorised stem. Its vertical factor is applied to both columns of a block, as separate channels.
        both_columns = np.einsum("pq,oiyx->poqiyx", np.eye(2, dtype=np.int8), numpy_helper.to_array(kernel))
        _replace_kernel(first, kernel, _fold_rows(both_columns.reshape(-1, 6, *kernel.dims[2:])))
        for stored in quantisation:
            stored.CopyFrom(constant(np.tile(numpy_helper.to_array(stored), 2), stored.name))
        kernel, *_ = _find_weights(graph, second)
        _replace_kernel(second, kernel, _fold_columns(numpy_helper.to_array(kernel)))

    numbers = {"zero": [0], "one": [1], "two": [2], "end": [2**31], "paired": [0, 0, -1, 6]}
    graph.initializer.extend(constant(np.array(value, np.int64), key) for key, value in numbers.items())
    (entry,) = (each for each in graph.node if INPUT_NAME in each.input)
    nodes = [
        node("Reshape", [INPUT_NAME, "paired"], ["pairs"]),
        node("Slice", ["pairs", "zero", "end", "one", "two"], ["even rows"]),
        node("Slice", ["pairs", "one", "end", "one", "two"], ["odd rows"]),
        node("Concat", ["even rows", "odd rows"], ["blocks"], axis=3),
        node("Transpose", ["blocks"], entry.output, perm=(0, 3, 1, 2)),
        *(copy.deepcopy(each) for each in graph.node if INPUT_NAME not in each.input),
    ]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.input[0].CopyFrom(
        onnx.helper.make_tensor_value_info(INPUT_NAME, onnx.TensorProto.UINT8, (1, None, None, 3))
    )


def _find_weights(graph: onnx.GraphProto, convolution: onnx.NodeProto) -> list[onnx.TensorProto]:
    """Return the int8 kernel of `convolution`, its scales and its zero points."""
    (dequantise,) = (each for each in graph.node if convolution.input[1] in each.output)
    stored = {each.name: each for each in graph.initializer}
    return [stored[name] for name in dequantise.input]


def _fold_columns(kernel: np.ndarray) -> np.ndarray:
    """Convert `(outputs, inputs, rows, 7)`, stride 2, to `(outputs, 2 * inputs, rows, 4)`, stride 1."""
    padded = np.pad(kernel, ((0, 0), (0, 0), (0, 0), (1, 0)))
    return np.concatenate([padded[..., 0::2], padded[..., 1::2]], axis=1)


def _fold_rows(kernel: np.ndarray) -> np.ndarray:
    return _fold_columns(kernel.swapaxes(2, 3)).swapaxes(2, 3)


def _replace_kernel(convolution: onnx.NodeProto, stored: onnx.TensorProto, kernel: np.ndarray) -> None:
    stored.CopyFrom(numpy_helper.from_array(kernel, stored.name))
    sides = np.array(kernel.shape[2:])
    pads = np.append(sides // 2, (sides - 1) // 2).tolist()
    convolution.CopyFrom(
        onnx.helper.make_node("Conv", list(convolution.input), list(convolution.output), pads=pads)
    )


def rewrite_upsampling_as_copies(graph: onnx.GraphProto) -> None:
    """Replace each nearest-neighbour doubling with concatenations of bytes, with channels last.

    ONNX Runtime's `Resize` copies such a tensor one byte at a time, which takes a tenth of a forward pass.
    """
    node = onnx.helper.make_node
    graph.initializer.append(numpy_helper.from_array(np.array([1, 2, 2, 1], np.int64), "doubling"))
    for resize in [each for each in graph.node if each.op_type == "Resize"]:
        (dequantise,) = (each for each in graph.node if resize.input[0] in each.output)
        (quantise,) = (each for each in graph.node if resize.output[0] in each.input)
        source, shape, new_shape, rows, pixels, doubled = (f"{resize.name} {index}" for index in range(6))
        replacements = [
            node("Transpose", dequantise.input[:1], [source], perm=(0, 2, 3, 1)),
            node("Shape", [source], [shape]),
            node("Mul", [shape, "doubling"], [new_shape]),
            node("Concat", [source, source], [pixels], axis=3),
            node("Concat", [pixels, pixels], [rows], axis=2),
            node("Reshape", [rows, new_shape], [doubled]),
            node("Transpose", [doubled], quantise.output, perm=(0, 3, 1, 2)),
        ]
        position = list(graph.node).index(quantise)
        for replacement in reversed(replacements):
            graph.node.insert(position, replacement)
        for replaced in (dequantise, resize, quantise):
            graph.node.remove(replaced)
