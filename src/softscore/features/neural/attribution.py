"""Two methods that attribute an encoder's output to the tokens of a text, for analysis only."""

import numpy as np
import torch
from torch import Tensor, nn

from softscore.arrays import Floats, Ints, Mask
from softscore.features.neural.device import use_torch_threads
from softscore.features.neural.encoders import EncoderClassifier

_QUADRATURE_POINT_COUNT = 32


@use_torch_threads()
def compute_integrated_gradients(
    classifier: EncoderClassifier, token_ids: Ints, word_mask: Mask
) -> Floats:
    """Return each token's integrated gradient.

    The baseline is the same text with zero embeddings at `word_mask`. The attributions sum to
    approximately the difference between the log-odds of the text and of the baseline.

    Args:
        classifier: The model, on the CPU.
        token_ids: The tokens of one text.
        word_mask: False at the special tokens, whose embeddings stay fixed.
    """
    points, quadrature_weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINT_COUNT)
    path = np.where(word_mask, (points[:, None] + 1) / 2, 1)
    scales = torch.tensor(path, dtype=torch.float32, requires_grad=True)

    def scale_embeddings(module: nn.Module, inputs: object, embeddings: Tensor) -> Tensor:
        return embeddings * scales[..., None]

    with classifier.body.get_input_embeddings().register_forward_hook(scale_embeddings):
        log_odds = classifier(torch.from_numpy(token_ids).long().expand(len(points), -1))
    gradients = torch.autograd.grad(log_odds.sum(), scales)[0].numpy()
    return quadrature_weights / 2 @ gradients * word_mask


@use_torch_threads()
def compute_attention_rollout(classifier: EncoderClassifier, token_ids: Ints) -> Floats:
    """Return the fraction of the head's input that flows from each token. It is unsigned.

    Args:
        classifier: The model, on the CPU, loaded with `attn_implementation="eager"`.
        token_ids: The tokens of one text.
    """
    with torch.no_grad():
        output = classifier.body(torch.from_numpy(token_ids).long()[None], output_attentions=True)
        last_layer = classifier.top.last
        if last_layer is None:
            flow = torch.full((len(token_ids),), 1 / len(token_ids))
        else:
            flow = last_layer.compute_attention(output.last_hidden_state, None)[0].mean(0) / 2
            flow[0] += 0.5  # The residual connection of the first token.
        for attention in reversed(output.attentions or ()):
            flow = (flow + flow @ attention[0].mean(0)) / 2
    return flow.numpy()
