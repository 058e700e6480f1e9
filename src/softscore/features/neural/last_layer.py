"""An encoder's last transformer layer, computed for the first token only.

The head reads only that token, so each attention head needs one query. The key weights are
multiplied into the query, and the value weights are applied after the attention-weighted sum, so
no projection of every token remains.
"""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

# The keys below are stored in the names of tuned parameters. "merge" is the attention's output
# projection; "widen" and "narrow" are the feed-forward block's up- and down-projections.
_BERT_PATHS = {
    "layers": "encoder.layer",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_dropout": "attention.self.dropout",
    "merge": "attention.output.dense",
    "merge_dropout": "attention.output.dropout",
    "merge_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "activation": "intermediate.intermediate_act_fn",
    "narrow": "output.dense",
    "narrow_dropout": "output.dropout",
    "narrow_norm": "output.LayerNorm",
}
_DISTILBERT_PATHS = {
    "layers": "transformer.layer",
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attention_dropout": "attention.dropout",
    "merge": "attention.out_lin",
    "merge_norm": "sa_layer_norm",
    "widen": "ffn.lin1",
    "activation": "ffn.activation",
    "narrow": "ffn.lin2",
    "narrow_dropout": "ffn.dropout",
    "narrow_norm": "output_layer_norm",
}
SUBMODULE_PATHS_BY_MODEL_TYPE = {
    "bert": _BERT_PATHS,
    "roberta": _BERT_PATHS,
    "xlm-roberta": _BERT_PATHS,
    "camembert": _BERT_PATHS,
    "electra": _BERT_PATHS,
    "distilbert": _DISTILBERT_PATHS,
}
"""The attribute path of the encoder's list of layers, and of each submodule within a layer."""


class LastLayer(nn.Module):
    """Maps the states of all tokens to the last layer's output for the first token.

    Args:
        encoder: A `transformers` model. Its last layer is moved into this module, so `encoder`
            afterwards outputs this module's input.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        paths = dict(SUBMODULE_PATHS_BY_MODEL_TYPE[encoder.config.model_type])
        layers = attrgetter(paths.pop("layers"))(encoder)
        layer = layers.pop(-1)
        submodules = {name: attrgetter(path)(layer) for name, path in paths.items()}
        self.parts: Any = nn.ModuleDict({"merge_dropout": nn.Identity()} | submodules)
        self.head_count = encoder.config.num_attention_heads
        self.hidden_size = encoder.config.hidden_size

    def compute_attention(self, states: Tensor, mask: Tensor | None) -> Tensor:
        """Return the first token's attention weights, of shape (text, head, token).

        The key bias adds the same amount to every score of a head, so softmax cancels it.
        """
        head_size = self.hidden_size // self.head_count
        query = self.parts.query(states[:, 0]).view(-1, self.head_count, head_size)
        query = query * head_size**-0.5
        key_weights = self.parts.key.weight.view(self.head_count, head_size, self.hidden_size)
        projected_query = (key_weights.transpose(1, 2) @ query.permute(1, 2, 0)).permute(2, 0, 1)
        scores = (projected_query.contiguous() @ states.transpose(1, 2)).float()
        if mask is not None:
            scores = scores.masked_fill(~mask[:, None], -torch.inf)
        return scores.softmax(-1)

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        layer = self.parts
        residual = states[:, 0].float()
        attention = layer.attention_dropout(self.compute_attention(states, mask))
        value_weights = layer.value.weight.view(self.head_count, -1, self.hidden_size)
        context = (value_weights @ (attention @ states).permute(1, 2, 0)).permute(2, 0, 1)
        # After dropout the attention weights no longer sum to 1, so the bias is scaled by them.
        attention_sums = attention.sum(-1, keepdim=True)
        context = context + attention_sums * layer.value.bias.view(self.head_count, -1)
        attended = layer.merge_norm(residual + layer.merge_dropout(layer.merge(context.flatten(1))))
        feed_forward = layer.narrow(layer.activation(layer.widen(attended)))
        return layer.narrow_norm(attended + layer.narrow_dropout(feed_forward))
