import os
import subprocess
import sys

import pytest

import softscore
from softscore.features.neural.options import RENDEZVOUS_VARIABLE

pytestmark = pytest.mark.integration

RECIPE_TEMPLATE = """
folds = 2
challengers = []
[[signals]]
kind = "transformer"
encoder = "{encoder}"
tune = "all"
epochs = 2
patience = 1
holdout = 0.4
max_tokens = 24
learning_rate = 3e-3
int8 = false
"""
TRAINING_PROGRAM = """
import numpy as np
import torch

from softscore.features.neural.options import TrainingOptions
from softscore.features.neural.trainer import run_training_loop

torch.manual_seed(0)
network = torch.nn.Linear(5, 1)
inputs = torch.randn(33, 5)

def compute_loss(batch):
    return (network(inputs[batch]) - 1).square().sum()

run_training_loop(network, compute_loss, np.ones(33, int), TrainingOptions(batch=8), seed=0)
print(*network.weight[0].tolist())
"""


def parse_weights(output):
    return [float(weight) for weight in output.splitlines()[-1].split()]


def test_train_command_fine_tunes_on_two_processes(
    run_cli_subprocess, tape_with_predictive_text, tiny_encoder_directory, tmp_path
):
    tape_with_predictive_text.write_csv(tmp_path / "loans.csv")
    (tmp_path / "recipe.toml").write_text(RECIPE_TEMPLATE.format(encoder=tiny_encoder_directory))
    process = run_cli_subprocess(
        "train", "loans.csv", "--recipe", "recipe.toml", "--processes", 2, "--out", "model"
    )
    assert process.returncode == 0, process.stderr
    assert "training on 2 processes" in process.stderr
    assert softscore.load(tmp_path / "model").metrics["auc"] == pytest.approx(0.8, abs=0.08)


def test_sharded_training_matches_single_process(tmp_path, capsys):
    environment = os.environ | {
        RENDEZVOUS_VARIABLE: (tmp_path / "rendezvous").as_uri(),
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", TRAINING_PROGRAM],
            env=environment | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in ("0", "1")
    ]
    exec(TRAINING_PROGRAM, {})
    expected = parse_weights(capsys.readouterr().out)
    weights_by_rank = [parse_weights(process.communicate(timeout=120)[0]) for process in processes]
    assert weights_by_rank[0] == weights_by_rank[1] == pytest.approx(expected, abs=1e-5)
