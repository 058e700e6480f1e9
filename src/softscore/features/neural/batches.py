"""Length bucketing: texts of similar length are batched together to minimize padding."""

import logging
import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from softscore.arrays import Ints
from softscore.features.neural.device import get_device
from softscore.features.text.token_encoding import PADDING_MULTIPLE
from softscore.features.text.tokenization import RaggedArray

_logger = logging.getLogger(__name__)
_TOKENS_PER_INFERENCE_BATCH = 2048
_LOG_INTERVAL_SECONDS = 30


def make_training_batches(lengths: Ints, batch_size: int, rng: np.random.Generator) -> list[Ints]:
    """Return shuffled batches of at most `batch_size` indices into `lengths`."""
    batches: list[Ints] = []
    for bucket in _bucket_by_length(lengths):
        batches += np.array_split(rng.permutation(bucket), math.ceil(len(bucket) / batch_size))
    return [batches[batch_index] for batch_index in rng.permutation(len(batches))]


def make_inference_batches(lengths: Ints) -> list[Ints]:
    """Return batches of indices into `lengths`, each with about the same number of tokens."""
    batches: list[Ints] = []
    for bucket in _bucket_by_length(lengths):
        batch_count = int(lengths[bucket].sum()) // _TOKENS_PER_INFERENCE_BATCH + 1
        batches += np.array_split(bucket, min(batch_count, len(bucket)))
    return batches


def pad_batch(sequences: RaggedArray, batch: Ints) -> tuple[Tensor, Tensor]:
    """Right-pad some sequences with zeros, and move them to the device.

    Args:
        sequences: The token ids, or the cached hidden states, of every text.
        batch: Indices into `sequences`.

    Returns:
        The padded inputs, and a mask that is False at the padding.
    """
    lengths = sequences.offsets[batch + 1] - sequences.offsets[batch]
    width = int(_get_padded_lengths(lengths).max())
    padded = np.zeros((len(batch), width, *sequences.values.shape[1:]), sequences.values.dtype)
    for row, text_index in enumerate(batch.tolist()):
        padded[row, : lengths[row]] = sequences[text_index]
    inputs = torch.from_numpy(padded).to(get_device())
    if not inputs.is_floating_point():
        inputs = inputs.long()
    mask = torch.from_numpy(np.arange(width) < lengths[:, None]).to(get_device())
    return inputs, mask


def log_progress(batches: list[Ints], task_name: str) -> Iterator[Ints]:
    """Yield `batches`, and periodically log how many of them `task_name` has finished."""
    last_log_time = time.monotonic()
    for batch_index, batch in enumerate(batches):
        if time.monotonic() > last_log_time + _LOG_INTERVAL_SECONDS:
            _logger.info("%s, batch %d of %d", task_name, batch_index, len(batches))
            last_log_time = time.monotonic()
        yield batch


def _get_padded_lengths(lengths: Ints) -> Ints:
    return (lengths + PADDING_MULTIPLE - 1) // PADDING_MULTIPLE * PADDING_MULTIPLE


def _bucket_by_length(lengths: Ints) -> list[Ints]:
    padded_lengths = _get_padded_lengths(lengths)
    return [np.flatnonzero(padded_lengths == length) for length in np.unique(padded_lengths)]
