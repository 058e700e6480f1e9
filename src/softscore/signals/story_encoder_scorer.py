"""The fitted story encoder: ONNX models embed the passages, and NumPy computes the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints, NamedArrays
from softscore.data.tape.credit_files import CreditFiles
from softscore.features.bureau.pooling import MAXIMUM, MEAN, pool_entries, pool_leave_one_out
from softscore.features.text.onnx_session import OnnxSession
from softscore.features.text.token_encoding import SubwordTokenizer
from softscore.features.text.tokenization import RaggedArray
from softscore.metrics.logistic import to_probability
from softscore.signals.capabilities import CreditFileScorer
from softscore.signals.scores import Scores, make_single_feature_scores
from softscore.signals.story_inputs import (
    EMPTY_PASSAGE_INDEX,
    PassageTokenizer,
    compute_numeric_features,
)

_MAX_CACHED_EMBEDDINGS = 100_000
_LOANS_PER_CHUNK = 500


class StoryEncoderOptions(NamedTuple):
    """The options of the signal that scoring needs. The manifest stores them."""

    segment_names: tuple[str, ...]
    """The segments that are read. If empty, all are."""
    is_terse: bool
    include_temporal: bool
    auxiliary_targets: tuple[str, ...]


class _SegmentFeatures(NamedTuple):
    pooled_embeddings: Floats
    numeric_features: Floats

    def take(self, row_indices: Ints) -> _SegmentFeatures:
        return _SegmentFeatures(
            self.pooled_embeddings[row_indices], self.numeric_features[row_indices]
        )


@dataclass(frozen=True)
class StoryEncoderScorer(CreditFileScorer):
    """Scores credit files without torch.

    Attributes:
        options: How the inputs are rendered, and the names of the outputs.
        tokenizer: The encoder's tokenizer, with any added credit terms.
        embedding_rows: Maps each token id to its row in the encoders' reduced embedding table.
        onnx_models: An encoder for each segment, or one that all segments share.
        feature_scaling: Two rows: the mean and the scale of each numeric feature.
        dense_layers: The weight matrix of each dense layer, with its biases as the last row.
        calibration: Two rows: the intercept and the slope of each output. The default is first.
        int8_auc_loss: The AUC that quantization lost, or None if it was not tried.
    """

    options: StoryEncoderOptions
    tokenizer: SubwordTokenizer
    embedding_rows: Ints
    onnx_models: list[Ints]
    feature_scaling: Floats
    dense_layers: list[Floats]
    calibration: Floats
    int8_auc_loss: float | None = None

    @classmethod
    def from_arrays(cls, arrays: NamedArrays, options: StoryEncoderOptions) -> StoryEncoderScorer:
        return cls(
            options=options,
            tokenizer=SubwordTokenizer.from_arrays(arrays),
            embedding_rows=arrays["numbers"],
            onnx_models=_get_numbered_arrays(arrays, "graph"),
            feature_scaling=arrays["scale"],
            dense_layers=_get_numbered_arrays(arrays, "layer"),
            calibration=arrays["lines"],
            int8_auc_loss=arrays["int8_loss"].item() if "int8_loss" in arrays else None,
        )

    def to_arrays(self) -> NamedArrays:
        arrays: NamedArrays = {
            **self.tokenizer.to_arrays(),
            "numbers": self.embedding_rows,
            **{f"graph{index}": model for index, model in enumerate(self.onnx_models)},
            "scale": self.feature_scaling,
            **{f"layer{index}": layer for index, layer in enumerate(self.dense_layers)},
            "lines": self.calibration,
        }
        if self.int8_auc_loss is not None:
            arrays["int8_loss"] = np.array([self.int8_auc_loss])
        return arrays

    def score(self, prepared: CreditFiles, row_indices: Ints, explain: bool = False) -> Scores:
        outputs = self.compute_outputs(take_credit_files(prepared, row_indices))
        return make_single_feature_scores(self._calibrate(outputs)[:, 0], explain)

    def predict_auxiliary_targets(self, credit_files: CreditFiles) -> dict[str, Floats]:
        if not self.options.auxiliary_targets:
            return {}
        probabilities = to_probability(self._calibrate(self.compute_outputs(credit_files)))
        return dict(zip(self.options.auxiliary_targets, probabilities.T[1:], strict=True))

    def score_leave_one_out(self, credit_files: CreditFiles) -> dict[str, Floats]:
        chunk_results = [
            self._score_chunk_leave_one_out(chunk) for chunk in _split_into_chunks(credit_files)
        ]
        return {
            name: np.concatenate([log_odds[name] for log_odds in chunk_results])
            for name in credit_files
        }

    def compute_outputs(self, credit_files: CreditFiles) -> Floats:
        """Return uncalibrated log-odds: a column for the default, then one per auxiliary target."""
        chunk_outputs = []
        for chunk in _split_into_chunks(credit_files):
            features = self._compute_features(chunk, leave_one_out=False)
            chunk_outputs.append(self._apply_dense_layers(list(features.values())))
        return np.concatenate(chunk_outputs)

    def _score_chunk_leave_one_out(self, credit_files: CreditFiles) -> dict[str, Floats]:
        complete_features = self._compute_features(credit_files, leave_one_out=False)
        leave_one_out_features = self._compute_features(credit_files, leave_one_out=True)
        log_odds_by_segment = {}
        for reduced_name, records in credit_files.items():
            entry_features = [
                leave_one_out_features[name]
                if name == reduced_name
                else features.take(records.loan_indices)
                for name, features in complete_features.items()
            ]
            outputs = self._apply_dense_layers(entry_features)
            log_odds_by_segment[reduced_name] = self._calibrate(outputs)[:, 0]
        return log_odds_by_segment

    def _compute_features(
        self, credit_files: CreditFiles, leave_one_out: bool
    ) -> dict[str, _SegmentFeatures]:
        """Return each segment's features: for each loan, or for each entry that is left out."""
        pool = pool_leave_one_out if leave_one_out else pool_entries
        passage_tokenizer = PassageTokenizer(self.tokenizer, self.options.is_terse)
        features_by_segment = {}
        for segment_index, name in enumerate(self.options.segment_names or credit_files):
            records = credit_files[name]
            passages, passage_indices = passage_tokenizer.render_unique_passages(records)
            encoder_index = segment_index % len(self.onnx_models)
            embeddings = self._embed_passages(encoder_index, passages, passage_tokenizer)
            pooled = pool(embeddings[passage_indices], records.offsets)[:, [MEAN, MAXIMUM]]
            pooled = np.where(np.isnan(pooled), embeddings[EMPTY_PASSAGE_INDEX], pooled)
            features_by_segment[name] = _SegmentFeatures(
                pooled.reshape(len(pooled), 2 * embeddings.shape[1]),
                compute_numeric_features(records, self.options.include_temporal, leave_one_out),
            )
        return features_by_segment

    def _embed_passages(
        self, encoder_index: int, passages: list[str], passage_tokenizer: PassageTokenizer
    ) -> Floats:
        cache = self._embedding_cache
        embeddings = {passage: cache.get((encoder_index, passage)) for passage in passages}
        new_passages = [passage for passage, embedding in embeddings.items() if embedding is None]
        if new_passages:
            token_ids = passage_tokenizer.encode(new_passages)
            reduced_ids = RaggedArray(self.embedding_rows[token_ids.values], token_ids.offsets)
            new_embeddings = self._sessions[encoder_index].compute_outputs(reduced_ids)
            if len(cache) > _MAX_CACHED_EMBEDDINGS:
                cache.clear()
            for passage, embedding in zip(new_passages, new_embeddings, strict=True):
                embeddings[passage] = embedding
                cache[encoder_index, passage] = embedding
        return np.array(list(embeddings.values()), dtype=np.float64)

    def _apply_dense_layers(self, segments: list[_SegmentFeatures]) -> Floats:
        feature_means, feature_scales = self.feature_scaling
        numeric_features = np.hstack([segment.numeric_features for segment in segments])
        pooled_embeddings = [segment.pooled_embeddings for segment in segments]
        scaled_features = (numeric_features - feature_means) / feature_scales
        activations = np.hstack([*pooled_embeddings, scaled_features])
        for layer_index, layer in enumerate(self.dense_layers):
            if layer_index > 0:
                activations = np.maximum(activations, 0)
            activations = activations @ layer[:-1] + layer[-1]
        return activations

    def _calibrate(self, outputs: Floats) -> Floats:
        intercepts, slopes = self.calibration
        return intercepts + slopes * outputs

    @cached_property
    def _sessions(self) -> list[OnnxSession]:
        return [OnnxSession(onnx_model) for onnx_model in self.onnx_models]

    @cached_property
    def _embedding_cache(self) -> dict[tuple[int, str], Floats]:
        """Recent embeddings by encoder index and passage, so that reasons don't recompute them."""
        return {}


def take_credit_files(credit_files: CreditFiles, row_indices: Ints | slice) -> CreditFiles:
    """Return the credit files of the loans at `row_indices`."""
    return {name: records.take(row_indices) for name, records in credit_files.items()}


def _split_into_chunks(credit_files: CreditFiles) -> Iterator[CreditFiles]:
    """Yield chunks of loans, and at least one even if there is no loan."""
    loan_count = len(next(iter(credit_files.values())).counts)
    for start in range(0, max(loan_count, 1), _LOANS_PER_CHUNK):
        yield take_credit_files(credit_files, slice(start, start + _LOANS_PER_CHUNK))


def _get_numbered_arrays(arrays: NamedArrays, prefix: str) -> list[Any]:
    """Return the arrays under the keys `{prefix}0`, `{prefix}1` and so on."""
    array_count = sum(key.startswith(prefix) for key in arrays)
    return [arrays[f"{prefix}{index}"] for index in range(array_count)]
