"""Discovers topics in a lender's texts, and represents each as a theme of a few common words."""

import numpy as np
import polars as pl

from softscore.arrays import Floats
from softscore.features.text.stemming import load_english_stop_words
from softscore.features.text.themes import Theme

TOPIC_PREFIX = "topic: "
MIN_TEXTS_PER_WORD = 25
"""For privacy, a word is stored or shown only if at least this many texts contain it."""
_MIN_TEXT_COUNT = 8 * MIN_TEXTS_PER_WORD
_MIN_MEAN_TEXT_BYTES = 40
_MAX_SAMPLE_SIZE = 3000
_MAX_TEXT_CHARACTERS = 2000
_WORDS_PER_TOPIC = 6
_WORDS_PER_LABEL = 3
_MAX_LOADING_RATIO = 5
"""A topic's strongest word must have less than this multiple of the loading of any other word."""


def find_topics(prepared_texts: pl.Series, topic_count: int) -> dict[str, Theme]:
    """Find topics by non-negative matrix factorization of TF-IDF.

    Args:
        prepared_texts: The texts. Few texts, or short ones such as titles, give no topics.
        topic_count: The maximum number of topics.

    Returns:
        Themes by name. Each name starts with `TOPIC_PREFIX`.
    """
    texts = prepared_texts.filter(prepared_texts != "")
    if not topic_count or len(texts) < _MIN_TEXT_COUNT:
        return {}
    if texts.estimated_size() < _MIN_MEAN_TEXT_BYTES * len(texts):
        return {}
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        token_pattern=r"\b[^\W\d]{3,}\b",
        stop_words=list(load_english_stop_words()),
        min_df=MIN_TEXTS_PER_WORD,
        max_df=0.2,
        max_features=1500,
    )
    sample = texts.gather_every(len(texts) // _MAX_SAMPLE_SIZE + 1).unique().sort()
    try:
        tfidf = vectorizer.fit_transform(sample.str.head(_MAX_TEXT_CHARACTERS))
    except ValueError:  # No word's document frequency is between min_df and max_df.
        return {}
    component_count = min(topic_count, *tfidf.shape)
    nmf = NMF(component_count, init="nndsvd", max_iter=60, tol=0, random_state=0).fit(tfidf)
    return _build_topic_themes(nmf.components_, vectorizer.get_feature_names_out().tolist())


def _build_topic_themes(loadings: Floats, vocabulary: list[str]) -> dict[str, Theme]:
    """Make a theme from each row of `loadings`. A word belongs only to its strongest topic."""
    topic_by_word = loadings.argmax(axis=0)
    themes = {}
    for topic_index, topic_loadings in enumerate(loadings):
        exclusive_loadings = topic_loadings * (topic_by_word == topic_index)
        min_loading = exclusive_loadings.max() / _MAX_LOADING_RATIO
        words = [
            vocabulary[word_index]
            for word_index in np.argsort(-exclusive_loadings)[:_WORDS_PER_TOPIC]
            if exclusive_loadings[word_index] > min_loading
        ]
        if words:
            label = ", ".join(words[:_WORDS_PER_LABEL])
            themes[TOPIC_PREFIX + label] = Theme(label=label, phrases=tuple(words))
    return themes
