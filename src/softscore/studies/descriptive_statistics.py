"""The BERT-score paper's variables, and its tables of descriptive statistics."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import stats

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.loans import FieldSpec
from softscore.features.text.stylometry import WORD_PATTERN, compute_readability, compute_sentiment
from softscore.signals.boosting_deep import make_numeric_field
from softscore.studies.context import StudyContext
from softscore.studies.results import TableRows

Columns = dict[str, NDArray[Any]]
"""Variables by name. Each is an array of numbers or of strings, with an element for each loan."""

# The paper's name for each variable, and the keys that its column can have on a tape.
_NUMERIC_COLUMN_KEYS = {
    "revenue": ("annual_inc", "revenue"),
    "dti_n": ("dti", "dti_n"),
    "loan_amnt": ("loan_amnt",),
    "fico_n": ("fico_range_low", "fico_n"),
}
_CATEGORICAL_COLUMN_KEYS = {
    "home_ownership": ("home_ownership", "home_ownership_n"),
    "emp_length": ("emp_length",),
    "purpose": ("purpose",),
    "addr_state": ("addr_state",),
}
_FICO_BAND_HALF_WIDTH = 2
_MISSING_LEVEL = "NI"
"""The paper's level for "no information"."""


@dataclass(frozen=True)
class PaperVariables:
    """The paper's four numeric and four categorical variables."""

    numbers: Columns
    categories: Columns

    @classmethod
    def from_context(cls, context: StudyContext) -> Self:
        raw_table = context.cohort.tape.table
        numbers: Columns = {}
        for name, candidate_keys in _NUMERIC_COLUMN_KEYS.items():
            key = context.find_column_key(*candidate_keys)
            numbers[name] = raw_table.parse_numbers(key)
            if key == "fico_range_low":
                numbers[name] = numbers[name] + _FICO_BAND_HALF_WIDTH
        categories: Columns = {}
        for name, candidate_keys in _CATEGORICAL_COLUMN_KEYS.items():
            labels = raw_table.parse_labels(context.find_column_key(*candidate_keys))
            if name == "home_ownership":
                labels = labels.replace(["none", "any"], "other")
            categories[name] = labels.fill_null(_MISSING_LEVEL).to_numpy().astype(str)
        return cls(numbers, categories)

    def take(self, rows: Ints | Mask) -> PaperVariables:
        return PaperVariables(
            {name: values[rows] for name, values in self.numbers.items()},
            {name: labels[rows] for name, labels in self.categories.items()},
        )

    @property
    def is_complete(self) -> Mask:
        """Whether each loan has all the numeric variables."""
        return ~np.isnan(sum(self.numbers.values()))


def to_model_inputs(columns: Columns) -> tuple[list[FieldSpec], Floats]:
    """Return a field for each of `columns`, and their matrix, with strings as level indices."""
    fields = []
    encoded_columns = []
    for name, column in columns.items():
        if _is_categorical(column):
            levels, level_indices = np.unique(column, return_inverse=True)
            fields.append(
                FieldSpec(key=name, name=name, kind="category", levels=tuple(levels.tolist()))
            )
            encoded_columns.append(level_indices)
        else:
            fields.append(make_numeric_field(name))
            encoded_columns.append(column)
    return fields, np.column_stack(encoded_columns).astype(np.float64)


def compute_linguistic_features(descriptions: pl.Series) -> Columns:
    texts = descriptions.to_list()
    word_counts = [len(WORD_PATTERN.findall(text)) for text in texts]
    polarity, subjectivity = compute_sentiment(texts).T
    return {
        "Word count": np.array(word_counts, dtype=np.float64),
        "Readability": compute_readability(texts)[:, 0],
        "Polarity": polarity,
        "Subjectivity": subjectivity,
    }


def tabulate_by_outcome(numbers: Columns, events: Ints) -> TableRows:
    """Summarize each variable among repaid, defaulted and all loans, and test the difference."""
    rows: TableRows = {}
    for name, values in numbers.items():
        groups = (values[events == 0], values[events == 1], values)
        means = [float(group.mean()) for group in groups]
        rows[f"{name}, mean"] = [*means, *_test_group_difference(values, events == 1)]
        rows[f"{name}, median"] = [float(np.median(group)) for group in groups]
        rows[f"{name}, SD"] = [float(group.std(ddof=1)) for group in groups]
    return rows


def tabulate_by_level(categories: Columns, events: Ints) -> TableRows:
    """Test each variable against the outcome, and give each level's size and default rate."""
    rows: TableRows = {}
    for name, labels in categories.items():
        rows[name] = [None, None, None, *_test_group_difference(labels, events == 1)]
        if name == "addr_state":  # The paper does not list the states.
            continue
        for level in np.unique(labels):
            has_level = labels == level
            row_label = f"{name}: {level.replace('_', ' ')}"
            rows[row_label] = [has_level.sum(), has_level.mean(), events[has_level].mean()]
    return rows


def tabulate_representativeness(
    variables: PaperVariables, events: Ints, has_text: Mask
) -> TableRows:
    """Compare the loans that have a description with those that do not."""
    rows: TableRows = {"Loans": [has_text.sum(), (~has_text).sum()]}
    if has_text.all():
        return rows
    default_rates = [events[has_text].mean(), events[~has_text].mean()]
    rows["Default rate"] = [*default_rates, *_test_group_difference(events.astype(str), has_text)]
    for name, values in variables.numbers.items():
        means = [values[has_text].mean(), values[~has_text].mean()]
        rows[f"{name}, mean"] = [*means, *_test_group_difference(values, has_text)]
    for name, labels in variables.categories.items():
        rows[name] = [None, None, *_test_group_difference(labels, has_text)]
    return rows


def tabulate_correlations(numbers: Columns, scores: Floats) -> TableRows:
    """Give each variable's Pearson and Spearman correlations with `scores`, with their p-values."""
    return {
        name: [*stats.pearsonr(values, scores), *stats.spearmanr(values, scores)]
        for name, values in numbers.items()
    }


def tabulate_kruskal_wallis(categories: Columns, scores: Floats) -> TableRows:
    """Test whether `scores` differ among the levels of each variable that has two or more."""
    rows: TableRows = {}
    for name, labels in categories.items():
        groups = [scores[labels == level] for level in np.unique(labels)]
        if len(groups) > 1:
            rows[name] = list(stats.kruskal(*groups))
    return rows


def _test_group_difference(values: NDArray[Any], is_in_group: Mask) -> list[float]:
    """Return chi-squared for strings, or Kolmogorov-Smirnov's D for numbers, and the p-value."""
    if _is_categorical(values):
        test = stats.chi2_contingency(stats.contingency.crosstab(values, is_in_group).count)
    else:
        test = stats.ks_2samp(values[is_in_group], values[~is_in_group], method="asymp")
    return [test.statistic, test.pvalue]


def _is_categorical(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "U"
