"""Data-parallel training on several processes, each with one GPU or a fraction of the cores.

Every process runs the whole training pipeline. Each batch is sharded across the processes, and
their gradients are summed. In a single process, every function here is a no-op.
"""

import logging
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from softscore.arrays import Ints
from softscore.errors import SoftscoreError
from softscore.features.neural.options import RENDEZVOUS_VARIABLE

_logger = logging.getLogger(__name__)


@cache
def get_distributed_state() -> Any:
    """Join the process group and return Accelerate's `PartialState`, or None in a single process.

    Raises:
        SoftscoreError: The machine has GPUs, but fewer than there are processes.
    """
    if os.environ.get("WORLD_SIZE", "1") == "1":
        return None
    from accelerate import PartialState

    process_count = int(os.environ["WORLD_SIZE"])
    gpu_count = torch.cuda.device_count()
    if 0 < gpu_count < process_count:
        raise SoftscoreError(
            f"There are {gpu_count} GPUs for {process_count} processes. Lower --processes."
        )
    torch.distributed.init_process_group(
        backend="nccl" if gpu_count else "gloo",
        init_method=os.environ.get(RENDEZVOUS_VARIABLE, "env://"),
        rank=int(os.environ["RANK"]),
        world_size=process_count,
    )
    state = PartialState(cpu=not gpu_count)
    assert state.num_processes == process_count, "Accelerate fell back to fewer processes."
    _logger.info("training on %d processes", state.num_processes)
    return state


def get_process_count() -> int:
    state = get_distributed_state()
    return state.num_processes if state else 1


def shard_batch(batch: Ints) -> tuple[Ints, float]:
    """Return this process's examples of `batch`, and the weight of their loss.

    A process whose shard is empty must still join the all-reduce, so it gets one example with a
    weight of 0.
    """
    state = get_distributed_state()
    if not state:
        return batch, 1.0
    shard = batch[state.process_index :: state.num_processes]
    return (shard, 1.0) if len(shard) else (batch[:1], 0.0)


def all_reduce_gradients(gradients: Sequence[Tensor]) -> None:
    """Replace each of `gradients`, in place, with its sum over all processes."""
    if not get_distributed_state():
        return
    flat_sum = _all_reduce_sum(torch.cat([gradient.ravel() for gradient in gradients]))
    sizes = [gradient.numel() for gradient in gradients]
    for gradient, summed_gradient in zip(gradients, flat_sum.split(sizes), strict=True):
        gradient.copy_(summed_gradient.view_as(gradient))


def broadcast_value(value: float) -> float:
    """Return the main process's `value`, so that rounding can't stop one process early."""
    state = get_distributed_state()
    if not state:
        return value
    summand = value if state.is_main_process else 0.0
    return float(_all_reduce_sum(torch.tensor(summand, device=state.device)))


def _all_reduce_sum(tensor: Tensor) -> Tensor:
    from accelerate.utils import reduce

    try:
        return reduce(tensor, "sum")
    except RuntimeError:
        raise SoftscoreError("Another of the training processes has stopped.") from None
