"""A small neural network that learns its own word embeddings."""

from typing import Literal

import numpy as np
from pydantic import Field

from softscore.arrays import NamedArrays
from softscore.features.neural.options import WordNetworkOptions
from softscore.features.text.token_encoding import WordTokenizer
from softscore.features.text.tokenization import TokenizedTexts, hash_vocabulary
from softscore.signals.neural_base import NeuralTextSignal, TrainedTextNetwork
from softscore.signals.onnx_text_scorer import NeuralTextInputs
from softscore.signals.training_data import TrainingData


class WordNetworkSignal(NeuralTextSignal, WordNetworkOptions):
    """Averaged word embeddings, a CNN, a bidirectional GRU, or a CNN followed by a GRU."""

    kind: Literal["network"] = "network"
    min_texts: int = Field(default=5, ge=2)
    """The number of training texts in which a word must occur to get an embedding of its own."""

    @property
    def name(self) -> str:
        return f"{self.shape} network of {self.column}"

    def load_tokenizer(self, arrays: NamedArrays) -> WordTokenizer:
        return WordTokenizer.from_arrays(arrays)

    def train_network(
        self, prepared: NeuralTextInputs, training_data: TrainingData
    ) -> TrainedTextNetwork:
        from softscore.features.neural.architectures import WordNetwork
        from softscore.features.neural.device import use_seed
        from softscore.features.neural.text_classifier import TextClassifier

        texts = prepared.texts
        words = TokenizedTexts.from_texts(texts.texts, self.max_tokens)
        document_counts = words.count_documents(texts.get_text_indices(training_data.row_indices))
        common_word_ids = np.flatnonzero(document_counts >= self.min_texts)
        word_hashes, _ = hash_vocabulary([words.vocabulary[word_id] for word_id in common_word_ids])
        tokenizer = WordTokenizer(word_hashes, self.max_tokens)
        with use_seed(training_data.seed):
            network = WordNetwork(len(word_hashes), self)
            classifier = TextClassifier(network, tokenizer.encode(texts.texts), use_bfloat16=False)
            summary = self._fit_classifier(classifier, texts, training_data)
        return TrainedTextNetwork(network, tokenizer, classifier.predict_log_odds, *summary)
