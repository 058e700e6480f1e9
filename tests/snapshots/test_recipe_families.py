"""Golden decisions and stored keys for each family of recipes, on simulated loans."""

import json
from pathlib import Path

import pytest
import safetensors.numpy
from recipe_families import FAMILIES, train_family
from snapshots import list_key_paths

pytestmark = pytest.mark.integration

TOLERANCE = 1e-6
TORCH_TOLERANCE = 1e-3  # The order of float32 sums depends on the processor.


@pytest.fixture
def float32_encoders(tiny_encoder_directory, monkeypatch):
    """Provide the encoders, and train in float32 on the CPU, whatever the hardware has."""
    import torch

    from softscore.features.neural.device import get_compute_dtype, get_device

    def clear_hardware_caches():
        get_device.cache_clear()
        get_compute_dtype.cache_clear()

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.chdir(Path(tiny_encoder_directory).parent)
    clear_hardware_caches()
    yield
    clear_hardware_caches()


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("name", FAMILIES)
def test_training_gives_golden_decisions_and_stored_keys(name, assert_snapshot, tmp_path, request):
    uses_torch = FAMILIES[name].uses_torch
    if uses_torch:
        request.getfixturevalue("float32_encoders")
    model, applications, records = train_family(name)
    can_price = model.metrics["money"]["absent"] is None
    scores = model.score(applications, records=records, contributions=True, money=can_price)
    tolerance = TORCH_TOLERANCE if uses_torch else TOLERANCE
    assert_snapshot(f"decisions/{name}.json", scores.to_dicts(), tolerance)

    model_directory = tmp_path / "model"
    model.save(model_directory)
    tensors = safetensors.numpy.load_file(model_directory / "weights.safetensors")
    stored_keys = [f"tensor {key} {array.dtype}" for key, array in sorted(tensors.items())]
    for stem in ("manifest", "metrics"):
        document = json.loads((model_directory / f"{stem}.json").read_text())
        stored_keys += [f"{stem} {path}" for path in list_key_paths(document)]
    assert_snapshot(f"keys/{name}.txt", "\n".join(stored_keys) + "\n")
