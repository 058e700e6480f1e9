"""Quantizes a signal's ONNX models to int8, unless that lowers its AUC too much."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.features.text.tokenization import RaggedArray
from softscore.metrics.ranking import compute_auc
from softscore.metrics.weighting import SampleWeight

MAX_AUC_LOSS = 0.002


class ExportedModels(NamedTuple):
    """ONNX models and their log-odds for a sample of the training loans."""

    onnx_models: list[Ints]
    log_odds: Floats
    int8_auc_loss: float | None = None
    """The AUC in float32 minus the AUC in int8, or None if quantization was not tried."""


def quantize_if_accurate(
    float_models: ExportedModels,
    calibration_texts: Sequence[tuple[RaggedArray, Ints]],
    predict_log_odds: Callable[[list[Ints]], Floats],
    labels: Ints,
    sample_weight: SampleWeight = None,
) -> ExportedModels:
    """Return the models in int8 if that loses at most `MAX_AUC_LOSS`, and otherwise in float32.

    Args:
        float_models: The float32 models and their log-odds for the sample.
        calibration_texts: For each model, token ids and the indices of the sample's texts in them.
        predict_log_odds: Scores the sample with other models.
        labels: The sample's outcomes. Unless there are two classes, quantization is not tried.
        sample_weight: The sample's sampling weights.
    """
    from softscore.features.neural import quantization

    if len(np.unique(labels)) != 2:
        return float_models
    int8_models = []
    for onnx_model, (token_ids, text_indices) in zip(
        float_models.onnx_models, calibration_texts, strict=True
    ):
        texts = [token_ids[index] for index in text_indices[: quantization.CALIBRATION_TEXT_COUNT]]
        int8_models.append(quantization.quantize_to_int8(onnx_model, texts))
    int8_log_odds = predict_log_odds(int8_models)
    float_auc = compute_auc(labels, float_models.log_odds, sample_weight).value
    auc_loss = float_auc - compute_auc(labels, int8_log_odds, sample_weight).value
    if auc_loss > MAX_AUC_LOSS:
        return float_models._replace(int8_auc_loss=auc_loss)
    return ExportedModels(int8_models, int8_log_odds, auc_loss)


def describe_encoder(encoder_name: str, revision: str | None, int8_auc_loss: float | None) -> str:
    """Return the report's note on an encoder: its source, and the precision in which it scores."""
    source = f"The pretrained encoder is {encoder_name}, revision {revision}."
    if int8_auc_loss is None:
        return f"{source} It scores in float32."
    precision = "float32" if int8_auc_loss > MAX_AUC_LOSS else "int8"
    return (
        f"{source} Quantization to int8 changes its AUC by {-int8_auc_loss:+z.4f}, "
        f"so it scores in {precision}."
    )
