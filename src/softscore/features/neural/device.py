"""The device, precision, thread count and random state with which torch runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from softscore.features.neural.distributed import get_distributed_state
from softscore.utils.parallel import get_thread_count


@cache
def get_device() -> torch.device:
    """Return this process's device: its own GPU in distributed training, else CUDA or the CPU."""
    distributed_state = get_distributed_state()
    if distributed_state:
        return distributed_state.device
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def get_compute_dtype() -> torch.dtype:
    """Return bfloat16 if the hardware supports it. Emulated bfloat16 is slower than float32."""
    if get_device().type == "cuda":
        supports_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        supports_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if supports_bfloat16 else torch.float32


def use_mixed_precision(enabled: bool = True) -> torch.autocast:
    """Return a context that autocasts to bfloat16, if `enabled` and the hardware supports it."""
    return torch.autocast(
        get_device().type, torch.bfloat16, enabled=enabled and get_compute_dtype() == torch.bfloat16
    )


@contextmanager
def use_torch_threads() -> Iterator[None]:
    """Run torch with softscore's thread count, and restore the caller's count on exit."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(get_thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch and set its thread count. The caller's state of both is restored on exit."""
    with use_torch_threads(), torch.random.fork_rng():
        torch.manual_seed(seed)
        yield
