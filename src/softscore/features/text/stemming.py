"""Stop-word removal and stemming."""

from functools import lru_cache

from softscore.features.text.word_redaction import load_word_list


def load_english_stop_words() -> tuple[str, ...]:
    return tuple(load_word_list("stop-english"))


def reduce_words(texts: list[str], stop_words: frozenset[str], language: str | None) -> list[str]:
    """Remove stop words from each text and stem the remaining words.

    Args:
        texts: Prepared texts.
        stop_words: The words to remove.
        language: The name of a Snowball stemmer, or None to leave words unstemmed.
    """
    return [
        " ".join(_stem_word(word, language) for word in text.split() if word not in stop_words)
        for text in texts
    ]


@lru_cache(maxsize=200_000)
def _stem_word(word: str, language: str | None) -> str:
    if not language:
        return word
    import snowballstemmer

    # A stemmer is stateful, so threads cannot share one.
    return snowballstemmer.stemmer(language).stemWord(word)
