"""Continued masked-language-model pretraining, which needs no labels."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from softscore.arrays import Ints
from softscore.errors import SoftscoreError, format_value
from softscore.features.neural.batches import pad_batch
from softscore.features.neural.checkpoints import Checkpoint, silence_transformers
from softscore.features.neural.device import get_device, use_mixed_precision, use_seed
from softscore.features.neural.options import TrainingOptions
from softscore.features.neural.trainer import run_training_loop
from softscore.features.text.tokenization import RaggedArray
from softscore.utils.disk_cache import compute_cache_key, get_or_create_entry

_PREDICTED_FRACTION = 0.15
_MASKED_FRACTION = 0.8
_RANDOMIZED_FRACTION = 0.1


def mask_tokens(
    token_ids: Tensor, word_mask: Tensor, mask_token_id: int, vocabulary_size: int
) -> tuple[Tensor, Tensor]:
    """Corrupt tokens as BERT does: of 15% to predict, mask 80% and randomize 10%.

    Args:
        token_ids: A padded batch.
        word_mask: False at padding and special tokens, which are never chosen.
        mask_token_id: The id of the tokenizer's mask token.
        vocabulary_size: Random replacements are drawn from the ids below this.

    Returns:
        The corrupted ids, and a mask of the positions to predict.
    """
    is_drawn = torch.rand(token_ids.shape, device=token_ids.device) < _PREDICTED_FRACTION
    prediction_mask = word_mask & is_drawn
    draws = torch.rand(token_ids.shape, device=token_ids.device)
    is_replaced = prediction_mask & (draws < _MASKED_FRACTION + _RANDOMIZED_FRACTION)
    is_masked = prediction_mask & (draws < _MASKED_FRACTION)
    random_ids = torch.randint_like(token_ids, vocabulary_size)
    corrupted_ids = torch.where(is_replaced, random_ids, token_ids)
    return torch.where(is_masked, mask_token_id, corrupted_ids), prediction_mask


def pretrain_encoder(
    checkpoint: Checkpoint, token_ids: RaggedArray, options: TrainingOptions, seed: int
) -> Checkpoint:
    """Continue pretraining `checkpoint` on the texts `token_ids`.

    Returns:
        The pretrained checkpoint, which is a directory in the disk cache.
    """
    tokenizer = checkpoint.load_pretrained_tokenizer()
    if tokenizer.mask_token_id is None:
        raise SoftscoreError(
            f"{format_value(checkpoint.name)} has no mask token, so it can't be pretrained."
        )
    special_ids = torch.tensor(tokenizer.all_special_ids, device=get_device())
    prediction_mask: Tensor

    def select_predicted_states(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][prediction_mask]

    def compute_loss(batch: Ints) -> Tensor:
        nonlocal prediction_mask
        padded_ids, attention_mask = pad_batch(token_ids, batch)
        word_mask = attention_mask & ~torch.isin(padded_ids, special_ids)
        corrupted_ids, prediction_mask = mask_tokens(
            padded_ids, word_mask, tokenizer.mask_token_id, tokenizer.vocab_size
        )
        with use_mixed_precision():
            logits = model(input_ids=corrupted_ids, attention_mask=attention_mask).logits
        loss_sum = nn.functional.cross_entropy(
            logits.float(), padded_ids[prediction_mask], reduction="sum"
        )
        return loss_sum / (_PREDICTED_FRACTION * options.batch * np.mean(token_ids.lengths))

    def train_and_save(directory: Path) -> None:
        # The output projection costs as much as the encoder, so it runs only where it is needed.
        model.get_output_embeddings().register_forward_pre_hook(select_predicted_states)
        run_training_loop(model, compute_loss, token_ids.lengths, options, seed)
        with silence_transformers():
            model.save_pretrained(directory)

    cache_key = compute_cache_key(
        checkpoint.revision, options.model_dump(), seed, token_ids.values, token_ids.offsets
    )
    with use_seed(seed):
        model = checkpoint.load_masked_language_model()
        byte_count = torch.float32.itemsize * model.num_parameters()
        directory = get_or_create_entry(cache_key, byte_count, train_and_save)
    return Checkpoint(str(directory), cache_key)
