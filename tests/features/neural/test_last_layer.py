import copy

import pytest
import torch
import transformers

from softscore.features.neural.checkpoints import Checkpoint
from softscore.features.neural.last_layer import SUBMODULE_PATHS_BY_MODEL_TYPE, LastLayer

pytestmark = pytest.mark.integration


def assert_last_layer_matches(reference_encoder):
    """Compare outputs and gradients with the first token of a full, padded pass in float64."""
    reference_encoder = reference_encoder.double().eval()
    body = copy.deepcopy(reference_encoder)
    name_by_parameter = {parameter: name for name, parameter in body.named_parameters()}
    last_layer = LastLayer(body).float().eval()
    generator = torch.Generator().manual_seed(0)
    mask = torch.arange(128) < torch.tensor([3, 17, 40, 24])[:, None]
    token_ids = torch.randint(5, 90, mask.shape, generator=generator) * mask
    output_gradient = torch.randn(4, reference_encoder.config.hidden_size, generator=generator)

    expected = reference_encoder(input_ids=token_ids, attention_mask=mask).last_hidden_state[:, 0]
    (expected * output_gradient).sum().backward()
    with torch.no_grad():
        states = body(input_ids=token_ids[:, :40], attention_mask=mask[:, :40]).last_hidden_state
    output = last_layer(states.float(), mask[:, :40])
    (output * output_gradient).sum().backward()

    torch.testing.assert_close(output, expected.float(), atol=2e-5, rtol=0)
    assert len(list(last_layer.parameters())) == 16
    for parameter in last_layer.parameters():
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        expected_gradient = reference_encoder.get_parameter(name_by_parameter[parameter]).grad
        torch.testing.assert_close(gradient, expected_gradient.float(), atol=5e-5, rtol=1e-4)


def test_last_layer_matches_pretrained_bert(encoder_name):
    assert_last_layer_matches(Checkpoint.resolve(encoder_name, None).load_encoder())


@pytest.mark.parametrize("model_type", SUBMODULE_PATHS_BY_MODEL_TYPE)
def test_last_layer_matches_each_supported_architecture(model_type):
    torch.manual_seed(0)
    sizes = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.2, **sizes)
    encoder = transformers.AutoModel.from_config(config)
    for name, parameter in encoder.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.2)
    assert_last_layer_matches(encoder)
