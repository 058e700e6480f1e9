"""Shortens credit stories for an encoder, by compact rendering and by tokens for credit terms."""

import re
from collections.abc import Iterable

import numpy as np

from softscore.arrays import Floats
from softscore.data.tape.credit_files import SegmentSchema
from softscore.features.bureau.text_rendering import list_story_terms, render_sentences
from softscore.features.text.token_encoding import SubwordTokenizer

_ROUNDED_NUMBERS = [f"{digit * 10**power:,}" for power in range(10) for digit in range(1, 10)]


def render_encoder_inputs(segment: SegmentSchema, values: Floats, terse: bool) -> list[str]:
    """Return a lower-case sentence for each entry.

    Args:
        segment: The entries' segment.
        values: A row of attributes for each entry.
        terse: Whether to round numbers to one significant figure and omit clause punctuation.
    """
    if not terse:
        return [sentence.lower() for sentence in render_sentences(segment, values)]
    number_indices = segment.get_attribute_indices("number")
    rounded_values = values.copy()
    rounded_values[:, number_indices] = _round_to_one_figure(values[:, number_indices])
    sentences = render_sentences(segment, rounded_values)
    return [sentence.lower().replace(", ", " ").removesuffix(".") for sentence in sentences]


def extend_tokenizer(
    base_tokenizer: SubwordTokenizer, segments: Iterable[SegmentSchema], terse: bool
) -> tuple[SubwordTokenizer, list[list[int]]]:
    """Add a token for each credit term that takes more than one.

    Args:
        base_tokenizer: The encoder's tokenizer, which is not modified.
        segments: The segments whose terms to add.
        terse: Whether to add the rounded numbers of terse sentences too.

    Returns:
        The extended tokenizer and, for each new token in order of id, the ids that it replaces.
    """
    from tokenizers import AddedToken, Tokenizer

    tokenizer = Tokenizer.from_str(base_tokenizer.tokenizer.to_str())
    terms = [term.lower() for segment in segments for term in list_story_terms(segment)]
    if terse:
        terms += _ROUNDED_NUMBERS
    ids_by_term = {term: tokenizer.encode(term, add_special_tokens=False).ids for term in terms}
    ids_by_term = {term: ids for term, ids in ids_by_term.items() if len(ids) > 1}
    first_new_id = tokenizer.get_vocab_size()
    tokenizer.add_tokens(
        [
            AddedToken(term, single_word=bool(re.match(r"\w", term)), lstrip=True)
            for term in ids_by_term
        ]
    )
    added = sorted((tokenizer.token_to_id(term) or 0, ids) for term, ids in ids_by_term.items())
    replaced_ids = [ids for token_id, ids in added if token_id >= first_new_id]
    extended_tokenizer = SubwordTokenizer.from_tokenizer(
        tokenizer, tokenizer.get_vocab_size(), base_tokenizer.unknown_id
    )
    return extended_tokenizer, replaced_ids


def _round_to_one_figure(numbers: Floats) -> Floats:
    """Round half away from zero. Numbers below 10 are rounded to integers."""
    magnitudes = np.abs(numbers)
    units = 10 ** np.floor(np.log10(np.maximum(magnitudes, 1)))
    return np.floor(magnitudes / units + 0.5) * units * np.sign(numbers)
