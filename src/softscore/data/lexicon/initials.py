"""Expands the pinyin initials that Chinese core-banking systems use as column names."""

from functools import cache

from softscore.data.lexicon.data_files import read_data_file

_MIN_PART_LENGTH = 2


def expand_initials(word: str) -> list[str] | None:
    """Return the Chinese words that `word` abbreviates, or None if a part of it is unknown.

    For example, "dkje" gives 贷款 (dai kuan) and 金额 (jin e). A split has the fewest words.
    """
    words_by_initials = _load_initials()
    splits_by_end: dict[int, list[str]] = {0: []}
    for end in range(_MIN_PART_LENGTH, len(word) + 1):
        splits = [
            [*split, words_by_initials[word[start:end]]]
            for start, split in splits_by_end.items()
            if word[start:end] in words_by_initials
        ]
        if splits:
            splits_by_end[end] = min(splits, key=len)
    # Two letters alone are more likely an abbreviation in another language.
    return splits_by_end.get(len(word)) if len(word) > _MIN_PART_LENGTH else None


@cache
def _load_initials() -> dict[str, str]:
    pairs = read_data_file("initials")["pairs"].split()
    return dict(pair.partition(">")[::2] for pair in pairs)
