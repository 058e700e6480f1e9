import numpy as np
import onnx
import pytest
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from softscore.features.neural.checkpoints import Checkpoint
from softscore.features.neural.device import use_seed
from softscore.features.neural.encoders import TextEmbedder
from softscore.features.neural.onnx_export import export_to_onnx
from softscore.features.neural.quantization import quantize_to_int8, smooth_activations
from softscore.features.text.onnx_session import OnnxSession
from softscore.features.text.tokenization import RaggedArray

pytestmark = pytest.mark.integration


class SharedLayerEmbedder(torch.nn.Module):
    """A small ALBERT, all of whose layers share their weights."""

    def __init__(self):
        super().__init__()
        sizes = {"embedding_size": 8, "hidden_size": 16, "intermediate_size": 32}
        config = transformers.AlbertConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
        self.body = transformers.AlbertModel(config)

    def forward(self, ids):
        return self.body(input_ids=ids).last_hidden_state.mean(1)


@pytest.fixture(scope="module")
def token_ids(encoder_name, tape):
    texts = tape["description"].drop_nulls().unique(maintain_order=True).head(60).to_list()
    return Checkpoint.resolve(encoder_name, None).load_subword_tokenizer(64).encode(texts)


@pytest.fixture(scope="module")
def onnx_model(encoder_name):
    """A small BERT with an outlier channel, like those of larger encoders."""
    network = TextEmbedder(Checkpoint.resolve(encoder_name, None))
    attention = network.encoder.body.encoder.layer[0].attention
    attention.self.value.weight.data[0] *= 100
    attention.output.dense.weight.data[:, 0] /= 100
    return export_to_onnx(network)


def compute_embeddings(model_bytes, token_ids):
    return np.array(OnnxSession(np.frombuffer(model_bytes, np.uint8)).compute_outputs(token_ids))


@pytest.mark.parametrize("shares_weights", [False, True])
def test_smooth_activations_preserves_output(onnx_model, token_ids, shares_weights):
    if shares_weights:
        with use_seed(0):
            onnx_model = export_to_onnx(SharedLayerEmbedder())
    model = onnx.load_from_string(onnx_model.tobytes())
    smooth_activations(model, [token_ids[0]])
    onnx.checker.check_model(model)
    smoothed_bytes = model.SerializeToString()
    assert smoothed_bytes != onnx_model.tobytes()
    expected = compute_embeddings(onnx_model, token_ids)
    np.testing.assert_allclose(compute_embeddings(smoothed_bytes, token_ids), expected, atol=1e-4)


def test_quantize_to_int8_has_less_error_than_plain_quantization(onnx_model, token_ids, tmp_path):
    texts = [token_ids[index] for index in range(len(token_ids))]
    test_texts = RaggedArray.from_sequences(texts[10:])
    expected = compute_embeddings(onnx_model, test_texts)

    def compute_error_variance(model_bytes):
        return (compute_embeddings(model_bytes, test_texts) - expected).var(axis=0).sum()

    plain_path = tmp_path / "plain.onnx"
    model = onnx.load_from_string(onnx_model.tobytes())
    quantize_dynamic(model, plain_path, op_types_to_quantize=["MatMul"], per_channel=True)
    plain_error = compute_error_variance(plain_path.read_bytes())
    assert 0 < compute_error_variance(quantize_to_int8(onnx_model, texts[:10])) < 0.5 * plain_error


def test_sum_of_two_int8_products_fits_in_16_bits(onnx_model, token_ids):
    model = onnx.load_from_string(quantize_to_int8(onnx_model, [token_ids[0]]).tobytes())
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    max_weight = max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 2 * 255 * max_weight < 2**15
