"""Counts the texts of a column that contain each word."""

import polars as pl

from softscore.utils import parallel


def list_document_words(prepared_texts: pl.Series) -> pl.DataFrame:
    """Return a frame of `row` and `word`, with each unique word of each of `prepared_texts`.

    Every digit is replaced with "0".
    """

    def list_chunk_words(rows: slice) -> pl.DataFrame:
        words = prepared_texts[rows].str.replace_all("[1-9]", "0").str.split(" ").list.unique()
        pairs = words.to_frame("word").with_row_index("row", rows.start).explode("word")
        return pairs.filter(pl.col("word") != "")

    chunks = parallel.split_row_chunks(len(prepared_texts))
    return pl.concat(parallel.map_parallel(list_chunk_words, chunks))


def find_common_words(document_words: pl.DataFrame, min_texts: int) -> pl.Series:
    """Return the sorted words that occur in at least `min_texts` texts.

    Args:
        document_words: The result of `list_document_words`.
        min_texts: The minimum document frequency.
    """
    counts = document_words["word"].value_counts()
    return counts.filter(pl.col("count") >= min_texts)["word"].sort()
