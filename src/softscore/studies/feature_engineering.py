"""The fusion paper's 70 fields. The paper gives their types and counts, but not their columns."""

import numpy as np
import polars as pl

from softscore.arrays import Floats, Ints
from softscore.data.readers.raw_table import RawTable
from softscore.studies.context import StudyContext

FICO_KEY = "fico_range_low"
_NUMERIC_KEYS = (
    FICO_KEY,
    "loan_amnt",
    "annual_inc",
    "dti",
    "inq_last_6mths",
    "open_acc",
    "total_acc",
    "revol_bal",
    "revol_util",
)
_FLAG_THRESHOLDS = {"term": 36, "delinq_2yrs": 0, "pub_rec": 0}
_CATEGORY_KEYS = ("purpose", "home_ownership", "emp_length", "verification_status", "addr_state")
_ONE_HOT_COLUMN_COUNT = 54


def build_paper_fields(context: StudyContext, rows: Ints, train_indices: Ints) -> dict[str, Floats]:
    """Return 9 numeric, 4 derived, 3 binary and up to 54 one-hot fields, with no missing values.

    Args:
        context: The Lending Club tape.
        rows: The loans of the study, as indices into the tape.
        train_indices: Indices into `rows`. These loans alone determine the one-hot levels, and the
            medians that replace missing values.
    """
    raw_table = context.cohort.tape.table.take(rows)
    fields = {key: raw_table.parse_numbers(context.find_column_key(key)) for key in _NUMERIC_KEYS}
    first_credit_days = raw_table.parse_dates(context.find_column_key("earliest_cr_line"))
    issue_days = raw_table.parse_dates(context.find_column_key("issue_d"))
    incomes = np.maximum(fields["annual_inc"], 1)
    fields["log income"] = np.log(incomes)
    fields["loan over income"] = fields["loan_amnt"] / incomes
    fields["revolving balance over income"] = fields["revol_bal"] / incomes
    fields["days of credit history"] = issue_days - first_credit_days
    for key, threshold in _FLAG_THRESHOLDS.items():
        is_above = raw_table.parse_numbers(context.find_column_key(key)) > threshold
        fields[f"{key} above {threshold}"] = is_above.astype(np.float64)
    fields |= _encode_one_hot(context, raw_table, train_indices)
    return {name: _impute_median(values, train_indices) for name, values in fields.items()}


def _encode_one_hot(
    context: StudyContext, raw_table: RawTable, train_indices: Ints
) -> dict[str, Floats]:
    """Encode each category's levels, most frequent first, until there are enough columns."""
    indicators: dict[str, Floats] = {}
    for key in _CATEGORY_KEYS:
        labels = raw_table.parse_labels(context.find_column_key(key))
        labels = labels.fill_null("none given").alias("level")
        level_counts = labels.gather(train_indices).value_counts()
        for level in level_counts.sort(-pl.col("count").cast(int), "level")["level"]:
            indicators[f"{key}: {level}"] = (labels == level).to_numpy().astype(np.float64)
    return dict(list(indicators.items())[:_ONE_HOT_COLUMN_COUNT])


def _impute_median(values: Floats, train_indices: Ints) -> Floats:
    train_values = values[train_indices]
    present_values = train_values[~np.isnan(train_values)]
    median = float(np.median(present_values)) if len(present_values) else 0
    return np.nan_to_num(values, nan=median)
