"""Dynamic int8 quantization of the matrix products in an encoder's ONNX model.

One int8 scale serves the whole input of a product. An encoder has a few channels and tokens that
are far larger than the rest, so the rest would round to almost zero. The inputs are therefore
smoothed first, by rescalings that leave the exact product unchanged. For channels, that is
SmoothQuant (Xiao et al.).
"""

import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from softscore.arrays import Floats, Ints
from softscore.features.text.onnx_session import OnnxSession, import_onnxruntime
from softscore.utils.termination import unwind_on_termination

CALIBRATION_TEXT_COUNT = 32
"""The number of texts that suffices to find the outlier channels."""
_MIN_FRACTION_OF_MEDIAN = 0.1


def quantize_to_int8(onnx_model: Ints, calibration_texts: Sequence[Ints]) -> Ints:
    """Return the bytes of a smoothed and quantized copy of `onnx_model`.

    Args:
        onnx_model: The bytes of a float32 model.
        calibration_texts: The token ids of some typical texts.
    """
    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load_from_string(onnx_model.tobytes())
    smooth_activations(model, calibration_texts)
    # Layers that read a single token are Gemm nodes. They are cheap, so they stay in float32.
    matmul_names = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    with (
        _prevent_logging_setup(),
        unwind_on_termination(),
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        output_path = Path(temporary_directory) / "int8.onnx"
        quantize_dynamic(
            model,
            output_path,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=matmul_names,
            per_channel=True,
            # 7-bit weights can't overflow the 16-bit accumulator of a processor without VNNI.
            reduce_range=True,
        )
        return np.fromfile(output_path, dtype=np.uint8)


def smooth_activations(model: onnx.ModelProto, calibration_texts: Sequence[Ints]) -> None:
    """Rescale the inputs of the matrix products of `model`, in place, without changing its output.

    Args:
        model: A float32 model.
        calibration_texts: The token ids of the texts on which channel magnitudes are measured.
    """
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    matmuls_by_input = _find_smoothable_matmuls(model)
    channel_maxima = _measure_channel_maxima(model, list(matmuls_by_input), calibration_texts)
    # Both are keyed by the output name of the node that the new nodes go next to.
    nodes_before: dict[str, list[onnx.NodeProto]] = {}
    nodes_after: dict[str, list[onnx.NodeProto]] = {}
    for input_name, activation_maxima in channel_maxima.items():
        matmuls = matmuls_by_input[input_name]
        weight_tensors = [initializers[matmul.input[1]] for matmul in matmuls]
        scales = _move_scales_into_weights(weight_tensors, activation_maxima)
        scales_name = f"{input_name}.channels"
        smoothed_name = f"{input_name}.even"
        model.graph.initializer.append(numpy_helper.from_array(1 / scales, scales_name))
        input_nodes = [helper.make_node("Mul", [input_name, scales_name], [smoothed_name])]
        input_width, output_width = weight_tensors[0].dims[:2]
        # Token magnitudes differ most at a down-projection. Elsewhere this isn't worth its time.
        if len(matmuls) == 1 and input_width > output_width:
            output_name = matmuls[0].output[0]
            normalized_name = f"{output_name}.unit"
            matmuls[0].output[0] = normalized_name
            input_nodes += _make_token_normalization_nodes(smoothed_name)
            nodes_after[normalized_name] = [
                helper.make_node("Mul", [normalized_name, f"{smoothed_name}.size"], [output_name])
            ]
        for matmul in matmuls:
            matmul.input[0] = input_nodes[-1].output[0]
        nodes_before[matmuls[0].output[0]] = input_nodes
    ordered_nodes = []
    for node in model.graph.node:
        ordered_nodes += nodes_before.get(node.output[0], [])
        ordered_nodes.append(node)
        ordered_nodes += nodes_after.get(node.output[0], [])
    model.graph.ClearField("node")
    model.graph.node.extend(ordered_nodes)


def _find_smoothable_matmuls(model: onnx.ModelProto) -> dict[str, list[onnx.NodeProto]]:
    """Return the MatMul nodes whose weights no other node uses, by the name of their input."""
    initializer_names = {tensor.name for tensor in model.graph.initializer}
    use_counts = Counter(name for node in model.graph.node for name in node.input)
    matmuls_by_input = defaultdict(list)
    for node in model.graph.node:
        if node.op_type != "MatMul":
            continue
        input_name, weight_name = node.input
        if weight_name in initializer_names and use_counts[weight_name] == 1:
            matmuls_by_input[input_name].append(node)
    return matmuls_by_input


def _move_scales_into_weights(
    weight_tensors: list[onnx.TensorProto], activation_maxima: Floats
) -> Floats:
    """Multiply the rows of `weight_tensors` by SmoothQuant's channel scales, and return those."""
    matrices = [numpy_helper.to_array(tensor) for tensor in weight_tensors]
    weight_maxima = np.abs(np.hstack(matrices)).max(axis=1)
    ratios = _clip_small_maxima(activation_maxima) / _clip_small_maxima(weight_maxima)
    scales = np.sqrt(ratios).astype(np.float32)
    for tensor, matrix in zip(weight_tensors, matrices, strict=True):
        tensor.CopyFrom(numpy_helper.from_array(matrix * scales[:, None], tensor.name))
    return scales


def _make_token_normalization_nodes(name: str) -> list[onnx.NodeProto]:
    """Return nodes that divide each token of the value `name` by its largest magnitude.

    Their outputs are `{name}.size`, the divisor, and `{name}.unit`, the quotient.
    """
    return [
        helper.make_node("Constant", [], [f"{name}.axis"], value_ints=[-1]),
        helper.make_node("Constant", [], [f"{name}.least"], value_float=1e-9),
        helper.make_node("Abs", [name], [f"{name}.abs"]),
        helper.make_node("ReduceMax", [f"{name}.abs", f"{name}.axis"], [f"{name}.most"]),
        helper.make_node("Add", [f"{name}.most", f"{name}.least"], [f"{name}.size"]),
        helper.make_node("Div", [name, f"{name}.size"], [f"{name}.unit"]),
    ]


def _measure_channel_maxima(
    model: onnx.ModelProto, value_names: list[str], calibration_texts: Sequence[Ints]
) -> dict[str, Floats]:
    """Return the largest magnitude in each channel of the intermediate values `value_names`."""
    output_count = len(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in value_names)
    session = OnnxSession(np.frombuffer(model.SerializeToString(), np.uint8))
    del model.graph.output[output_count:]
    maxima: dict[str, Floats] = {}
    for token_ids in calibration_texts:
        activations = session.run_text(token_ids)[output_count:]
        for name, values in zip(value_names, activations, strict=True):
            text_maxima = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
            maxima[name] = np.maximum(maxima.get(name, 0), text_maxima)
    return maxima


def _clip_small_maxima(maxima: Floats) -> Floats:
    """Bound `maxima` from below: a channel that is zero in calibration may be active later."""
    return np.maximum(maxima, _MIN_FRACTION_OF_MEDIAN * np.median(maxima) + 1e-9)


@contextmanager
def _prevent_logging_setup() -> Iterator[None]:
    """The quantizer calls `logging.warning`, which configures a root logger that has no handler."""
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
