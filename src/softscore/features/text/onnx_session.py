"""Runs an exported text network with ONNX Runtime, so that scoring does not need torch."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.features.text.tokenization import RaggedArray
from softscore.utils import optional_dependencies, parallel

_MAX_CHUNK_TEXTS = 16
_CHUNKS_PER_THREAD = 8
_LOG_ERRORS_ONLY = 3


def import_onnxruntime() -> Any:
    """Return the `onnxruntime` module, with telemetry disabled."""
    optional_dependencies.require_extras("onnx", "A model with a neural signal")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this on import.
    import onnxruntime

    return onnxruntime


@cache
def _get_shared_executor() -> ThreadPoolExecutor:
    """Return one pool for all sessions, because chunks of loans are already scored in parallel."""
    return ThreadPoolExecutor(parallel.get_thread_count())


class OnnxSession:
    """An inference session that runs one text per call.

    Dynamic int8 quantization scales activations per batch, so batching would make a text's score
    depend on the other texts.

    Args:
        model_bytes: The serialized ONNX model, whose input is named "ids".
    """

    def __init__(self, model_bytes: Ints) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ERRORS_ONLY
        # Weights that use all 8 bits would otherwise overflow on processors without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(
            model_bytes.tobytes(), options, providers=["CPUExecutionProvider"]
        )

    def run_text(self, token_ids: Ints) -> list[Any]:
        """Return all outputs of the model for the `token_ids` of one text, as a batch of one."""
        return self._session.run(None, {"ids": token_ids.astype(np.int64)[None]})

    def predict_log_odds(self, token_ids: RaggedArray) -> Floats:
        """Return a classifier's log-odds for each text in `token_ids`."""
        return np.array(self.compute_outputs(token_ids), dtype=np.float64)

    def compute_outputs(self, token_ids: RaggedArray) -> list[Any]:
        """Return the model's first output for each text in `token_ids`, using all threads."""
        text_count = len(token_ids)
        target_chunk_count = _CHUNKS_PER_THREAD * parallel.get_thread_count()
        chunk_size = min(text_count // target_chunk_count + 1, _MAX_CHUNK_TEXTS)

        def run_chunk(start: int) -> list[Any]:
            indices = range(start, min(start + chunk_size, text_count))
            return [self.run_text(token_ids[index])[0][0] for index in indices]

        starts = range(0, text_count, chunk_size)
        if len(starts) == 1:
            return run_chunk(0)
        chunks = _get_shared_executor().map(run_chunk, starts)
        return [output for chunk in chunks for output in chunk]
